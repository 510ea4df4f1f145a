/* Maps the application's fi_addr_t to a peer and back. Peers themselves are keyed by address. */
#pragma once
#include "ops/state.h"

int tern_peer_look_up(struct tern_engine *engine, fi_addr_t index);
void tern_peer_forget_recent(struct tern_engine *engine);

/* Removes the peer's entry from the engine's peer_index, if it has one. */
void tern_peer_unlist(struct tern_engine *engine, struct tern_peer *peer);

/* Sets engine->recent to the peer at index. -FI_EINVAL if there is none, or -FI_EAGAIN. */
static inline int tern_peer_resolve(struct tern_engine *engine, fi_addr_t index)
{
	if (tern_likely(engine->recent_index == index &&
			engine->recent_generation ==
				tern_directory_generation(engine->config.directory)))
		return 0;
	return tern_peer_look_up(engine, index);
}

static inline void tern_peer_hold(struct tern_peer *peer)
{
	tern_channel_hold(tern_peer_channel(peer));
}

static inline void tern_peer_release(struct tern_engine *engine, struct tern_peer *peer)
{
	tern_channel_release(engine->config.channels, tern_peer_channel(peer));
}

/* NULL without memory. */
static inline struct tern_active_peer *tern_peer_activate(struct tern_engine *engine,
							  struct tern_peer *peer)
{
	struct tern_active_channel *channel =
		tern_channel_activate(engine->config.channels, tern_peer_channel(peer));

	return channel ? tern_active_peer_of(channel) : NULL;
}

static inline unsigned int tern_peer_status(const struct tern_engine *engine,
					    struct tern_peer *peer)
{
	return engine->config.channels->ops->status(tern_peer_channel(peer));
}

static inline bool tern_peer_has_status(const struct tern_engine *engine, struct tern_peer *peer,
					enum tern_channel_status flag)
{
	return tern_peer_status(engine, peer) & flag;
}

static inline const struct tern_addr *tern_peer_address(const struct tern_engine *engine,
							struct tern_peer *peer)
{
	return engine->config.channels->ops->address(tern_peer_channel(peer));
}

/* The first peer at or after *cursor, which starts at 0 and moves past it. NULL at the end. */
struct tern_peer *tern_peer_next(const struct tern_engine *engine, uint32_t *cursor);

void tern_peer_for_each_active(struct tern_engine *engine,
			       void (*visit)(struct tern_active_peer *));

/* Sets and holds active->origin, while the peer is connected. False without memory. */
bool tern_peer_find_origin(struct tern_active_peer *active);
void tern_peer_forget_origin(struct tern_active_peer *active);

/* Sets a completion's source address, for an endpoint with FI_SOURCE. */
void tern_peer_name_source(struct tern_engine *engine, struct tern_peer *origin,
			   struct tern_completion *completion);

static inline struct tern_cause tern_peer_cause(const struct tern_engine *engine,
						struct tern_peer *peer, enum tern_cause_kind kind)
{
	return (struct tern_cause){ .kind = kind, .peer = *tern_peer_address(engine, peer) };
}
