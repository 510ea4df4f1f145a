#include "transport/dispatch.h"

#include "transport/ack.h"
#include "transport/close.h"
#include "transport/failover.h"
#include "transport/fallback.h"
#include "transport/fragment.h"
#include "transport/handshake.h"
#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/loss.h"
#include "transport/mtu.h"
#include "transport/multipath.h"
#include "transport/query.h"
#include "transport/reset.h"
#include "transport/seal.h"
#include "transport/sequence.h"
#include "transport/validation.h"

/* What follows the prefix, by the packet's type. It points into the packet in the clear. */
struct parsed {
	struct tern_header header;
	const uint8_t *body;
	size_t body_len;
	struct tern_fragment fragment;
	struct tern_control control;
	struct tern_challenge challenge;
	struct tern_range ranges[TERN_RANGES_MAX];
};

static bool is_control(uint8_t type)
{
	return type >= TERN_PKT_ACK;
}

static bool has_challenge(uint8_t type)
{
	return type >= TERN_PKT_CHALLENGE;
}

/* The established connection that a packet's id names, or NULL. */
static struct tern_conn *established(struct tern_transport *transport, uint64_t id)
{
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);

	return tern_likely(conn && tern_conn_has_rx_id(conn, id)) ? conn : NULL;
}

/* For any other id: the first packet for an offer connects it, and a stranger gets a reset. */
static struct tern_conn *accept_or_reset(struct tern_transport *transport,
					 const struct tern_arrival *arrival,
					 const struct tern_name *name, uint8_t port)
{
	uint64_t id = arrival->prefix.id;
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);
	struct tern_offer *offer = conn ? tern_offer_find(conn, id) : NULL;

	if (offer)
		return tern_handshake_accept(transport, offer, arrival) ? conn : NULL;
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	tern_reset_send(transport, arrival, name, port);
	return NULL;
}

/* bytes is the packet in the clear. False if it is malformed. */
static inline bool parse(const struct tern_arrival *arrival, const uint8_t *bytes,
			 uint32_t overhead, struct parsed *packet)
{
	size_t len, used;

	if (arrival->prefix.len < overhead ||
	    !tern_wire_get_header(bytes, arrival->prefix.len, &packet->header))
		return false;
	packet->body = bytes + TERN_HEADER_SIZE;
	packet->body_len = arrival->prefix.len - overhead;
	if (arrival->prefix.type == TERN_PKT_DATA)
		return tern_wire_check_frames(packet->body, packet->body_len, packet->header.flags);
	if (arrival->prefix.type == TERN_PKT_FRAGMENT)
		return tern_wire_get_fragment(packet->body, packet->body_len, overhead,
					      &packet->fragment);
	len = TERN_HEADER_SIZE + packet->body_len;
	if (!tern_wire_get_control(bytes, len, packet->header.ack, &packet->control,
				   packet->ranges))
		return false;
	used = tern_wire_control_size(&packet->control);
	return !has_challenge(arrival->prefix.type) ||
	       tern_wire_get_challenge(bytes + used, len - used, &packet->challenge);
}

static struct tern_active_conn *drop(struct tern_transport *transport, enum tern_drop why)
{
	tern_transport_drop(transport, why);
	return NULL;
}

/* For an id with no connection. If it has an offer, the packet has overtaken its CONFIRM. */
static void refuse_sealed(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	if (!tern_offer_id_is_known(transport, arrival->prefix.id))
		tern_reset_send(transport, arrival, NULL, 0);
}

/* Returns the packet in the clear, or NULL having counted the drop. Only then is the peer active.
 */
