/*
 * Asking whether an encrypted connection still exists. A peer that has lost it has lost its keys
 * too, so it says so under the job key, and shows by our nonce that this is news.
 */
#pragma once
#include "transport/arrival.h"

/*
 * Whether the probe that is due takes a query along. A peer that has restarted may be unable to
 * hint at it, since it cannot read our name in a packet.
 */
bool tern_query_joins_probe(const struct tern_active_conn *active);

/* A packet of the connection has been admitted, so an answer to an earlier query is no news. */
static inline void tern_query_on_packet(struct tern_active_conn *active)
{
	active->query.nonce = 0;
}

/* False if the link is full. */
bool tern_query_send(struct tern_active_conn *active, struct tern_path *path);

/* False if the packet is malformed. */
bool tern_query_on_query(struct tern_transport *transport, const struct tern_arrival *arrival);
bool tern_query_on_gone(struct tern_transport *transport, const struct tern_arrival *arrival);
