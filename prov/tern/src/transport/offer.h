/*
 * Offers, and the ids that they and our requests use. An offer is a half-open connection: a request
 * that we have answered. It disturbs nothing until a packet comes back with its id.
 *
 * An offer may be to a process that has died since. Dropping every offer once we connect would fail
 * the first sends of a live successor. Pinging before any offer replaces a connection would delay
 * every restarted peer that speaks first. So only offers known to be stale are dropped, and only
 * those that seem outdated wait for a ping.
 *
 * An endpoint that encrypts also expects any request to be a replay. It orders one process's
 * requests by their signed ages, never makes the same offer twice, and keeps none for ever.
 */
#pragma once
#include "transport/state.h"

/* Past this many offers, requests are ignored and their senders retry. */
#define TERN_OFFERS_MAX 8192
/* For one address; past it, one is dropped. */
#define TERN_PEER_OFFERS_MAX 16

/* What a handshake agrees on. */
struct tern_conn_params {
	uint64_t local_id, remote_id;
	uint64_t incarnation, born_by_ns; /* the peer's, and a time by which it surely existed */
	uint64_t age_ns;		  /* the peer's, as its hello told */
	uint16_t max_datagram;
	uint8_t features;
	uint8_t cipher;		     /* enum tern_cipher_id */
	struct tern_key_share share; /* the peer's, if there is a cipher */
	uint8_t context_index;
	uint8_t alias;	      /* by which the peer called us */
	bool behind_firewall; /* it may well be; see keepalive.h */
	bool from_elsewhere;  /* so nothing has yet come from the address that it claims */
};

struct tern_offer {
	struct tern_list link;
	struct tern_offer *older;
	struct tern_conn *conn;
	uint64_t made_ns, expires_ns;
	struct tern_conn_params params;
	struct tern_ephemeral ephemeral; /* that of params.local_id, if we encrypt */
	bool outdated; /* we have since connected to what seems a later process at its address */
};

/*
 * The spare id is ours for the next connection. Our request and our offers share it, and its key
 * pair, until it is used, so crossing handshakes agree on the same ids and keys. This call makes
 * sure that a connection which is about to send a request has one.
 */
void tern_offer_prepare_request(struct tern_active_conn *active);
void tern_offer_discard_spare_id(struct tern_conn *conn);

/* The key pair of one of our ids. NULL once neither a request nor an offer has that id. */
const struct tern_ephemeral *tern_offer_ephemeral(const struct tern_conn *conn, uint64_t id);

/*
 * An offer may outlive a connection that took its id, and its requester may be using it. So we
 * request under that id, which can then be paired only with that requester's.
 */
static inline uint64_t tern_offer_request_id(const struct tern_conn *conn)
{
	return conn->offers ? conn->offers->params.local_id : conn->spare_id;
}

/* The connection that we are requesting under this id, or NULL. */
struct tern_conn *tern_offer_connecting(struct tern_transport *transport, uint64_t id);

/* By the id on a packet, and by the requester's id. NULL if there is none. */
struct tern_offer *tern_offer_find(const struct tern_conn *conn, uint64_t pair_id);
struct tern_offer *tern_offer_made_to(const struct tern_conn *conn, uint64_t remote_id);

/* Whether a connection or an offer has this id on its packets. */
bool tern_offer_id_is_known(const struct tern_transport *transport, uint64_t pair_id);

/* Whether a request deserves no offer, as we have one for a later request of the same process. */
bool tern_offer_superseded(const struct tern_transport *transport, const struct tern_conn *conn,
			   const struct tern_conn_params *params);

/* Sets params.local_id itself. NULL without memory, or at the limit. The caller renews it. */
struct tern_offer *tern_offer_add(struct tern_transport *transport, struct tern_conn *conn,
				  const struct tern_conn_params *params);
void tern_offer_renew(struct tern_transport *transport, struct tern_offer *offer);
void tern_offer_drop(struct tern_transport *transport, struct tern_offer *offer);

/* A connection has been made, to a peer known to have been alive at alive_ns or later. */
void tern_offer_on_established(struct tern_transport *transport, struct tern_conn *conn,
			       const struct tern_conn_params *params, uint64_t alive_ns);
