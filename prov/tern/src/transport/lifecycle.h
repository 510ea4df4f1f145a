/* Makes and frees connections and their active state, and makes every change of conn->state. */
#pragma once
#include "transport/offer.h"

/* Finds or adds a connection; NULL without memory. Hold it, activate it, or free it if unused. */
struct tern_conn *tern_lifecycle_conn(struct tern_transport *transport,
				      const struct tern_addr *addr);

/* Frees it unless it is connected or active, or has an offer or a reference. */
void tern_lifecycle_free_if_unused(struct tern_transport *transport, struct tern_conn *conn);

/* For a connection that is not active. NULL without memory. */
struct tern_active_conn *tern_lifecycle_activate(struct tern_transport *transport,
						 struct tern_conn *conn);

/* Activates the connection if need be. NULL without memory. */
static inline struct tern_active_conn *tern_lifecycle_active(struct tern_transport *transport,
							     struct tern_conn *conn)
{
	return tern_likely(conn->channel.active) ? tern_active_of(conn->channel.active)
						 : tern_lifecycle_activate(transport, conn);
}

/* How long a quiet connection stays active, in case its traffic resumes. */
uint64_t tern_lifecycle_keep_active_ns(const struct tern_transport *transport,
				       const struct tern_conn *conn);

/* Frees the active state, and the connection if unused. Tx items are forgotten, not touched. */
void tern_lifecycle_deactivate(struct tern_active_conn *active);

/* Enters CONNECTING, RETIRING or CLOSING, and repeats that state's packet until it is answered. */
void tern_lifecycle_begin(struct tern_active_conn *active, enum tern_conn_state state);

/* Starts a new connection with these parameters. With a cipher it copies the session into room that
 * is reserved, and wipes it. */
void tern_lifecycle_establish(struct tern_active_conn *active,
			      const struct tern_conn_params *params, struct tern_session *session);

/* Goes back from RETIRING to CONNECTED. */
void tern_lifecycle_resume(struct tern_active_conn *active);

/*
 * Ends the connection, or the attempt at one, and tells the layer above. It stays active. No peer
 * can have seen the tx items that were first sent after unseen_after_ns.
 */
void tern_lifecycle_lose(struct tern_active_conn *active, enum tern_cause_kind kind,
			 uint32_t detail, uint64_t unseen_after_ns);

/* Loses every connection and frees it, whoever holds it, and sends nothing. */
void tern_lifecycle_abort_all(struct tern_transport *transport);

/* Drops the offers that expire by then, and returns when the next one does. */
uint64_t tern_lifecycle_expire_offers(struct tern_transport *transport, uint64_t until_ns);