static const uint8_t *unseal(struct tern_transport *transport, struct tern_conn *conn,
			     const struct tern_arrival *arrival)
{
	size_t len = arrival->prefix.len;
	enum tern_opened opened = TERN_OPENED_FORGERY;
	struct tern_active_conn *active;

	if (tern_unlikely(!conn)) {
		refuse_sealed(transport, arrival);
		return NULL;
	}
	if (tern_likely(arrival->sealed && conn->encrypted && len >= tern_conn_overhead(conn)))
		opened = tern_seal_open(transport, conn, arrival->bytes, transport->rx_plain, len);
	if (tern_likely(opened == TERN_OPENED)) {
		active = tern_lifecycle_active(transport, conn);
		if (tern_likely(active && tern_seal_accept(active, arrival->bytes, len)))
			return transport->rx_plain;
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return NULL;
	}
	tern_transport_drop(transport,
			    opened == TERN_OPENED_REPLAY ? TERN_DROP_DUPLICATE : TERN_DROP_AUTH);
	if (conn->encrypted &&
	    tern_conn_session(&transport->conns, conn)->forgeries >= TERN_FORGERIES_MAX &&
	    (active = tern_lifecycle_active(transport, conn)))
		tern_lifecycle_lose(active, TERN_CAUSE_FORGERIES, 0, TERN_MOVE_UNSENT);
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
	const uint8_t *bytes = arrival->bytes;
	struct tern_active_conn *active;

	if ((arrival->sealed || (conn && conn->encrypted)) &&
	    !(bytes = unseal(transport, conn, arrival)))
		return NULL;
	if (tern_unlikely(!parse(arrival, bytes, conn ? tern_conn_overhead(conn) : TERN_HEADER_SIZE,
				 packet)))
		return drop(transport, TERN_DROP_MALFORMED);
	if (tern_unlikely(!conn) &&
	    !(conn = accept_or_reset(
		      transport, arrival, control ? &control->name : NULL,
		      TERN_LABEL_PORT(packet->header.flags >> TERN_HDR_LABEL_SHIFT))))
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
	tern_query_on_packet(active);
	return active;
}

/*
 * Most packets that GRO has joined repeat the header of the one before, and so have passed its
 * checks. Takes those, and moves the arrival on to the last of them. The datagram's last packet
 * is never one, so it is the one that is echoed and acked.
 */
static void take_followers(struct tern_active_conn *active, struct tern_arrival *arrival,
			   const struct tern_header *header)
{
	const struct tern_rx *rx = arrival->rx;
	uint32_t len = arrival->prefix.len, count;
	uint32_t left = rx->data + rx->len - arrival->bytes - len;

	/* ECN marks are counted by the packet, and a trailer is each packet's own. */
	if (left <= len || (rx->flags & TERN_RX_CONGESTED) || active->conn->trailer_size)
		return;
	count = tern_sequence_receive_followers(active, header, arrival->bytes, len,
						(left - 1) / len);
	TERN_COUNT_TRAFFIC(active, rx_pkts, count);
	TERN_COUNT_TRAFFIC(active, rx_bytes, (uint64_t)count * len);
	arrival->bytes += (size_t)count * len;
}

static void on_data(struct tern_active_conn *active, struct tern_path *path,
		    struct tern_arrival *arrival, const struct parsed *packet)
{
	/* Our goodbye carried the last ack, so nothing more may be taken. */
	if (active->conn->state == TERN_CONN_CLOSING)
		return;
	if (arrival->prefix.type == TERN_PKT_DATA) {
		tern_sequence_receive(active, path, &packet->header, packet->body, packet->body_len,
				      arrival->rx);
		take_followers(active, arrival, &packet->header);
	} else {
		tern_fragment_receive(active, path, &packet->header, &packet->fragment,
				      arrival->rx);
	}
}

static void on_control(struct tern_active_conn *active, struct tern_path *path,
		       const struct tern_arrival *arrival, const struct parsed *packet)
{
	if (packet->control.probed_size)
		tern_mtu_on_answer(active, path, packet->control.probed_size);
	if (has_challenge(arrival->prefix.type)) {
		if (arrival->prefix.type == TERN_PKT_CHALLENGE && active->multipath.set) {
			tern_ack_on_challenge(active, path, &packet->header, arrival->rx);
			tern_validation_answer(active, path, &packet->challenge);
		}
	} else if (arrival->prefix.type != TERN_PKT_ACK) {
		tern_close_receive(active, path, arrival->prefix.type, &packet->header);
	} else if (packet->header.flags & TERN_HDR_ACK_NOW) {
		if (active->conn->state != TERN_CONN_CLOSING) {
			tern_sequence_deliver_held(active);
			active->transport->upcalls->pinged(&active->channel);
		} else {
			/* It has missed our goodbye, and would resend in vain until the next. */
			tern_schedule_control(active, TERN_PENDING_PROBE);
		}
		tern_ack_on_ping(active, path, &packet->header, arrival->prefix.len, arrival->rx);
	}
}

