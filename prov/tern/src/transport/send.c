#include "transport/send.h"

#include "transport/ack.h"
#include "transport/handshake.h"
#include "transport/mtu.h"
#include "transport/pack.h"
#include "transport/pieces.h"
#include "transport/run.h"

/* One turn's worth: enough to amortise a poll, little enough to keep other peers served. */
#define TURN_PKTS 340

/* We ask for about four acks a window, and at least one in this many packets. */
#define ACK_EVERY_PKTS_MAX 256

/* Pacing makes up for timers that fire late, by this much at most. */
#define PACING_SLACK_NS TERN_MS

bool tern_send_datagram(struct tern_transport *transport, struct tern_dest *dest,
			const uint8_t *packet, size_t len)
{
	struct tern_link *link = transport->config.link;
	struct tern_tx_batch batch;

	if (!link->ops->reserve(link, len, &batch))
		return false;
	memcpy(batch.buf, packet, len);
	link->ops->send(link, dest, 1, len);
	return true;
}

static bool send_probe(struct tern_flow *flow)
{
	switch (flow->conn->state) {
	case TERN_CONN_CONNECTING:
		return tern_handshake_send_request(flow);
	case TERN_CONN_RETIRING:
		return tern_ack_send(flow, TERN_PKT_RETIRE, 0, flow->conn->retire_attempt, 0);
	case TERN_CONN_LEAVING:
		return tern_ack_send(flow, TERN_PKT_GOODBYE, 0, 0, 0);
	default:
		return tern_ack_send(flow, TERN_PKT_ACK, TERN_HDR_ACK_NOW, 0, 0);
	}
}

static bool send_control(struct tern_flow *flow, uint8_t what)
{
	switch (what) {
	case TERN_OWE_CONFIRM:
		return tern_handshake_send_confirm(flow);
	case TERN_OWE_PROBE:
		return send_probe(flow);
	case TERN_OWE_SIZE_PROBE:
		return tern_ack_send(flow, TERN_PKT_ACK, TERN_HDR_ACK_NOW | TERN_HDR_PROBE, 0,
				     flow->mtu.size);
	default:
		return tern_ack_send(flow, TERN_PKT_ACK, 0, 0, 0);
	}
}

/* Sends those of the kinds in mask that are owed. False if the link is full. */
static bool pay(struct tern_flow *flow, uint8_t mask)
{
	/* The ack goes before a size probe, which may well be lost, could stand in for it. */
	static const uint8_t in_order[] = { TERN_OWE_CONFIRM, TERN_OWE_PROBE, TERN_OWE_ACK,
					    TERN_OWE_SIZE_PROBE };

	for (size_t i = 0; i < TERN_COUNT_OF(in_order) && (flow->owed & mask); i++) {
		if (!(flow->owed & mask & in_order[i]))
			continue;
		if (!send_control(flow, in_order[i]))
			return false;
		flow->owed &= ~in_order[i];
	}
	return true;
}

static uint32_t window_pkts(const struct tern_flow *flow)
{
	const struct tern_flow_tx *tx = &flow->tx;
	uint32_t advised = tx->advised_bytes / flow->conn->mtu + tx->cc.path_pkts;

	return tern_max(tern_min((uint32_t)tx->cc.window, advised), 1);
}

static bool has_new_data(const struct tern_flow *flow)
{
	const struct tern_packet *oldest = flow->tx.oldest;

	return tern_pack_sendable(flow) &&
	       (!oldest || flow->conn->tx_seq - oldest->seq < TERN_SPAN_PKTS);
}

static bool has_data(const struct tern_flow *flow)
{
	return !tern_list_empty(&flow->tx.lost) || has_new_data(flow);
}

/* The first lost packet, if there is one and it no longer fits the path. */
static struct tern_packet *oversized_loss(struct tern_flow *flow)
{
	struct tern_packet *packet;

	if (tern_likely(tern_list_empty(&flow->tx.lost)))
		return NULL;
	packet = tern_list_first(&flow->tx.lost, struct tern_packet, link);
	return TERN_HEADER_SIZE + packet->body_len > flow->conn->mtu ? packet : NULL;
}

static uint16_t resend_flag(const struct tern_packet *packet)
{
	return packet->as_probe ? TERN_HDR_PROBE : TERN_HDR_RESEND;
}

static void count_resend(struct tern_flow *flow, struct tern_packet *packet)
{
	tern_list_remove(&packet->link);
	packet->resends += packet->resends < UINT8_MAX;
	TERN_TALLY(flow, resent_pkts, 1);
}

static void launch(struct tern_flow *flow, struct tern_packet *packet, uint64_t stamp)
{
	packet->stamp = stamp;
	packet->state = TERN_PACKET_IN_FLIGHT;
	tern_list_append(&flow->tx.in_flight, &packet->link);
	flow->tx.in_flight_pkts++;
}

