/* Maps the application's fi_addr_t to a peer and back. Peers themselves are keyed by address. */
#pragma once
#include "ops/state.h"

int tern_partner_look_up(struct tern_engine *engine, fi_addr_t index);
void tern_partner_forget_recent(struct tern_engine *engine);

/* Sets engine->recent to the peer at index. -FI_EINVAL if there is none, or -FI_EAGAIN. */
static inline int tern_partner_resolve(struct tern_engine *engine, fi_addr_t index)
{
	if (tern_likely(engine->recent_index == index &&
			engine->recent_generation == engine->config.directory->generation))
		return 0;
	return tern_partner_look_up(engine, index);
}

static inline void tern_partner_hold(struct tern_partner *partner)
{
	partner->peer.refs++;
}

static inline void tern_partner_release(struct tern_engine *engine, struct tern_partner *partner)
{
	TERN_ASSERT(partner->peer.refs);
	if (!--partner->peer.refs)
		tern_transport_reap(&engine->transport, &partner->peer);
}

/* Sets a completion's source address, for an endpoint with FI_SOURCE. */
void tern_partner_name_source(struct tern_engine *engine, struct tern_partner *partner,
			      struct tern_completion *completion);

static inline struct tern_cause tern_partner_cause(const struct tern_partner *partner,
						   enum tern_cause_kind kind)
{
	return (struct tern_cause){ .kind = kind, .peer = partner->peer.dest.addr };
}