static bool from_elsewhere(const struct tern_path *path, const struct tern_rx *rx)
{
	return rx->flags & TERN_RX_FROM &&
	       memcmp(&rx->from, &path->info->dest.addr, sizeof(rx->from)) != 0;
}

/* NULL, having counted the drop, if the packet's path cannot be made. */
static struct tern_path *find_path(struct tern_active_conn *active,
				   const struct tern_arrival *arrival, const struct parsed *packet)
{
	const struct tern_link *link = active->path.link;
	uint8_t type = arrival->prefix.type, label = packet->header.flags >> TERN_HDR_LABEL_SHIFT;
	uint8_t rail = link->rail_count ? arrival->rx->local : 0, far_rail = TERN_LABEL_RAIL(label);
	struct tern_path *path = NULL;

	if (!(active->conn->features & TERN_FEATURE_PATHS))
		return &active->path;
	if (has_challenge(type))
		tern_validation_learn(active, type, &packet->challenge);
	else if (link->rail_count || far_rail)
		tern_validation_ask_for_rails(active);
	if (!far_rail ||
	    (active->multipath.set && active->multipath.set->far[far_rail].max_datagram))
		path = tern_multipath_get(active, TERN_LABEL(rail, TERN_LABEL_PORT(label)),
					  far_rail);
	if (!path)
		tern_transport_drop(active->transport, TERN_DROP_NO_ROOM);
	else if (!path->index && !has_challenge(type) && from_elsewhere(path, arrival->rx))
		tern_validation_on_new_address(active, &arrival->rx->from);
	return path;
}

static void on_packet_with_header(struct tern_transport *transport, struct tern_arrival *arrival)
{
	bool control = is_control(arrival->prefix.type);
	struct parsed packet;
	struct tern_active_conn *active = admit(transport, arrival, &packet);
	struct tern_path *path;
	uint64_t echo_stamp;

	if (tern_unlikely(!active))
		return;
	path = &active->path;
	if (tern_unlikely(packet.header.flags >> TERN_HDR_LABEL_SHIFT || path->link->rail_count ||
			  has_challenge(arrival->prefix.type) ||
			  from_elsewhere(path, arrival->rx)) &&
	    !(path = find_path(active, arrival, &packet)))
		return;
	echo_stamp = path->loss.echo_stamp;
	tern_fallback_on_packet(path, packet.header.flags);
	tern_loss_on_ack(active, path, &packet.header, control ? &packet.control : NULL,
			 arrival->rx->waited_ns);
	if (tern_unlikely(active->multipath.set))
		tern_failover_on_packet(active, path, arrival->prefix.type,
					path->loss.echo_stamp != echo_stamp);
	if (tern_unlikely(transport->closing))
		tern_schedule_timer(active, transport->now_ns);
	if (control)
		on_control(active, path, arrival, &packet);
	else
		on_data(active, path, arrival, &packet);
}

/* False if it is malformed. */
static bool on_packet(struct tern_transport *transport, struct tern_arrival *arrival)
{
	uint8_t type = arrival->prefix.type & ~TERN_PKT_SEALED;

	if (tern_likely(type >= TERN_PKT_DATA && type <= TERN_PKT_ANSWER)) {
		arrival->sealed = arrival->prefix.type != type;
		arrival->prefix.type = type;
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
	case TERN_PKT_QUERY:
		return tern_query_on_query(transport, arrival);
	case TERN_PKT_GONE:
		return tern_query_on_gone(transport, arrival);
	case TERN_PKT_CONFIRM:
		if (arrival->prefix.len < TERN_CONFIRM_SIZE)
			return false;
		if (!established(transport, arrival->prefix.id))
			accept_or_reset(transport, arrival, NULL, 0);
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

	tern_reset_refuse(transport, arrival, named ? &hello.name : NULL, TERN_CAUSE_WRONG_VERSION);
}

void tern_dispatch(struct tern_transport *transport, const struct tern_rx *rx)
{
	struct tern_arrival arrival = { .bytes = rx->data, .rx = rx };
	const uint8_t *end = rx->data + rx->len;

	if (tern_unlikely(rx->flags & TERN_RX_PORT_CLOSED)) {
		tern_reset_on_port_closed(transport, rx);
		return;
	}
	do {
		if (!tern_wire_get_prefix(arrival.bytes, end - arrival.bytes, &arrival.prefix)) {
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
	} while (arrival.bytes < end);
}
