#include "transport/ack.h"

#include "transport/send.h"

/* Stamps wrap, so after this long a new one replaces the echo whichever seems later. */
#define ECHO_COMPARABLE_NS (10 * TERN_SECOND)

/* An older echo is left out, before its stamp could pass for a recent one. */
#define ECHO_LIFE_NS (100 * TERN_SECOND)

/* Longer than a flow that is clocked by acks leaves between its bursts on a short path. */
#define PAUSE_NS (500 * TERN_US)

static void count(uint16_t *counter)
{
	*counter += *counter < UINT16_MAX;
}

/*
 * A burst that follows a pause may have found the path's queue empty, but its last packet has
 * waited behind its first. So until our next ack, each packet counts as having come as quickly as
 * that one.
 */
static void note_echo(struct tern_flow_rx *state, uint32_t stamp, uint64_t arrived_ns)
{
	uint32_t transit_ticks = (uint32_t)(arrived_ns >> TERN_STAMP_SHIFT) - stamp;
	int32_t slower_ticks;

	if (!state->after_pause && arrived_ns > state->arrived_ns + PAUSE_NS) {
		state->after_pause = true;
		state->first_transit_ticks = transit_ticks;
	}
	slower_ticks = (int32_t)(transit_ticks - state->first_transit_ticks);
	state->echo = stamp;
	state->echo_at_ns = state->arrived_ns = arrived_ns;
	if (state->after_pause && slower_ticks > 0)
		state->echo_at_ns =
			tern_excess(arrived_ns, (uint64_t)slower_ticks << TERN_STAMP_SHIFT);
}

static void note_arrival(struct tern_flow *flow, const struct tern_header *header,
			 const struct tern_rx *rx)
{
	struct tern_flow_rx *state = &flow->rx;
	uint64_t now_ns = flow->transport->now_ns;

	if (tern_unlikely(rx->flags & TERN_RX_CONGESTED))
		count(&state->report.marked_pkts);
	if (state->has_echo && !tern_seq_before(state->echo, header->stamp) &&
	    now_ns - state->echo_at_ns < ECHO_COMPARABLE_NS)
		return;
	state->has_echo = true;
	state->echo_wait_unknown = flow->transport->waits_unknown;
	note_echo(state, header->stamp, tern_excess(now_ns, rx->waited_ns));
}

static void ack_within(struct tern_flow *flow, uint64_t delay_ns)
{
	uint64_t due_ns = flow->transport->now_ns + delay_ns;

	if (due_ns < flow->rx.ack_due_ns) {
		flow->rx.ack_due_ns = due_ns;
		tern_timer_at(flow, due_ns);
		if (tern_list_empty(&flow->rx.delayed_link))
			tern_list_append(&flow->transport->delayed_acks, &flow->rx.delayed_link);
	}
}

void tern_ack_on_data(struct tern_flow *flow, const struct tern_header *header,
		      const struct tern_rx *rx, bool unexpected)
{
	struct tern_transport *transport = flow->transport;
	bool may_wait = !unexpected && !(header->flags & TERN_HDR_ACK_NOW);

	note_arrival(flow, header, rx);
	flow->rx.data_at_ns = transport->now_ns;
	if (header->flags & (TERN_HDR_MORE | TERN_HDR_ACK_NOW)) {
		tern_share_count(&transport->share, &flow->rx.share_epoch, transport->now_ns);
		flow->rx.largest_len = tern_max(flow->rx.largest_len, rx->len);
	}

	if (may_wait && (header->flags & TERN_HDR_MORE)) {
		ack_within(flow, TERN_BURST_ACK_DELAY_NS);
	} else if (may_wait && flow->rx.answers_promptly && !flow->rx.ranges.count) {
		flow->rx.awaiting_reply = true;
		ack_within(flow, tern_rtt_ack_delay_ns(&flow->conn->rtt));
	} else {
		tern_flow_owe(flow, TERN_OWE_ACK);
	}
}

void tern_ack_on_duplicate(struct tern_flow *flow, const struct tern_header *header,
			   const struct tern_rx *rx)
{
	note_arrival(flow, header, rx);
	if (header->flags & TERN_HDR_RESEND)
		count(&flow->rx.report.needless_resends);
	else if (header->flags & TERN_HDR_PROBE)
		count(&flow->rx.report.needless_probes);
	tern_transport_drop(flow->transport, TERN_DROP_DUPLICATE);
	tern_flow_owe(flow, TERN_OWE_ACK);
}

