#include "transport/dispatch.h"

#include "transport/ack.h"
#include "transport/close.h"
#include "transport/fallback.h"
#include "transport/fragment.h"
#include "transport/handshake.h"
#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/loss.h"
#include "transport/mtu.h"
#include "transport/reset.h"
#include "transport/sequence.h"

/* What follows the prefix, by the packet's type. It points into the datagram. */
struct parsed {
	struct tern_header header;
	const uint8_t *body;
	size_t body_len;
	struct tern_fragment fragment;
	struct tern_control control;
	struct tern_range ranges[TERN_RANGES_MAX];
};

static bool is_control(uint8_t type)
{
	return type >= TERN_PKT_ACK;
}

/* The established connection that a packet's id names, or NULL. */
static struct tern_conn *established(struct tern_transport *transport, uint64_t id)
{
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);

	if (tern_likely(conn && tern_conn_connected(conn) &&
			id == tern_wire_pair_id(conn->local_id, conn->remote_id)))
		return conn;
	return NULL;
}

/* For any other id: the first packet for an offer connects it, and a stranger gets a reset. */
static struct tern_conn *accept_or_reset(struct tern_transport *transport,
					 const struct tern_arrival *arrival,
					 const struct tern_name *name)
{
	uint64_t id = arrival->prefix.id;
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);
	struct tern_offer *offer = conn ? tern_offer_find(conn, id) : NULL;

	if (offer)
		return tern_handshake_accept(transport, offer, arrival) ? conn : NULL;
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	tern_reset_send(transport, arrival, name);
	return NULL;
}

/* False if the packet is malformed. */
static inline bool parse(const struct tern_arrival *arrival, uint32_t overhead,
			 struct parsed *packet)
{
	if (arrival->prefix.len < overhead ||
	    !tern_wire_get_header(arrival->bytes, arrival->prefix.len, &packet->header))
		return false;
	packet->body = arrival->bytes + TERN_HEADER_SIZE;
	packet->body_len = arrival->prefix.len - overhead;
	if (arrival->prefix.type == TERN_PKT_DATA)
		return tern_wire_check_frames(packet->body, packet->body_len, packet->header.flags);
	if (arrival->prefix.type == TERN_PKT_FRAGMENT)
		return tern_wire_get_fragment(packet->body, packet->body_len, overhead,
					      &packet->fragment);
	return tern_wire_get_control(arrival->bytes, TERN_HEADER_SIZE + packet->body_len,
				     packet->header.ack, &packet->control, packet->ranges);
}

static struct tern_active_conn *drop(struct tern_transport *transport, enum tern_drop why)
{
	tern_transport_drop(transport, why);
	return NULL;
}

/*
 * Every packet with a header comes through here before any of it is believed. Returns NULL, having
 * counted the drop, unless it is a well-formed packet of a connection.
 */
static inline struct tern_active_conn *
admit(struct tern_transport *transport, const struct tern_arrival *arrival, struct parsed *packet)
{
	const struct tern_control *control =
		is_control(arrival->prefix.type) ? &packet->control : NULL;
	struct tern_conn *conn = established(transport, arrival->prefix.id);
	struct tern_active_conn *active;

	if (tern_unlikely(
		    !parse(arrival, conn ? tern_conn_overhead(conn) : TERN_HEADER_SIZE, packet)))
		return drop(transport, TERN_DROP_MALFORMED);
	if (tern_unlikely(!conn) &&
	    !(conn = accept_or_reset(transport, arrival, control ? &control->name : NULL)))
		return NULL;
	if (tern_unlikely(!tern_loss_ack_possible(conn, &packet->header, control)))
		return drop(transport, TERN_DROP_MALFORMED);
	active = tern_lifecycle_active(transport, conn);
	if (tern_unlikely(!active))
		return drop(transport, TERN_DROP_NO_ROOM);
	TERN_COUNT_TRAFFIC(active, rx_pkts, 1);
	TERN_COUNT_TRAFFIC(active, rx_bytes, arrival->prefix.len);
	tern_handshake_confirmed(conn);
	tern_liveness_on_packet(active);
	return active;
}

static void on_data(struct tern_active_conn *active, struct tern_path *path,
		    const struct tern_arrival *arrival, const struct parsed *packet)
{
	/* Our goodbye carried the last ack, so nothing more may be taken. */
	if (active->conn->state == TERN_CONN_CLOSING)
		return;
	if (arrival->prefix.type == TERN_PKT_DATA)
		tern_sequence_receive(active, path, &packet->header, packet->body, packet->body_len,
				      arrival->rx);
	else
		tern_fragment_receive(active, path, &packet->header, &packet->fragment,
				      arrival->rx);
}

static void on_control(struct tern_active_conn *active, struct tern_path *path,
		       const struct tern_arrival *arrival, const struct parsed *packet)
{
	if (packet->control.probed_size)
		tern_mtu_on_answer(active, path, packet->control.probed_size);
	if (arrival->prefix.type != TERN_PKT_ACK) {
		tern_close_receive(active, path, arrival->prefix.type, &packet->header);
	} else if (packet->header.flags & TERN_HDR_ACK_NOW) {
		if (active->conn->state != TERN_CONN_CLOSING) {
			tern_sequence_deliver_held(active);
			active->transport->upcalls->pinged(&active->channel);
		}
		tern_ack_on_ping(active, path, &packet->header, arrival->prefix.len, arrival->rx);
	}
}

static void on_packet_with_header(struct tern_transport *transport,
				  const struct tern_arrival *arrival)
{
	bool control = is_control(arrival->prefix.type);
	struct parsed packet;
	struct tern_active_conn *active = admit(transport, arrival, &packet);
	struct tern_path *path;

	if (tern_unlikely(!active))
		return;
	path = &active->path;
	tern_fallback_on_packet(path, packet.header.flags);
	tern_loss_on_ack(active, path, &packet.header, control ? &packet.control : NULL,
			 arrival->rx->waited_ns);
	if (tern_unlikely(transport->closing))
		tern_schedule_timer(active, transport->now_ns);
	if (control)
		on_control(active, path, arrival, &packet);
	else
		on_data(active, path, arrival, &packet);
}

/* False if it is malformed. */
static bool on_packet(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	if (tern_likely(arrival->prefix.type >= TERN_PKT_DATA &&
			arrival->prefix.type <= TERN_PKT_RETIRE_NO)) {
		on_packet_with_header(transport, arrival);
		return true;
	}
	switch (arrival->prefix.type) {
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
		if (!established(transport, arrival->prefix.id))
			accept_or_reset(transport, arrival, NULL);
		return true;
	default:
		return false;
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
