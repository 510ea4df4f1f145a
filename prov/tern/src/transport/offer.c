#include "transport/offer.h"

#include <sodium.h>

#include "transport/schedule.h"

/* For endpoints whose peers never time out. */
#define OFFER_LIFE_UNTIMED_NS (3600 * TERN_SECOND)

const struct tern_ephemeral *tern_offer_ephemeral(const struct tern_conn *conn, uint64_t id)
{
	const struct tern_active_conn *active = tern_conn_active(conn);

	if (id && active && active->offer.id == id)
		return &active->offer.ephemeral;
	for (const struct tern_offer *offer = conn->offers; offer; offer = offer->older)
		if (offer->params.local_id == id)
			return &offer->ephemeral;
	return NULL;
}

/* Returns the spare id, and copies its key pair. An id never outlives its pair, or gets another. */
static uint64_t spare_id(struct tern_transport *transport, struct tern_conn *conn,
			 struct tern_ephemeral *ephemeral)
{
	const struct tern_transport_config *config = &transport->config;
	const struct tern_ephemeral *kept = tern_offer_ephemeral(conn, conn->spare_id);

	if (kept) {
		*ephemeral = *kept;
	} else if (transport->ciphers) {
		conn->spare_id = 0;
		tern_session_draw(ephemeral, config->random, config->context);
	}
	while (conn->spare_id <= TERN_SLOT_MASK)
		conn->spare_id =
			config->random(config->context) << TERN_SLOT_BITS | conn->channel.slot;
	return conn->spare_id;
}

void tern_offer_prepare_request(struct tern_active_conn *active)
{
	if (!active->offer.id)
		active->offer.id =
			spare_id(active->transport, active->conn, &active->offer.ephemeral);
}

void tern_offer_discard_spare_id(struct tern_conn *conn)
{
	struct tern_active_conn *active = tern_conn_active(conn);

	conn->spare_id = 0;
	if (active)
		sodium_memzero(&active->offer, sizeof(active->offer));
}

static void drop_offer(struct tern_transport *transport, struct tern_offer **place)
{
	struct tern_offer *offer = *place;

	/* Or a replay could make this offer again, and its old proofs would fit. */
	if (transport->ciphers && offer->params.local_id == offer->conn->spare_id)
		tern_offer_discard_spare_id(offer->conn);
	*place = offer->older;
	tern_list_remove(&offer->link);
	transport->offer_count--;
	sodium_memzero(&offer->ephemeral, sizeof(offer->ephemeral));
	free(offer);
}

/* Whether one process sent both hellos, in this order. */
static bool precedes(const struct tern_transport *transport, const struct tern_conn_params *first,
		     const struct tern_conn_params *second)
{
	return transport->ciphers && first->incarnation == second->incarnation &&
	       first->age_ns < second->age_ns;
}

bool tern_offer_superseded(const struct tern_transport *transport, const struct tern_conn *conn,
			   const struct tern_conn_params *params)
{
	const struct tern_offer *offer = conn->offers;

	while (offer && !precedes(transport, params, &offer->params))
		offer = offer->older;
	return offer;
}

/*
 * The peer had the address at alive_ns, so any earlier request came from it or from a dead
 * predecessor. A later request may be a successor's, and keeps its offer.
 */
static void drop_offers_outlived(struct tern_transport *transport, struct tern_conn *conn,
				 const struct tern_conn_params *params, uint64_t alive_ns)
{
	for (struct tern_offer **place = &conn->offers; *place;) {
		if ((*place)->params.remote_id == params->remote_id ||
		    (*place)->made_ns < alive_ns || precedes(transport, &(*place)->params, params))
			drop_offer(transport, place);
		else
			place = &(*place)->older;
	}
}

struct tern_offer *tern_offer_made_to(const struct tern_conn *conn, uint64_t remote_id)
{
	struct tern_offer *offer = conn->offers;

	while (offer && offer->params.remote_id != remote_id)
		offer = offer->older;
	return offer;
}