/* NULL without memory. */
static struct tern_packet *new_packet(struct tern_flow *flow)
{
	struct tern_packet *packet = tern_pool_get(&flow->transport->packets);
	struct tern_conn *conn = flow->conn;
	struct tern_flow_tx *tx = &flow->tx;

	if (tern_unlikely(!packet))
		return NULL;
	packet->next = NULL;
	packet->seq = conn->tx_seq++;
	packet->order = conn->tx_order;
	packet->resends = packet->next_piece = packet->followers = 0;
	tern_pack_fill(flow, packet, conn->mtu - TERN_HEADER_SIZE);
	conn->tx_order += packet->records != NULL;
	if (tx->oldest) {
		tx->newest->next = packet;
	} else {
		tx->oldest = packet;
		tx->stuck_since_ns = flow->transport->now_ns;
	}
	tx->newest = packet;
	return packet;
}

/* The next packet for a batch, with its flags; NULL if there is none that fits, or no memory. */
static struct tern_packet *next_packet(struct tern_flow *flow, uint16_t *flags)
{
	struct tern_packet *packet;

	*flags = 0;
	if (tern_likely(tern_list_empty(&flow->tx.lost)))
		return has_new_data(flow) ? new_packet(flow) : NULL;
	packet = tern_list_first(&flow->tx.lost, struct tern_packet, link);
	if (oversized_loss(flow) || tern_mtu_suspects(packet))
		return NULL;
	*flags = resend_flag(packet);
	count_resend(flow, packet);
	return packet;
}

/* What the last packet of a batch says about acking. */
static uint16_t closing_flags(struct tern_flow *flow, uint32_t count, uint32_t window)
{
	struct tern_flow_tx *tx = &flow->tx;

	tx->unsolicited_pkts = tern_min(tx->unsolicited_pkts + count, tx->in_flight_pkts);
	if (!has_data(flow) && tx->in_flight_pkts < window)
		return 0;
	if (tx->in_flight_pkts < window &&
	    tx->unsolicited_pkts < tern_min(window / 4, ACK_EVERY_PKTS_MAX))
		return TERN_HDR_MORE;
	tx->unsolicited_pkts = 0;
	return TERN_HDR_ACK_NOW;
}

/* A batch being built. Each packet is written as a full one that others follow. */
struct building {
	uint8_t *last; /* where the latest packet starts */
	uint32_t stride, size;
	uint64_t id;
	struct tern_header header; /* the latest packet's */
};

static inline void put_headers(const struct building *batch, uint32_t len)
{
	tern_wire_put_prefix(batch->last, TERN_PKT_DATA, len, batch->id);
	tern_wire_put_header(batch->last, &batch->header);
}

/* Works on copies, which the compiler knows that writing the packets cannot change. */
static void write_followers(struct building *batch, const struct tern_packet *leader)
{
	struct tern_packet packet = *leader;
	struct building run = *batch;

	while (packet.followers) {
		tern_run_advance(&packet, 1);
		run.header.seq = packet.seq;
		run.header.stamp = packet.stamp;
		run.last += run.stride;
		put_headers(&run, run.size);
		tern_pack_write_bulk(&packet, run.last + TERN_HEADER_SIZE);
	}
	*batch = run;
}

/* Sends up to limit packets at once. Returns how many: 0 if the link is full or memory is short. */
static uint32_t send_batch(struct tern_flow *flow, uint32_t limit, uint32_t window)
{
	struct tern_link *link = flow->transport->config.link;
	struct building batch = { .size = flow->conn->mtu, .id = tern_conn_tx_id(flow->conn) };
	uint32_t count = 0, len = batch.size;
	struct tern_tx_batch room;
	struct tern_packet *packet;
	uint16_t ack_flags, flags;

	if (!link->ops->reserve(link, batch.size, &room))
		return 0;
	batch.stride = room.stride;
	limit = tern_min(limit, room.count);
	tern_ack_fill(flow, &batch.header);
	ack_flags = batch.header.flags;
	while (count < limit && (packet = next_packet(flow, &flags))) {
		/* All but the last datagram of a batch have one size. */
		if (len < batch.size)
			memset(batch.last + len, TERN_FRAME_PADDING, batch.size - len);
		batch.last = room.buf + count++ * room.stride;
		len = TERN_HEADER_SIZE + tern_pack_write(packet, batch.last + TERN_HEADER_SIZE);
		launch(flow, packet, tern_send_stamp(flow));
		batch.header.flags = ack_flags | flags | TERN_HDR_MORE |
				     (packet->records ? TERN_HDR_RECORDS : 0);
		batch.header.seq = packet->seq;
		batch.header.order = packet->order;
		batch.header.stamp = packet->stamp;
		put_headers(&batch, batch.size);
		if (len == batch.size && !packet->records && !flags) {
			count += tern_run_extend(flow, packet, limit - count);
			write_followers(&batch, packet);
		}
	}
	if (!count)
		return 0;
	batch.header.flags &= ~TERN_HDR_MORE;
	batch.header.flags |= closing_flags(flow, count, window);
	put_headers(&batch, len);
	tern_send_reserved(flow, count, batch.size, len);
	return count;
}

