/* Maps the application's fi_addr_t to a peer and back. Peers themselves are keyed by address. */
#pragma once
#include "ops/state.h"

int tern_peer_look_up(struct tern_engine *engine, fi_addr_t index);
void tern_peer_forget_recent(struct tern_engine *engine);

/* Sets engine->recent to the peer at index. -FI_EINVAL if there is none, or -FI_EAGAIN. */
static inline int tern_peer_resolve(struct tern_engine *engine, fi_addr_t index)
{
	if (tern_likely(engine->recent_index == index &&
			engine->recent_generation == engine->config.directory->generation))
		return 0;
	return tern_peer_look_up(engine, index);
}

static inline void tern_peer_hold(struct tern_peer *peer)
{
	peer->conn.refs++;
}

static inline void tern_peer_release(struct tern_engine *engine, struct tern_peer *peer)
{
	TERN_ASSERT(peer->conn.refs);
	if (!--peer->conn.refs)
		tern_transport_reap(&engine->transport, &peer->conn);
}

/* Sets a completion's source address, for an endpoint with FI_SOURCE. */
void tern_peer_name_source(struct tern_engine *engine, struct tern_peer *peer,
			   struct tern_completion *completion);

static inline struct tern_cause tern_peer_cause(const struct tern_peer *peer,
						enum tern_cause_kind kind)
{
	return (struct tern_cause){ .kind = kind, .peer = peer->conn.dest.addr };
}
