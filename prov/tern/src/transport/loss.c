#include "transport/loss.h"

#include "transport/run.h"
#include "transport/stall.h"
#include "transport/timer.h"

#define RESENDS_WITHOUT_BACK_OFF 8

static struct tern_packet *packet_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_packet, link);
}

/* Returns 1 if this is news. */
static uint32_t mark_arrived(struct tern_flow_tx *tx, struct tern_packet *packet)
{
	if (packet->state == TERN_PACKET_ARRIVED)
		return 0;
	tx->in_flight_pkts -= packet->state == TERN_PACKET_IN_FLIGHT;
	packet->state = TERN_PACKET_ARRIVED;
	tern_list_remove(&packet->link);
	return 1;
}

static void mark_lost(struct tern_flow *flow, struct tern_packet *packet, bool as_probe)
{
	struct tern_flow_tx *tx = &flow->tx;

	tx->in_flight_pkts -= packet->state == TERN_PACKET_IN_FLIGHT;
	packet->state = TERN_PACKET_LOST;
	packet->as_probe = as_probe;
	tern_list_remove(&packet->link);
	tern_list_append(as_probe ? tx->lost.next : &tx->lost, &packet->link);
	tern_flow_ready(flow);
}

static void release_frame(struct tern_flow *flow, struct tern_tx_item *item)
{
	TERN_ASSERT(item->unacked_frames);
	item->unacked_frames--;
	if (tern_tx_item_settled(item))
		flow->transport->upcalls->settled(&flow->channel, item);
}

static uint32_t take_cumulative(struct tern_flow *flow, uint32_t ack)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint32_t acked_pkts = 0;

	while (tx->oldest && tern_seq_before(tx->oldest->seq, ack)) {
		struct tern_packet *packet = tx->oldest;

		tx->stuck_since_ns = flow->transport->now_ns;
		if (packet->followers) {
			acked_pkts += tern_run_take_ack(flow, packet, ack);
			continue;
		}
		tx->oldest = packet->next;
		acked_pkts += mark_arrived(tx, packet);
		if (packet->bulk)
			release_frame(flow, packet->bulk);
		for (struct tern_tx_item *item = packet->records, *next; item; item = next) {
			next = item->next_in_packet;
			item->record_acked = true;
			release_frame(flow, item);
		}
		tern_pool_put(&flow->transport->packets, packet);
	}
	return acked_pkts;
}

/* Looks only at what was sent before the echo, so an ack costs what it newly tells. */
static uint32_t take_selective(struct tern_flow *flow, const struct tern_control *control)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint32_t acked_pkts = 0;

	for (struct tern_list *link = tx->in_flight.next; link != &tx->in_flight;) {
		struct tern_packet *packet = packet_of(link);

		if (packet->stamp > tx->echo_stamp)
			break;
		tern_run_unfold(flow, packet);
		link = link->next;
		if (tern_ranges_find(control->ranges, control->range_count, packet->seq))
			acked_pkts += mark_arrived(tx, packet);
	}
	return acked_pkts;
}

void tern_loss_detect(struct tern_flow *flow)
{
	struct tern_flow_tx *tx = &flow->tx;

	tx->reorder_due_ns = TERN_NEVER;
	while (!tern_list_empty(&tx->in_flight)) {
		struct tern_packet *packet = packet_of(tx->in_flight.next);
		uint64_t overtaken_ns, due_ns;

		if (packet->stamp >= tx->missing_stamp)
			return;
		overtaken_ns = (tx->missing_stamp - packet->stamp) << TERN_STAMP_SHIFT;
		due_ns = tx->missing_at_ns + tern_excess(tx->reorder_window_ns, overtaken_ns);
		if (due_ns > flow->transport->now_ns) {
			tx->reorder_due_ns = due_ns;
			tern_timer_at(flow, due_ns);
			return;
		}
		tern_run_unfold(flow, packet);
		mark_lost(flow, packet, false);
		if (tern_unlikely(tx->peer_stalled) && tern_stall_set_aside(flow, packet))
			continue;
		if (tern_unlikely(packet->stamp <= tx->stalled_stamp) &&
		    tern_stall_would_refuse(packet))
			continue;
		tern_congestion_on_loss(&tx->cc, packet->stamp, tx->last_stamp,
					flow->transport->now_ns);
		tx->reorder_window_ns -= tx->reorder_window_ns / 64;
	}
}

void tern_loss_probe_stall(struct tern_flow *flow)
{
	struct tern_packet *oldest = flow->tx.oldest;

	if (!oldest->records || oldest->state == TERN_PACKET_ARRIVED)
		return;
	mark_lost(flow, oldest, true);
	flow->tx.probe_allowed = true;
}

bool tern_loss_probe_tail(struct tern_flow *flow)
{
	if (tern_list_empty(&flow->tx.in_flight))
		return false;
	tern_run_unfold(flow, packet_of(flow->tx.in_flight.prev));
	mark_lost(flow, packet_of(flow->tx.in_flight.prev), true);
	flow->tx.probe_allowed = true;
	return true;
}

static void take_report(struct tern_flow *flow, const struct tern_control *control)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint64_t rtt_ns = flow->conn->rtt.mean_ns;

	flow->transport->stats.congestion_marks += control->marked_pkts;
	TERN_TALLY(flow, spurious_pkts, control->needless_resends + control->needless_probes);
	if (!control->needless_resends)
		return;
	/* The path reorders: wait longer before taking a gap for a loss. */
	tx->reorder_window_ns =
		tern_min(tx->reorder_window_ns + rtt_ns / 4, tern_min(rtt_ns, TERN_PROBE_MAX_NS));
	tern_congestion_on_spurious(&tx->cc, control->needless_resends);
}

