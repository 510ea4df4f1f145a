#include "transport/sent.h"

#include "transport/fallback.h"
#include "transport/output.h"
#include "transport/pack.h"
#include "transport/schedule.h"
#include "transport/shortcut.h"

struct tern_packet *tern_sent_add(struct tern_active_conn *active, size_t room)
{
	struct tern_packet *packet = tern_pool_get(&active->transport->packets);
	struct tern_conn *conn = active->conn;

	if (tern_unlikely(!packet))
		return NULL;
	packet->next = NULL;
	packet->seq = conn->tx_seq++;
	packet->order = conn->tx_order;
	packet->resends = packet->fragments_sent = packet->followers = 0;
	packet->resent_in_batch = false;
	tern_pack_fill(active, packet, room);
	conn->tx_order += packet->records != NULL;
	if (active->sent.oldest) {
		active->sent.newest->next = packet;
	} else {
		active->sent.oldest = packet;
		tern_sent_note_progress(active);
	}
	active->sent.newest = packet;
	return packet;
}

void tern_sent_take_lost(struct tern_active_conn *active, struct tern_packet *packet)
{
	packet->resent_in_batch = false;
	tern_list_remove(&packet->link);
	packet->resends += packet->resends < UINT8_MAX;
	TERN_COUNT_TRAFFIC(active, resent_pkts, 1);
}

static void leave_flight(struct tern_active_conn *active, const struct tern_packet *packet)
{
	if (packet->state == TERN_PACKET_IN_FLIGHT)
		tern_packet_path(active, packet)->sent.in_flight_pkts--;
}

uint32_t tern_sent_mark_arrived(struct tern_active_conn *active, struct tern_packet *packet)
{
	if (packet->state == TERN_PACKET_ARRIVED)
		return 0;
	if (tern_likely(packet->state == TERN_PACKET_IN_FLIGHT)) {
		struct tern_path *path = tern_packet_path(active, packet);

		path->sent.arrived_pkts++;
		if (tern_unlikely(packet->resent_in_batch))
			tern_fallback_on_batch_arrived(path);
	}
	leave_flight(active, packet);
	packet->state = TERN_PACKET_ARRIVED;
	tern_list_remove(&packet->link);
	return 1;
}

void tern_sent_requeue(struct tern_active_conn *active, struct tern_packet *packet,
		       enum tern_resend when)
{
	tern_list_remove(&packet->link);
	if (when == TERN_RESEND_AFTER_STALL)
		tern_list_append(&active->sent.refused, &packet->link);
	else
		tern_list_append(when == TERN_RESEND_FIRST ? active->sent.lost.next
							   : &active->sent.lost,
				 &packet->link);
}

void tern_sent_mark_lost(struct tern_active_conn *active, struct tern_packet *packet, bool as_probe)
{
	leave_flight(active, packet);
	packet->state = TERN_PACKET_LOST;
	packet->as_probe = as_probe;
	active->sent.probe_allowed |= as_probe;
	tern_sent_requeue(active, packet, as_probe ? TERN_RESEND_FIRST : TERN_RESEND_LAST);
	tern_schedule_send(active);
}

void tern_sent_evacuate(struct tern_active_conn *active, struct tern_path *path)
{
	while (!tern_list_empty(&path->sent.in_flight)) {
		struct tern_packet *packet = tern_packet_of(path->sent.in_flight.next);

		tern_run_unfold(active, packet);
		tern_sent_mark_lost(active, packet, false);
	}
}

static void release_frame(struct tern_active_conn *active, struct tern_tx_item *item)
{
	TERN_ASSERT(item->unacked_frames);
	item->unacked_frames--;
	if (!tern_tx_item_settled(item))
		return;
	if (tern_unlikely(item->type == TERN_SHORTCUT_RECORD))
		TERN_TELL_SHORTCUT(active, settled);
	else
		active->transport->upcalls->settled(&active->channel, item);
}

/* Forgets the packets before ack, short of the run's last. Returns how many. */
static uint32_t ack_run(struct tern_active_conn *active, struct tern_packet *leader, uint32_t ack)
{
	struct tern_path *path = tern_packet_path(active, leader);
	uint32_t count = tern_min(ack - leader->seq, leader->followers);

	tern_run_advance(leader, count);
	leader->bulk->unacked_frames -= count;
	path->sent.in_flight_pkts -= count;
	path->sent.arrived_pkts += count;
	tern_pool_unreserve(&active->transport->packets, count);
	return count;
}

uint32_t tern_sent_ack_until(struct tern_active_conn *active, uint32_t ack)
{
	uint32_t acked_pkts = 0;

	while (active->sent.oldest && tern_seq_before(active->sent.oldest->seq, ack)) {
		struct tern_packet *packet = active->sent.oldest;

		tern_sent_note_progress(active);
		if (packet->followers) {
			acked_pkts += ack_run(active, packet, ack);
			continue;
		}
		active->sent.oldest = packet->next;
		acked_pkts += tern_sent_mark_arrived(active, packet);
		if (packet->bulk)
			release_frame(active, packet->bulk);
		for (struct tern_tx_item *item = packet->records, *next; item; item = next) {
			next = item->next_in_packet;
			item->record_acked = true;
			release_frame(active, item);
		}
		tern_pool_put(&active->transport->packets, packet);
	}
	return acked_pkts;
}

void tern_sent_clear(struct tern_active_conn *active)
{
	while (active->sent.oldest) {
		struct tern_packet *packet = active->sent.oldest;

		active->sent.oldest = packet->next;
		tern_pool_unreserve(&active->transport->packets, packet->followers);
		tern_pool_put(&active->transport->packets, packet);
	}
}

uint32_t tern_run_extend(struct tern_active_conn *active, struct tern_packet *leader,
			 uint32_t limit)
{
	struct tern_path *path = tern_packet_path(active, leader);
	uint32_t span_left = TERN_SPAN_PKTS - (active->conn->tx_seq - active->sent.oldest->seq);
	uint32_t count = tern_min(tern_min(limit, UINT8_MAX),
				  tern_min(span_left, tern_pack_run_pkts(active, leader)));

	if (!count || !tern_pool_reserve(&active->transport->packets, count))
		return 0;
	tern_pack_take_run(active, leader, count);
	leader->followers = count;
	active->conn->tx_seq += count;
	tern_output_take_stamps(path, count);
	path->sent.in_flight_pkts += count;
	return count;
}

void tern_run_unfold(struct tern_active_conn *active, struct tern_packet *leader)
{
	for (struct tern_packet *packet = leader; packet->followers; packet = packet->next) {
		struct tern_packet *follower = tern_pool_get_reserved(&active->transport->packets);

		*follower = *packet;
		tern_run_advance(follower, 1);
		tern_list_append(packet->link.next, &follower->link);
		packet->followers = 0;
		packet->next = follower;
		if (active->sent.newest == packet)
			active->sent.newest = follower;
	}
}