void tern_ack_on_ping(struct tern_flow *flow, const struct tern_header *header, uint16_t size,
		      const struct tern_rx *rx)
{
	note_arrival(flow, header, rx);
	if (header->flags & TERN_HDR_PROBE)
		flow->rx.report.probed_size = tern_max(flow->rx.report.probed_size, size);
	tern_flow_owe(flow, TERN_OWE_ACK);
}

void tern_ack_on_timer(struct tern_flow *flow)
{
	if (flow->rx.awaiting_reply)
		flow->rx.answers_promptly = false;
	flow->rx.ack_due_ns = TERN_NEVER;
	tern_flow_owe(flow, TERN_OWE_ACK);
}

/* The sender divides its share by its own datagram size, which may be below the size of a slot. */
static uint32_t capacity_bytes(const struct tern_flow *flow)
{
	const struct tern_link *link = flow->transport->config.link;
	uint64_t datagram_size = tern_max(flow->rx.largest_len, TERN_DATAGRAM_MIN);

	return link->rx_slots ? tern_min(link->rx_slots * datagram_size, link->rx_capacity_bytes)
			      : link->rx_capacity_bytes;
}

void tern_ack_fill(const struct tern_flow *flow, struct tern_header *header)
{
	const struct tern_transport *transport = flow->transport;
	const struct tern_flow_rx *rx = &flow->rx;
	uint64_t delay_us = (transport->now_ns - rx->echo_at_ns) / TERN_US;

	*header = (struct tern_header){
		.flags = (rx->has_echo && delay_us < ECHO_LIFE_NS / TERN_US ? TERN_HDR_ECHO : 0) |
			 (rx->ranges.count ? TERN_HDR_GAPS : 0) |
			 (rx->stalled ? TERN_HDR_STALLED : 0),
		.ack = flow->conn->rx_seq,
		.echo = rx->echo,
		.delay_us = rx->echo_wait_unknown ? TERN_DELAY_UNKNOWN
						  : tern_min(delay_us, TERN_DELAY_UNKNOWN),
		.window_kib = tern_share_kib(&transport->share, capacity_bytes(flow)),
	};
}

static void mark_acked(struct tern_flow *flow)
{
	flow->owed &= ~TERN_OWE_ACK;
	flow->rx.ack_due_ns = TERN_NEVER;
	flow->rx.awaiting_reply = flow->rx.after_pause = false;
}

void tern_ack_on_data_sent(struct tern_flow *flow)
{
	if (flow->transport->now_ns - flow->rx.data_at_ns < tern_rtt_ack_delay_ns(&flow->conn->rtt))
		flow->rx.answers_promptly = true;
	if (!tern_ack_needs_control(flow))
		mark_acked(flow);
}

bool tern_ack_send(struct tern_flow *flow, uint8_t type, uint16_t flags, uint16_t order,
		   uint16_t size)
{
	struct tern_link *link = flow->transport->config.link;
	struct tern_control control = flow->rx.report;
	struct tern_tx_batch batch;
	struct tern_header header;
	size_t used;

	control.ranges = flow->rx.ranges.items;
	control.range_count = flow->rx.ranges.count;
	/* A restarted peer needs our name to answer a question, if its link does not tell. */
	if (type == TERN_PKT_GOODBYE || type == TERN_PKT_RETIRE || (flags & TERN_HDR_ACK_NOW))
		control.name = (struct tern_name){ link->name.bytes, link->name_len };
	used = tern_wire_control_size(&control);
	size = tern_max(size, used);
	if (!link->ops->reserve(link, size, &batch))
		return false;

	tern_ack_fill(flow, &header);
	header.flags = (header.flags & ~TERN_HDR_GAPS) | flags;
	header.order = order;
	header.seq = flow->conn->tx_seq;
	header.stamp = tern_send_stamp(flow);
	if (flags & TERN_HDR_ACK_NOW)
		flow->tx.echoable_stamp = flow->tx.last_stamp;
	tern_wire_put_prefix(batch.buf, type, size, tern_conn_tx_id(flow->conn));
	tern_wire_put_header(batch.buf, &header);
	tern_wire_put_control(batch.buf, header.ack, &control);
	memset(batch.buf + used, 0, size - used);
	tern_send_reserved(flow, 1, size, size);

	flow->rx.report = (struct tern_control){ 0 };
	mark_acked(flow);
	return true;
}
