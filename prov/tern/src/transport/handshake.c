#include "transport/handshake.h"

#include "transport/farewell.h"
#include "transport/mtu.h"
#include "transport/reset.h"
#include "transport/send.h"
#include "transport/timer.h"

/* For endpoints whose peers never time out. */
#define OFFER_LIFE_UNTIMED_NS (3600 * TERN_SECOND)

/* What a connection is made from. */
struct terms {
	uint64_t local_id, remote_id;
	uint64_t incarnation, born_by_ns;
	uint16_t max_datagram;
	uint8_t features;
};

struct tern_offer {
	struct tern_list link;
	struct tern_offer *older;
	struct tern_conn *conn;
	uint64_t made_ns, expires_ns;
	struct terms terms;
	bool outdated; /* we have since connected to what seems a later process at its address */
};

/*
 * Our request and our offers share one id until it is used, so crossing handshakes agree on the
 * same pair of ids.
 */
static uint64_t spare_id(struct tern_transport *transport, struct tern_conn *conn)
{
	while (conn->spare_id <= TERN_SLOT_MASK)
		conn->spare_id = transport->config.random(transport->config.context)
					 << TERN_SLOT_BITS |
				 conn->channel.slot;
	return conn->spare_id;
}

/*
 * An offer may outlive a connection that took its id. Its requester may be using it, so we go on
 * asking under that id, which can then be paired with that requester's alone.
 */
static uint64_t request_id(const struct tern_conn *conn)
{
	return conn->offers ? conn->offers->terms.local_id : conn->spare_id;
}

static struct terms terms_of(struct tern_transport *transport, struct tern_conn *conn,
			     const struct tern_hello *hello)
{
	return (struct terms){
		.local_id = spare_id(transport, conn),
		.remote_id = hello->id,
		.incarnation = hello->incarnation,
		.born_by_ns = tern_reset_born_by_ns(transport, hello->age_ns),
		.max_datagram = hello->max_datagram,
		.features = hello->features & TERN_FEATURES,
	};
}

static void drop_offer(struct tern_transport *transport, struct tern_offer **place)
{
	struct tern_offer *offer = *place;

	*place = offer->older;
	tern_list_remove(&offer->link);
	transport->offer_count--;
	free(offer);
}

/*
 * The sender of remote_id was alive at that time, so whoever asked before is it, or is gone. A
 * later request may be its successor's, and keeps its offer.
 */
static void drop_offers_outlived(struct tern_transport *transport, struct tern_conn *conn,
				 uint64_t remote_id, uint64_t alive_ns)
{
	for (struct tern_offer **place = &conn->offers; *place;) {
		if ((*place)->terms.remote_id == remote_id || (*place)->made_ns < alive_ns)
			drop_offer(transport, place);
		else
			place = &(*place)->older;
	}
}

/* The place of the peer's offer to this id; it holds NULL if there is none. */
static struct tern_offer **place_for(struct tern_conn *conn, uint64_t remote_id)
{
	struct tern_offer **place = &conn->offers;

	while (*place && (*place)->terms.remote_id != remote_id)
		place = &(*place)->older;
	return place;
}

uint64_t tern_handshake_expire(struct tern_transport *transport, uint64_t until_ns)
{
	while (!tern_list_empty(&transport->offers)) {
		struct tern_offer *offer =
			tern_list_first(&transport->offers, struct tern_offer, link);
		struct tern_conn *conn = offer->conn;

		if (offer->expires_ns > until_ns)
			return offer->expires_ns;
		drop_offer(transport, place_for(conn, offer->terms.remote_id));
		tern_transport_reap(transport, conn);
	}
	return TERN_NEVER;
}

static struct tern_offer *add_offer(struct tern_transport *transport, struct tern_conn *conn,
				    const struct tern_hello *hello)
{
	struct tern_offer *offer, **place = &conn->offers;

	if (transport->offer_count >= TERN_OFFERS_MAX || !(offer = malloc(sizeof(*offer))))
		return NULL;
	*offer = (struct tern_offer){
		.older = conn->offers,
		.conn = conn,
		.made_ns = transport->now_ns,
		.terms = terms_of(transport, conn, hello),
	};
	tern_list_init(&offer->link);
	conn->offers = offer;
	transport->offer_count++;
	for (int i = 0; i < TERN_PEER_OFFERS_MAX && *place; i++)
		place = &(*place)->older;
	if (*place)
		drop_offer(transport, place);
	return offer;
}

/* The requester may think itself connected, so an offer outlasts any partition that it would. */
static void renew_offer(struct tern_transport *transport, struct tern_offer *offer)
{
	uint64_t timeout_ns = transport->config.peer_timeout_ns;

	offer->expires_ns = transport->now_ns + (timeout_ns ? timeout_ns + 2 * TERN_PROBE_MAX_NS
							    : OFFER_LIFE_UNTIMED_NS);
	tern_list_remove(&offer->link);
	tern_list_append(&transport->offers, &offer->link);
	transport->housekeeping_due_ns =
		tern_min(transport->housekeeping_due_ns, offer->expires_ns);
}