/*
 * A share of less than one packet is kept by leaving the peer's queue alone for part of the time.
 * An advice of 0 KiB is taken for a quarter of one.
 */
static void keep_to_small_share(struct tern_flow *flow, uint64_t round_trip_ns)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint64_t share_bytes = tern_max(tx->advised_bytes, 256);
	uint64_t pause_ns = tern_min(round_trip_ns, TERN_SHARE_EPOCH_NS) *
			    (flow->conn->mtu - share_bytes) / share_bytes;

	tx->paced_until_ns = tern_max(tx->paced_until_ns, flow->transport->now_ns + pause_ns);
}

/* Takes the round trip that a new echo ends, and puts its times in the signal. */
static void sample_rtt(struct tern_flow *flow, const struct tern_header *header, uint64_t waited_ns,
		       struct tern_ack_signal *signal)
{
	uint64_t total_ns =
		tern_excess(flow->transport->now_ns, flow->tx.echo_stamp << TERN_STAMP_SHIFT);
	uint64_t host_ns = tern_min(header->delay_us * TERN_US + waited_ns, total_ns);
	struct tern_rtt *rtt = &flow->conn->rtt;

	if (tern_unlikely(flow->tx.advised_bytes < flow->conn->mtu) && tern_flow_has_queued(flow))
		keep_to_small_share(flow, total_ns);
	if (header->delay_us == TERN_DELAY_UNKNOWN || flow->transport->waits_unknown) {
		/* It still says when to probe. All beyond the known path is put down to the hosts.
		 */
		uint64_t path_ns = rtt->mean_ns ? tern_min(rtt->min_ns, total_ns) : total_ns;

		tern_rtt_update(rtt, path_ns, total_ns - path_ns);
		return;
	}
	/* An ack that rides on a resend has waited for the peer's timer, which must not slow ours.
	 */
	tern_rtt_update(rtt, total_ns - host_ns,
			header->flags & (TERN_HDR_RESEND | TERN_HDR_PROBE) ? 0 : host_ns);
	signal->queue_ns = tern_queue_delay_ns(&flow->tx.queue_delay, header,
					       tern_excess(total_ns - host_ns, rtt->min_ns));
	signal->return_queue_ns = tern_excess(total_ns - host_ns, rtt->min_ns + signal->queue_ns);
	signal->host_ns = host_ns;
}

/*
 * A slow reader answers old probes while newer ones wait in its queue. If each such answer brought
 * a fresh round of quick probes, they would fill that queue for good.
 */
static bool ends_back_off(const struct tern_flow *flow, const struct tern_header *header)
{
	return !(header->flags & TERN_HDR_STALLED) &&
	       (!flow->probes || flow->tx.echo_stamp >= flow->probe_from_ns >> TERN_STAMP_SHIFT);
}

void tern_loss_on_ack(struct tern_flow *flow, const struct tern_header *header,
		      const struct tern_control *control, uint64_t waited_ns)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint64_t echo =
		tern_excess(tx->echoable_stamp, (uint32_t)(tx->echoable_stamp - header->echo));
	bool stalled = header->flags & TERN_HDR_STALLED;
	bool current = (header->flags & TERN_HDR_ECHO) && echo >= tx->echo_stamp;
	bool news = current && echo > tx->echo_stamp;
	bool advances = tx->oldest && tern_seq_before(tx->oldest->seq, header->ack);
	struct tern_ack_signal signal;
	float window;

	tx->advised_bytes = (uint32_t)header->window_kib << 10;
	/* Most packets of a one-way stream say nothing new of the other way. */
	if (!news && !control && !advances)
		return;

	signal.queue_ns = TERN_NEVER;
	signal.host_ns = 0;
	if (news) {
		tx->echo_stamp = echo;
		sample_rtt(flow, header, waited_ns, &signal);
	}
	signal.acked_pkts = take_cumulative(flow, header->ack);
	signal.marked_pkts = control ? control->marked_pkts : 0;
	if (control) {
		take_report(flow, control);
		if (control->range_count)
			signal.acked_pkts += take_selective(flow, control);
	}
	signal.now_ns = flow->transport->now_ns;
	signal.echo_stamp = tx->echo_stamp;
	signal.last_stamp = tx->last_stamp;
	signal.peer_stamp = header->stamp;
	window = tx->cc.window;
	tern_congestion_on_ack(&tx->cc, &flow->conn->rtt, &signal);
	/* The pause that a far smaller window called for is over. */
	if (tern_unlikely(window < 1) && tx->cc.window > 4 * window)
		tx->paced_until_ns = 0;

	if (tern_unlikely(stalled || tx->peer_stalled))
		tern_stall_on_ack(flow, stalled, advances, signal.acked_pkts);
	if (current && !(header->flags & TERN_HDR_GAPS) && echo > tx->missing_stamp) {
		tx->missing_stamp = echo;
		tx->missing_at_ns = signal.now_ns;
		tern_loss_detect(flow);
	}
	if (flow->conn->state == TERN_CONN_CONNECTED &&
	    (signal.acked_pkts || (news && ends_back_off(flow, header)))) {
		/* A path that carries pings but not data must not keep us resending at full speed.
		 */
		flow->probes = tx->oldest && !signal.acked_pkts
				       ? tern_excess(tx->oldest->resends, RESENDS_WITHOUT_BACK_OFF)
				       : 0;
		tern_timer_restart_probe(flow);
	}
	if (tern_flow_has_queued(flow) || !tern_list_empty(&tx->lost))
		tern_flow_ready(flow);
}