void tern_offer_drop(struct tern_transport *transport, struct tern_offer *offer)
{
	struct tern_offer **place = &offer->conn->offers;

	while (*place != offer)
		place = &(*place)->older;
	drop_offer(transport, place);
}

/* Drops the oldest offer whose process has made a later request, or else the oldest of all. */
static void make_room(struct tern_transport *transport, struct tern_conn *conn,
		      const struct tern_conn_params *params)
{
	struct tern_offer *oldest = NULL, *superseded = NULL;
	int count = 0;

	for (struct tern_offer *offer = conn->offers; offer; offer = offer->older, count++) {
		oldest = offer;
		if (precedes(transport, &offer->params, params) ||
		    tern_offer_superseded(transport, conn, &offer->params))
			superseded = offer;
	}
	if (count == TERN_PEER_OFFERS_MAX)
		tern_offer_drop(transport, superseded ? superseded : oldest);
}

struct tern_offer *tern_offer_add(struct tern_transport *transport, struct tern_conn *conn,
				  const struct tern_conn_params *params)
{
	struct tern_offer *offer;

	if (transport->offer_count >= TERN_OFFERS_MAX || !(offer = malloc(sizeof(*offer))))
		return NULL;
	make_room(transport, conn, params);
	*offer = (struct tern_offer){
		.older = conn->offers,
		.conn = conn,
		.made_ns = transport->now_ns,
		.params = *params,
	};
	offer->params.local_id = spare_id(transport, conn, &offer->ephemeral);
	tern_list_init(&offer->link);
	conn->offers = offer;
	transport->offer_count++;
	return offer;
}

/* The requester may think itself connected, so an offer outlasts any partition that it would. */
void tern_offer_renew(struct tern_transport *transport, struct tern_offer *offer)
{
	uint64_t timeout_ns = transport->config.peer_timeout_ns;
	uint64_t life_ns = timeout_ns ? timeout_ns + 2 * TERN_PROBE_MAX_NS : OFFER_LIFE_UNTIMED_NS;

	/* Its X25519 secret may open traffic by now, so replays must not keep it. */
	if (transport->ciphers && (offer->params.local_id != offer->conn->spare_id ||
				   transport->now_ns - offer->made_ns >= life_ns))
		return;
	offer->expires_ns = transport->now_ns + life_ns;
	tern_list_remove(&offer->link);
	tern_list_append(&transport->offers, &offer->link);
	tern_schedule_housekeeping(transport, offer->expires_ns);
}

struct tern_offer *tern_offer_find(const struct tern_conn *conn, uint64_t pair_id)
{
	struct tern_offer *offer = conn->offers;

	while (offer &&
	       tern_wire_pair_id(offer->params.local_id, offer->params.remote_id) != pair_id)
		offer = offer->older;
	return offer;
}

bool tern_offer_id_is_known(const struct tern_transport *transport, uint64_t pair_id)
{
	const struct tern_conn *conn = tern_conn_at(&transport->conns, pair_id & TERN_SLOT_MASK);

	return conn && (tern_conn_has_rx_id(conn, pair_id) || tern_offer_find(conn, pair_id));
}

struct tern_conn *tern_offer_connecting(struct tern_transport *transport, uint64_t id)
{
	struct tern_conn *conn = tern_conn_at(&transport->conns, id & TERN_SLOT_MASK);

	return conn && conn->state == TERN_CONN_CONNECTING && id > TERN_SLOT_MASK &&
			       (id == conn->spare_id || id == tern_offer_request_id(conn))
		       ? conn
		       : NULL;
}

void tern_offer_on_established(struct tern_transport *transport, struct tern_conn *conn,
			       const struct tern_conn_params *params, uint64_t alive_ns)
{
	tern_offer_discard_spare_id(conn);
	drop_offers_outlived(transport, conn, params, alive_ns);
	for (struct tern_offer *offer = conn->offers; offer; offer = offer->older)
		offer->outdated = offer->params.incarnation != params->incarnation &&
				  offer->params.born_by_ns <= params->born_by_ns;
}