struct tern_offer *tern_handshake_find_offer(const struct tern_conn *conn, uint64_t pair_id)
{
	struct tern_offer *offer = conn->offers;

	while (offer && tern_wire_pair_id(offer->terms.local_id, offer->terms.remote_id) != pair_id)
		offer = offer->older;
	return offer;
}

/* request is NULL for a request, and otherwise the one that is being answered. */
static bool send_hello(struct tern_transport *transport, struct tern_conn *conn, uint64_t id,
		       const struct tern_hello *request)
{
	struct tern_link *link = transport->config.link;
	struct tern_hello hello = {
		.id = id,
		.incarnation = transport->incarnation,
		.age_ns = transport->now_ns - transport->born_ns,
		.features = TERN_FEATURES | (transport->auth.keyed ? TERN_FEATURE_KEYED : 0),
		.max_datagram = link->max_datagram,
		.name = { link->name.bytes, link->name_len },
	};
	struct tern_auth_context context = { id, transport->incarnation, request ? request->id : 0,
					     request ? request->incarnation : 0 };
	uint8_t packet[TERN_HELLO_SIZE];

	tern_wire_put_prefix(packet, request ? TERN_PKT_RESPONSE : TERN_PKT_REQUEST, sizeof(packet),
			     request ? request->id : id);
	tern_wire_put_hello(packet, &hello);
	tern_auth_sign(&transport->auth, &context, packet, TERN_HELLO_SIGNED_SIZE);
	return tern_send_datagram(transport, &conn->dest, packet, sizeof(packet));
}

/*
 * With a key, the signed name must be the address that we deal with. Otherwise a stranger could
 * pass off as its own the proof of someone who has the key, even ours.
 */
static bool authentic(struct tern_transport *transport, const struct tern_arrival *arrival,
		      const struct tern_hello *hello, const struct tern_addr *sender)
{
	struct tern_link *link = transport->config.link;
	bool response = arrival->prefix.type == TERN_PKT_RESPONSE;
	struct tern_auth_context context = { hello->id, hello->incarnation,
					     response ? arrival->prefix.id : 0,
					     response ? transport->incarnation : 0 };
	struct tern_addr named;

	if (!transport->auth.keyed)
		return !(hello->features & TERN_FEATURE_KEYED);
	return tern_auth_check(&transport->auth, &context, arrival->bytes,
			       TERN_HELLO_SIGNED_SIZE) &&
	       link->ops->import(link, hello->name.bytes, hello->name.len, &named) &&
	       !memcmp(&named, sender, sizeof(named));
}

/* The peer is known to have been alive at alive_ns or later. */
static void establish(struct tern_flow *flow, const struct terms *terms, uint64_t alive_ns)
{
	struct tern_transport *transport = flow->transport;
	struct tern_conn *conn = flow->conn;

	conn->state = TERN_CONN_CONNECTED;
	conn->local_id = terms->local_id;
	conn->remote_id = terms->remote_id;
	conn->incarnation = terms->incarnation;
	conn->features = terms->features;
	conn->spare_id = 0;
	conn->unconfirmed = false;
	conn->tx_seq = conn->rx_seq = TERN_FIRST_SEQ;
	conn->tx_order = conn->rx_order = TERN_FIRST_ORDER;
	conn->retire_attempt = conn->retire_refused = 0;
	tern_mtu_start(conn, tern_min(terms->max_datagram, transport->config.link->max_datagram));
	drop_offers_outlived(transport, conn, terms->remote_id, alive_ns);
	for (struct tern_offer *offer = conn->offers; offer; offer = offer->older)
		offer->outdated = offer->terms.incarnation != terms->incarnation &&
				  offer->terms.born_by_ns <= terms->born_by_ns;

	transport->stats.connects++;
	flow->owed = 0;
	flow->port_closed = false;
	tern_timer_expect_answer(flow);
	tern_flow_ready(flow);
	tern_farewell_plan_sweep(transport);
}

void tern_handshake_connect(struct tern_flow *flow)
{
	flow->conn->state = TERN_CONN_CONNECTING;
	flow->port_closed = false;
	tern_transport_clock(flow->transport);
	tern_timer_ask(flow);
}

bool tern_handshake_send_request(struct tern_flow *flow)
{
	spare_id(flow->transport, flow->conn);
	return send_hello(flow->transport, flow->conn, request_id(flow->conn), NULL);
}