/* As send_batch. */
static uint32_t send_some(struct tern_flow *flow, uint32_t limit, uint32_t window)
{
	struct tern_packet *packet;

	if (tern_unlikely(!tern_list_empty(&flow->tx.lost)))
		tern_mtu_on_resend(flow, tern_list_first(&flow->tx.lost, struct tern_packet, link));
	packet = oversized_loss(flow);
	if (tern_likely(!packet))
		return send_batch(flow, limit, window);
	if (!tern_pieces_send(flow, packet, resend_flag(packet) | TERN_HDR_ACK_NOW))
		return 0;
	count_resend(flow, packet);
	launch(flow, packet, flow->tx.last_stamp);
	return 1;
}

/* How many packets the window and the pacing allow now. */
static uint32_t allowance(struct tern_flow *flow, uint32_t window)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint32_t room = tern_excess(window, tx->in_flight_pkts);

	if (tern_unlikely(tx->paced_until_ns > flow->transport->now_ns)) {
		tern_timer_at(flow, tx->paced_until_ns);
		room = 0;
	}
	room = tern_min(room, tern_congestion_burst_pkts(&tx->cc, &flow->conn->rtt));
	return room ? room : tx->probe_allowed;
}

static void after_sending(struct tern_flow *flow, uint32_t count)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint64_t gap_ns = tern_congestion_gap_ns(&tx->cc);
	uint64_t slack_ns = tx->cc.window < 1 ? 0 : PACING_SLACK_NS;

	tx->probe_allowed = false;
	tx->echoable_stamp = tx->last_stamp;
	tern_ack_on_data_sent(flow);
	/* A batch takes long to leave, and its probe must not count that time. */
	if (count > 1)
		tern_transport_clock(flow->transport);
	tern_timer_restart_probe(flow);
	/* Only a sender with more to send is paced: a lone message never waits. */
	if (tern_unlikely(gap_ns) && (has_data(flow) || tx->in_flight_pkts > count))
		tx->paced_until_ns =
			count * gap_ns + tern_max(tx->paced_until_ns,
						  tern_excess(flow->transport->now_ns, slack_ns));
	/* A window that is not in use must not grow. */
	if (2 * tx->in_flight_pkts >= (uint32_t)tx->cc.window)
		tx->cc.round.window_full = true;
}

enum turn {
	TURN_DONE,
	TURN_UNFINISHED,
	TURN_BLOCKED
};

static enum turn send_data(struct tern_flow *flow, bool full_batches_only)
{
	struct tern_flow_tx *tx = &flow->tx;
	struct tern_conn *conn = flow->conn;

	if (!tx->oldest && !flow->probes && has_data(flow))
		tern_timer_expect_answer(flow);
	if (tern_unlikely(conn->mtu < conn->mtu_limit) && tx->queued_bytes > conn->mtu)
		tern_mtu_search(flow);
	for (uint32_t sent = 0; has_data(flow);) {
		uint32_t window = window_pkts(flow);
		uint32_t count = allowance(flow, window);

		if (!count)
			break;
		if (sent >= TURN_PKTS ||
		    (full_batches_only && tx->queued_bytes < TERN_BATCH_BYTES &&
		     tern_list_empty(&tx->lost)))
			return TURN_UNFINISHED;
		count = send_some(flow, count, window);
		if (!count)
			return TURN_BLOCKED;
		after_sending(flow, count);
		sent += count;
	}
	return TURN_DONE;
}

static enum turn take_turn(struct tern_flow *flow, bool full_batches_only)
{
	/* A plain ack waits to see whether data will carry it; all other control goes first. */
	uint8_t first =
		tern_ack_needs_control(flow) ? UINT8_MAX : TERN_OWE_CONFIRM | TERN_OWE_PROBE;
	enum turn turn = TURN_DONE;

	if (flow->owed && !pay(flow, first))
		return TURN_BLOCKED;
	if (tern_likely(flow->conn->state == TERN_CONN_CONNECTED))
		turn = send_data(flow, full_batches_only);
	return flow->owed && !pay(flow, UINT8_MAX) ? TURN_BLOCKED : turn;
}

void tern_send_flow(struct tern_flow *flow, bool full_batches_only)
{
	enum turn turn;

	tern_transport_clock(flow->transport);
	flow->tx.held_posts = 0;
	turn = take_turn(flow, full_batches_only);
	tern_flow_assert_consistent(flow);
	tern_list_remove(&flow->ready_link);
	if (turn != TURN_DONE)
		tern_flow_ready(flow);
	if (turn == TURN_BLOCKED)
		flow->transport->blocked = true;
}
