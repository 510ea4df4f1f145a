#include "transport/stall.h"

#include "transport/sent.h"

/* Refused resends do not count towards an MTU black hole, until a stall is this long. */
#define PROBES_BEFORE_MTU_CHECK 32

bool tern_stall_set_aside(struct tern_active_conn *active, struct tern_packet *packet)
{
	if (!tern_stall_would_refuse(packet))
		return false;
	tern_sent_requeue(active, packet, TERN_RESEND_AFTER_STALL);
	if (packet != active->sent.oldest)
		packet->resends = 0;
	return true;
}

static void requeue_lost(struct tern_active_conn *active, bool stalled)
{
	active->stall.peer_stalled = stalled;
	/* In sequence, since a peer without memory can take them in no other order. */
	for (struct tern_packet *packet = active->sent.oldest; packet; packet = packet->next) {
		if (packet->state == TERN_PACKET_LOST &&
		    !(stalled && tern_stall_set_aside(active, packet)))
			tern_sent_requeue(active, packet, TERN_RESEND_LAST);
	}
	if (stalled) {
		tern_pack_placeable_first(active);
	} else {
		/* It may have room for just one more. */
		tern_for_each_path(path, active)
			tern_congestion_init(&path->congestion, 1, active->transport->now_ns);
	}
}

static bool holds_placeable_payload(const struct tern_list *packets)
{
	tern_list_for_each(link, packets)
		if (!tern_stall_would_refuse(tern_container_of(link, struct tern_packet, link)))
			return true;
	return false;
}

/* Whether the peer may be waiting for us: for payload that does not get through, or for room. */
static bool may_be_deadlock(struct tern_active_conn *active)
{
	tern_for_each_path(path, active)
		if (holds_placeable_payload(&path->sent.in_flight))
			return true;
	return active->sequence.stalled || tern_pack_has_placeable(active) ||
	       holds_placeable_payload(&active->sent.lost);
}

void tern_stall_on_ack(struct tern_active_conn *active, bool stalled, bool advanced,
		       uint32_t acked_pkts)
{
	stalled = stalled && active->sent.oldest;
	tern_for_each_path(path, active)
		path->stall.stamp = path->output.last_stamp;
	if (advanced || stalled != active->stall.peer_stalled)
		requeue_lost(active, stalled);
	if (stalled && active->retry.probes < PROBES_BEFORE_MTU_CHECK)
		active->sent.oldest->resends = 0;
	/* A peer may be short of room for any time, but a deadlock runs into the peer timeout. */
	if (stalled && (acked_pkts || !may_be_deadlock(active)))
		tern_sent_note_progress(active);
	/* Payload has arrived, so there may be room now. While payload is being resent in vain no
	 * probe falls due, so the record also gets a try now and then. */
	if (stalled && active->sent.oldest->state == TERN_PACKET_LOST &&
	    (acked_pkts ||
	     active->transport->now_ns >
		     (active->sent.oldest->stamp << TERN_STAMP_SHIFT) + 2 * TERN_PROBE_MAX_NS))
		tern_sent_requeue(active, active->sent.oldest, TERN_RESEND_FIRST);
}
