#include "transport/dispatch.h"

#include "transport/ack.h"
#include "transport/farewell.h"
#include "transport/handshake.h"
#include "transport/loss.h"
#include "transport/mtu.h"
#include "transport/pieces.h"
#include "transport/reset.h"
#include "transport/sequence.h"
#include "transport/timer.h"

bool tern_dispatch_sender(struct tern_transport *transport, const struct tern_arrival *arrival,
			  const struct tern_name *name, struct tern_addr *addr)
{
	struct tern_link *link = transport->config.link;

	if (arrival->rx->flags & TERN_RX_FROM) {
		*addr = arrival->rx->from;
		return true;
	}
	return name && name->len && link->ops->import(link, name->bytes, name->len, addr);
}

/* The connected peer that a packet's id names. The first packet with an offered id connects it. */
static struct tern_conn *addressee(struct tern_transport *transport,
				   const struct tern_arrival *arrival, const struct tern_name *name)
{
	uint64_t id = arrival->prefix.id;
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);
	struct tern_offer *offer;

	if (tern_likely(conn && tern_conn_connected(conn) &&
			id == tern_wire_pair_id(conn->local_id, conn->remote_id)))
		return conn;
	offer = conn ? tern_handshake_find_offer(conn, id) : NULL;
	if (offer)
		return tern_handshake_accept(transport, offer, arrival) ? conn : NULL;
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	tern_reset_send(transport, arrival, name);
	return NULL;
}

/* What every packet of a connection starts with. NULL if the packet is to be dropped. */
static inline struct tern_flow *admit(struct tern_transport *transport, struct tern_conn *conn,
				      const struct tern_arrival *arrival,
				      const struct tern_header *header,
				      const struct tern_control *control)
{
	struct tern_flow *flow;

	if (tern_unlikely(!tern_loss_ack_possible(conn, header, control))) {
		tern_transport_drop(transport, TERN_DROP_MALFORMED);
		return NULL;
	}
	flow = tern_transport_flow(transport, conn);
	if (tern_unlikely(!flow)) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return NULL;
	}
	TERN_TALLY(flow, rx_pkts, 1);
	TERN_TALLY(flow, rx_bytes, arrival->prefix.len);
	conn->unconfirmed = flow->checking_alive = flow->port_closed = false;
	tern_timer_heard(flow);
	tern_loss_on_ack(flow, header, control, arrival->rx->waited_ns);
	if (tern_unlikely(transport->closing))
		tern_timer_at(flow, transport->now_ns);
	return flow;
}

static bool on_data(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	const uint8_t *body = arrival->bytes + TERN_HEADER_SIZE;
	size_t len = arrival->prefix.len - (size_t)TERN_HEADER_SIZE;
	bool whole = arrival->prefix.type == TERN_PKT_DATA;
	struct tern_header header;
	struct tern_piece piece = { 0 };
	struct tern_conn *conn;
	struct tern_flow *flow;

	if (!tern_wire_get_header(arrival->bytes, arrival->prefix.len, &header) ||
	    !(whole ? tern_wire_check_frames(body, len, header.flags)
		    : tern_wire_get_piece(body, len, &piece)))
		return false;
	conn = addressee(transport, arrival, NULL);
	flow = conn ? admit(transport, conn, arrival, &header, NULL) : NULL;
	/* Our goodbye carried the last ack, so nothing more may be taken. */
	if (!flow || conn->state == TERN_CONN_LEAVING)
		return true;
	if (whole)
		tern_sequence_receive(flow, &header, body, len, arrival->rx);
	else
		tern_pieces_receive(flow, &header, &piece, arrival->rx);
	return true;
}

static bool on_control(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	const struct tern_prefix *prefix = &arrival->prefix;
	struct tern_range ranges[TERN_RANGES_MAX];
	struct tern_control control;
	struct tern_header header;
	struct tern_conn *conn;
	struct tern_flow *flow;

	if (!tern_wire_get_header(arrival->bytes, prefix->len, &header) ||
	    !tern_wire_get_control(arrival->bytes, prefix->len, header.ack, &control, ranges))
		return false;
	conn = addressee(transport, arrival, &control.name);
	flow = conn ? admit(transport, conn, arrival, &header, &control) : NULL;
	if (!flow)
		return true;
	if (control.probed_size)
		tern_mtu_on_answer(flow, control.probed_size);
	if (prefix->type != TERN_PKT_ACK) {
		tern_farewell_receive(flow, prefix->type, &header);
	} else if (header.flags & TERN_HDR_ACK_NOW) {
		if (conn->state != TERN_CONN_LEAVING) {
			tern_sequence_hand_up_held(flow);
			transport->upcalls->pinged(&flow->channel);
		}
		tern_ack_on_ping(flow, &header, prefix->len, arrival->rx);
	}
	return true;
}

/* False if it is malformed. */
static bool on_packet(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	switch (arrival->prefix.type) {
	case TERN_PKT_DATA:
	case TERN_PKT_PIECE:
		return on_data(transport, arrival);
	case TERN_PKT_REQUEST:
		return tern_handshake_on_request(transport, arrival);
	case TERN_PKT_RESPONSE:
		return tern_handshake_on_response(transport, arrival);
	case TERN_PKT_REFUSE:
		return tern_reset_on_refusal(transport, arrival);
	case TERN_PKT_RESET:
		return tern_reset_on_reset(transport, arrival);
	case TERN_PKT_CONFIRM:
		if (arrival->prefix.len < TERN_CONFIRM_SIZE)
			return false;
		addressee(transport, arrival, NULL);
		return true;
	default:
		return arrival->prefix.type >= TERN_PKT_ACK &&
		       arrival->prefix.type <= TERN_PKT_RETIRE_NO && on_control(transport, arrival);
	}
}

/* Every version's request has its sender's name in the same place. */
static void refuse_version(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_hello hello;
	bool named = tern_wire_get_hello(arrival->bytes, arrival->prefix.len, &hello);

	tern_reset_refuse(transport, arrival, named ? &hello.name : NULL, TERN_REFUSE_VERSION);
}

void tern_dispatch(struct tern_transport *transport, const struct tern_rx *rx)
{
	struct tern_arrival arrival = { .bytes = rx->data, .rx = rx };
	size_t left = rx->len;

	if (tern_unlikely(rx->flags & TERN_RX_PORT_CLOSED)) {
		tern_reset_on_port_closed(transport, rx);
		return;
	}
	do {
		if (!tern_wire_get_prefix(arrival.bytes, left, &arrival.prefix)) {
			tern_transport_drop(transport, TERN_DROP_MALFORMED);
			return;
		}
		if (tern_unlikely(arrival.prefix.version != TERN_WIRE_VERSION &&
				  arrival.prefix.type != TERN_PKT_REFUSE)) {
			tern_transport_drop(transport, TERN_DROP_VERSION);
			if (arrival.prefix.type == TERN_PKT_REQUEST)
				refuse_version(transport, &arrival);
		} else if (!on_packet(transport, &arrival)) {
			tern_transport_drop(transport, TERN_DROP_MALFORMED);
		}
		arrival.bytes += arrival.prefix.len;
		left -= arrival.prefix.len;
	} while (left);
}
