#include "transport/loss.h"

#include "transport/fallback.h"
#include "transport/pacer.h"
#include "transport/retry.h"
#include "transport/sent.h"
#include "transport/stall.h"

#define RESENDS_WITHOUT_BACK_OFF 8

/* Looks only at what was sent before the echo, so an ack costs what it newly tells. */
static uint32_t take_selective(struct tern_active_conn *active, struct tern_path *path,
			       const struct tern_control *control)
{
	uint32_t acked_pkts = 0;

	for (struct tern_list *link = path->sent.in_flight.next; link != &path->sent.in_flight;) {
		struct tern_packet *packet = tern_packet_of(link);

		if (packet->stamp > path->loss.echo_stamp)
			break;
		tern_run_unfold(active, packet);
		link = link->next;
		if (tern_ranges_find(control->ranges, control->range_count, packet->seq))
			acked_pkts += tern_sent_mark_arrived(active, packet);
	}
	return acked_pkts;
}

void tern_loss_detect(struct tern_active_conn *active, struct tern_path *path)
{
	bool batch_lost = false;

	path->loss.reorder_due_ns = TERN_NEVER;
	while (!tern_list_empty(&path->sent.in_flight)) {
		struct tern_packet *packet = tern_packet_of(path->sent.in_flight.next);
		uint64_t overtaken_ns, due_ns;

		if (packet->stamp >= path->loss.missing_stamp)
			return;
		overtaken_ns = (path->loss.missing_stamp - packet->stamp) << TERN_STAMP_SHIFT;
		due_ns = path->loss.missing_at_ns +
			 tern_excess(path->loss.reorder_window_ns, overtaken_ns);
		if (due_ns > active->transport->now_ns) {
			path->loss.reorder_due_ns = due_ns;
			tern_schedule_timer(active, due_ns);
			return;
		}
		tern_run_unfold(active, packet);
		tern_sent_mark_lost(active, packet, false);
		if (tern_unlikely(active->stall.peer_stalled) &&
		    tern_stall_set_aside(active, packet))
			continue;
		if (tern_unlikely(packet->stamp <= path->stall.stamp) &&
		    tern_stall_would_refuse(packet))
			continue;
		if (tern_unlikely(packet->resent_in_batch) && !batch_lost) {
			batch_lost = true;
			tern_fallback_on_batch_lost(path, active->transport->now_ns);
		}
		tern_congestion_on_loss(&path->congestion, packet->stamp, path->output.last_stamp,
					active->transport->now_ns);
		path->loss.reorder_window_ns -= path->loss.reorder_window_ns / 64;
	}
}

void tern_loss_probe_stall(struct tern_active_conn *active)
{
	struct tern_packet *oldest = active->sent.oldest;

	if (!oldest->records || oldest->state == TERN_PACKET_ARRIVED)
		return;
	tern_sent_mark_lost(active, oldest, true);
}

bool tern_loss_probe_tail(struct tern_active_conn *active, struct tern_path *path)
{
	if (tern_list_empty(&path->sent.in_flight))
		return false;
	tern_run_unfold(active, tern_packet_of(path->sent.in_flight.prev));
	tern_sent_mark_lost(active, tern_packet_of(path->sent.in_flight.prev), true);
	return true;
}

static void take_counts(struct tern_active_conn *active, struct tern_path *path,
			const struct tern_control *control)
{
	uint64_t rtt_ns = path->info->rtt.mean_ns;

	active->transport->stats.congestion_marks += control->marked_pkts;
	TERN_COUNT_TRAFFIC(active, spurious_pkts,
			   control->spurious_resends + control->spurious_probes);
	if (!control->spurious_resends)
		return;
	/* The path reorders: wait longer before taking a gap for a loss. */
	path->loss.reorder_window_ns = tern_min(path->loss.reorder_window_ns + rtt_ns / 4,
						tern_min(rtt_ns, TERN_PROBE_MAX_NS));
	tern_congestion_on_spurious(&path->congestion, control->spurious_resends);
}

/*
 * A share of less than one packet is kept by leaving the peer's queue alone for part of the time.
 * An advertised window of 0 KiB counts as 256 bytes.
 */
static void keep_to_small_share(struct tern_active_conn *active, struct tern_path *path,
				uint64_t round_trip_ns)
{
	uint64_t share_bytes = tern_max(active->loss.advertised_bytes, 256);
	uint64_t pause_ns = tern_min(round_trip_ns, TERN_SHARE_EPOCH_NS) *
			    (path->info->mtu - share_bytes) / share_bytes;

	tern_pacer_pause_until(path, active->transport->now_ns + pause_ns);
}

/* Takes the round trip that a new echo ends, and puts its times in the signal. */
static void sample_rtt(struct tern_active_conn *active, struct tern_path *path,
		       const struct tern_header *header, uint64_t waited_ns,
		       struct tern_ack_signal *signal)
{
	uint64_t total_ns =
		tern_excess(active->transport->now_ns, path->loss.echo_stamp << TERN_STAMP_SHIFT);
	uint64_t host_ns = tern_min(header->delay_us * TERN_US + waited_ns, total_ns);
	struct tern_rtt *rtt = &path->info->rtt;