bool tern_handshake_send_confirm(struct tern_flow *flow)
{
	struct tern_transport *transport = flow->transport;
	struct tern_conn *conn = flow->conn;
	struct tern_auth_context context = { conn->local_id, transport->incarnation,
					     conn->remote_id, conn->incarnation };
	uint8_t packet[TERN_CONFIRM_SIZE];

	tern_wire_put_prefix(packet, TERN_PKT_CONFIRM, sizeof(packet), tern_conn_tx_id(conn));
	tern_auth_sign(&transport->auth, &context, packet, TERN_PREFIX_SIZE);
	return tern_send_datagram(transport, &conn->dest, packet, sizeof(packet));
}

static void answer(struct tern_transport *transport, struct tern_conn *conn,
		   const struct tern_hello *hello)
{
	struct tern_offer *offer;

	if (tern_conn_connected(conn) && conn->remote_id == hello->id) {
		send_hello(transport, conn, conn->local_id, hello);
		return;
	}
	if (transport->closing && conn->state != TERN_CONN_CONNECTING)
		return;
	offer = *place_for(conn, hello->id);
	if (!offer && !(offer = add_offer(transport, conn, hello))) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return;
	}
	renew_offer(transport, offer);
	send_hello(transport, conn, offer->terms.local_id, hello);
}

bool tern_handshake_on_request(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_hello hello;
	struct tern_addr sender;
	struct tern_conn *conn;

	if (!tern_wire_get_hello(arrival->bytes, arrival->prefix.len, &hello) ||
	    hello.id != arrival->prefix.id ||
	    !tern_dispatch_sender(transport, arrival, &hello.name, &sender))
		return false;
	if (!authentic(transport, arrival, &hello, &sender)) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_reset_refuse(transport, arrival, &hello.name, TERN_REFUSE_KEY);
	} else if ((conn = tern_transport_conn(transport, &sender))) {
		answer(transport, conn, &hello);
		tern_transport_reap(transport, conn);
	} else {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
	}
	return true;
}

struct tern_conn *tern_handshake_connecting(struct tern_transport *transport, uint64_t id)
{
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);

	return conn && conn->state == TERN_CONN_CONNECTING && id > TERN_SLOT_MASK &&
			       (id == conn->spare_id || id == request_id(conn))
		       ? conn
		       : NULL;
}

bool tern_handshake_on_response(struct tern_transport *transport,
				const struct tern_arrival *arrival)
{
	struct tern_conn *conn = tern_handshake_connecting(transport, arrival->prefix.id);
	struct tern_hello hello;
	struct terms terms;

	if (!tern_wire_get_hello(arrival->bytes, arrival->prefix.len, &hello))
		return false;
	if (!conn) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	} else if (!authentic(transport, arrival, &hello, &conn->dest.addr)) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_flow_lose(tern_conn_flow(conn), TERN_CAUSE_WRONG_KEY, 0, TERN_MOVE_NONE);
	} else if (arrival->prefix.id != conn->spare_id &&
		   hello.id != conn->offers->terms.remote_id) {
		drop_offer(transport, &conn->offers);
		tern_flow_owe(tern_conn_flow(conn), TERN_OWE_PROBE);
	} else {
		terms = terms_of(transport, conn, &hello);
		terms.local_id = arrival->prefix.id;
		tern_rtt_note_handshake(&conn->rtt,
					transport->now_ns - tern_conn_flow(conn)->silent_since_ns);
		establish(tern_conn_flow(conn), &terms, tern_conn_flow(conn)->silent_since_ns);
		conn->unconfirmed = transport->auth.keyed;
		if (conn->unconfirmed)
			tern_flow_owe(tern_conn_flow(conn), TERN_OWE_CONFIRM);
	}
	return true;
}

bool tern_handshake_accept(struct tern_transport *transport, struct tern_offer *offer,
			   const struct tern_arrival *arrival)
{
	struct tern_conn *conn = offer->conn;
	struct terms terms = offer->terms;
	struct tern_auth_context context = { terms.remote_id, terms.incarnation, terms.local_id,
					     transport->incarnation };
	struct tern_flow *flow;

	if (transport->auth.keyed &&
	    (arrival->prefix.type != TERN_PKT_CONFIRM ||
	     !tern_auth_check(&transport->auth, &context, arrival->bytes, TERN_PREFIX_SIZE))) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		return false;
	}
	flow = tern_transport_flow(transport, conn);
	if (!flow) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return false;
	}
	/*
	 * Taken for a restart, a dead process's late packet would have us repeat what its successor
	 * has seen. Ages are inexact, so ask: if the connection is the stale one, a reset ends it.
	 */
	if (tern_conn_connected(conn) && offer->outdated) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
		tern_flow_owe(flow, TERN_OWE_PROBE);
		return false;
	}
	if (tern_conn_connected(conn))
		tern_reset_replaced(flow, terms.incarnation, terms.born_by_ns);
	establish(flow, &terms, offer->made_ns);
	return true;
}