	if (tern_unlikely(active->loss.advertised_bytes < path->info->mtu) &&
	    tern_active_has_queued(active))
		keep_to_small_share(active, path, total_ns);
	if (header->delay_us == TERN_DELAY_UNKNOWN || active->transport->waits_unknown) {
		/* Still good for the probe timeout. Time beyond min_ns counts as host delay. */
		uint64_t path_ns = rtt->mean_ns ? tern_min(rtt->min_ns, total_ns) : total_ns;

		tern_rtt_update(rtt, path_ns, total_ns - path_ns);
		return;
	}
	/* An ack on a resend has waited for the peer's timer, which must not slow ours. */
	tern_rtt_update(rtt, total_ns - host_ns,
			header->flags & (TERN_HDR_RESEND | TERN_HDR_PROBE) ? 0 : host_ns);
	signal->queue_ns = tern_queue_delay_ns(&path->loss.queue_delay, header,
					       tern_excess(total_ns - host_ns, rtt->min_ns));
	signal->return_queue_ns = tern_excess(total_ns - host_ns, rtt->min_ns + signal->queue_ns);
	signal->host_ns = host_ns;
}

/*
 * A slow reader answers old probes while newer ones wait in its queue. If each such answer brought
 * a fresh round of quick probes, they would fill that queue for good.
 */
static bool ends_back_off(const struct tern_active_conn *active, const struct tern_path *path,
			  const struct tern_header *header)
{
	return !(header->flags & TERN_HDR_STALLED) &&
	       (!active->retry.probes ||
		path->loss.echo_stamp >= active->retry.probe_from_ns >> TERN_STAMP_SHIFT);
}

/* An ack on one path also covers packets of the others, which each count at their own next ack. */
static void couple(struct tern_active_conn *active, struct tern_path *path,
		   struct tern_ack_signal *signal)
{
	signal->others_window = 0;
	if (tern_unlikely(tern_active_has_paths(active))) {
		signal->acked_pkts = path->sent.arrived_pkts - path->loss.counted_pkts;
		tern_for_each_path(other, active)
			if (other != path && other->sent.in_flight_pkts)
				signal->others_window += other->congestion.window;
	}
	path->loss.counted_pkts = path->sent.arrived_pkts;
}

void tern_loss_on_ack(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, const struct tern_control *control,
		      uint64_t waited_ns)
{
	uint64_t echo = tern_excess(path->output.echoable_stamp,
				    (uint32_t)(path->output.echoable_stamp - header->echo));
	bool stalled = header->flags & TERN_HDR_STALLED;
	bool current = (header->flags & TERN_HDR_ECHO) && echo >= path->loss.echo_stamp;
	bool new_echo = current && echo > path->loss.echo_stamp;
	bool advances =
		active->sent.oldest && tern_seq_before(active->sent.oldest->seq, header->ack);
	struct tern_ack_signal signal;
	uint32_t acked_pkts;
	float window;

	active->loss.advertised_bytes = (uint32_t)header->window_kib << 10;
	/* Most packets of a one-way stream say nothing new of the other way. */
	if (!new_echo && !control && !advances)
		return;

	signal.queue_ns = TERN_NEVER;
	signal.host_ns = 0;
	if (new_echo) {
		path->loss.echo_stamp = echo;
		sample_rtt(active, path, header, waited_ns, &signal);
	}
	acked_pkts = tern_sent_ack_until(active, header->ack);
	signal.marked_pkts = control ? control->marked_pkts : 0;
	if (control) {
		take_counts(active, path, control);
		if (control->range_count)
			acked_pkts += take_selective(active, path, control);
	}
	signal.acked_pkts = acked_pkts;
	couple(active, path, &signal);
	signal.now_ns = active->transport->now_ns;
	signal.echo_stamp = path->loss.echo_stamp;
	signal.last_stamp = path->output.last_stamp;
	signal.peer_stamp = header->stamp;
	window = path->congestion.window;
	tern_congestion_on_ack(&path->congestion, &path->info->rtt, &signal);
	/* The pause that a far smaller window called for is over. */
	if (tern_unlikely(window < 1) && path->congestion.window > 4 * window)
		tern_pacer_resume(path);

	if (tern_unlikely(stalled || active->stall.peer_stalled))
		tern_stall_on_ack(active, stalled, advances, acked_pkts);
	if (current && !(header->flags & TERN_HDR_GAPS) && echo > path->loss.missing_stamp) {
		path->loss.missing_stamp = echo;
		path->loss.missing_at_ns = signal.now_ns;
		tern_loss_detect(active, path);
	}
	if (active->conn->state == TERN_CONN_CONNECTED &&
	    (acked_pkts || (new_echo && ends_back_off(active, path, header)))) {
		/* Keep backing off on a path that carries pings but not data. */
		tern_retry_set_back_off(active, active->sent.oldest && !acked_pkts
							? tern_excess(active->sent.oldest->resends,
								      RESENDS_WITHOUT_BACK_OFF)
							: 0);
		tern_retry_restart(active);
	}
	if (tern_active_has_queued(active) || !tern_list_empty(&active->sent.lost))
		tern_schedule_send(active);
}
