#include "ops/peer.h"

#include <string.h>

static uint64_t context_number(const struct tern_directory *directory, fi_addr_t addr)
{
	return directory->context_bits ? addr >> (64 - directory->context_bits) : 0;
}

bool tern_directory_find(const struct tern_directory *directory, fi_addr_t context,
			 struct tern_addr *addr)
{
	fi_addr_t index = tern_directory_index(directory, context);
	uint64_t number = context_number(directory, context);

	if (!directory->lookup(directory, index, addr))
		return false;
	return !number || (number < TERN_CONTEXTS_LIMIT && directory->shift &&
			   directory->shift(addr, (int)number));
}

void tern_peer_forget_recent(struct tern_engine *engine)
{
	if (engine->recent)
		tern_peer_release(engine, engine->recent);
	engine->recent = NULL;
	engine->recent_generation = 0;
}

void tern_peer_unlist(struct tern_engine *engine, struct tern_peer *peer)
{
	if (peer->listed_at != UINT32_MAX)
		tern_peer_index_remove(&engine->peer_index, peer->listed_at);
	peer->listed_at = UINT32_MAX;
}

/*
 * Looks the index up in the address vector, and records its channel in the peer index. On entry,
 * *channel is the one that was recorded there before the address vector last changed, or NULL.
 */
static int refresh(struct tern_engine *engine, fi_addr_t index, uint32_t generation,
		   struct tern_channel **channel)
{
	const struct tern_directory *directory = engine->config.directory;
	struct tern_channel_set *channels = engine->config.channels;
	struct tern_addr addr;

	if (!tern_directory_find(directory, index, &addr))
		return -FI_EINVAL;
	if (!*channel || memcmp(channels->ops->address(*channel), &addr, sizeof(addr)) != 0) {
		if (*channel)
			tern_peer_unlist(engine, tern_peer_of(*channel));
		*channel = channels->ops->get(channels, &addr);
		if (!*channel)
			return -FI_EAGAIN;
		/* An address that was inserted twice is listed under the index that was used last.
		 */
		tern_peer_unlist(engine, tern_peer_of(*channel));
	}
	/*
	 * A further context or an inbox's peer stays unlisted, as does any without memory, and is
	 * found by its address next time.
	 */
	if (index < UINT32_MAX && (*channel)->slot != TERN_NO_SLOT &&
	    tern_peer_index_set(&engine->peer_index, index, (*channel)->slot, generation))
		tern_peer_of(*channel)->listed_at = index;
	return 0;
}

int tern_peer_look_up(struct tern_engine *engine, fi_addr_t index)
{
	uint32_t generation = tern_directory_generation(engine->config.directory);
	struct tern_channel_set *channels = engine->config.channels;
	bool current;
	uint32_t slot = tern_peer_index_get(&engine->peer_index, index, generation, &current);
	struct tern_channel *channel =
		slot == TERN_NO_SLOT ? NULL : channels->ops->at(channels, slot);
	int ret = current ? 0 : refresh(engine, index, generation, &channel);

	if (ret)
		return ret;
	tern_peer_hold(tern_peer_of(channel));
	tern_peer_forget_recent(engine);
	engine->recent = tern_peer_of(channel);
	engine->recent_index = index;
	engine->recent_context = context_number(engine->config.directory, index);
	engine->recent_generation = generation;
	return 0;
}

struct tern_peer *tern_peer_next(const struct tern_engine *engine, uint32_t *cursor)
{
	const struct tern_channel_set *channels = engine->config.channels;

	for (uint32_t end = channels->ops->slot_count(channels); *cursor < end;) {
		struct tern_channel *channel = channels->ops->at(channels, (*cursor)++);

		if (channel)
			return tern_peer_of(channel);
	}
	return NULL;
}

void tern_peer_for_each_active(struct tern_engine *engine, void (*visit)(struct tern_active_peer *))
{
	struct tern_peer *peer;

	for (uint32_t cursor = 0; (peer = tern_peer_next(engine, &cursor));)
		if (tern_peer_channel(peer)->active)
			visit(tern_active_peer_of(tern_peer_channel(peer)->active));
}

bool tern_peer_find_origin(struct tern_active_peer *active)
{
	struct tern_engine *engine = active->engine;
	const struct tern_directory *directory = engine->config.directory;
	struct tern_channel_set *channels = engine->inbox->config.channels;
	struct tern_channel *channel = tern_peer_channel(active->peer);
	int context = (int)(tern_peer_status(engine, active->peer) >> TERN_CHANNEL_CONTEXT_SHIFT);

	if (context || engine->inbox != engine) {
		struct tern_addr addr = *tern_peer_address(engine, active->peer);

		/* A peer whose index is impossible is only itself. */
		if (context && context < TERN_CONTEXTS_LIMIT && directory->shift)
			directory->shift(&addr, -context);
		channel = channels->ops->get(channels, &addr);
		if (!channel)
			return false;
	}
	active->origin = tern_peer_of(channel);
	if (active->origin != active->peer)
		tern_peer_hold(active->origin);
	return true;
}

void tern_peer_forget_origin(struct tern_active_peer *active)
{
	if (active->origin && active->origin != active->peer)
		tern_peer_release(active->engine->inbox, active->origin);
	active->origin = NULL;
}

void tern_peer_name_source(struct tern_engine *engine, struct tern_peer *origin,
			   struct tern_completion *completion)
{
	const struct tern_directory *directory = engine->config.directory;
	uint32_t generation = tern_directory_generation(directory);

	if (origin->index_generation != generation) {
		origin->index = (uint32_t)directory->reverse(
			directory, tern_peer_address(engine->inbox, origin));
		origin->index_generation = generation;
	}
	if (origin->index != UINT32_MAX) {
		const struct tern_user_ids *ids = engine->config.user_ids;

		completion->source = ids ? tern_user_ids_get(ids, origin->index) : origin->index;
	} else if ((engine->config.caps & FI_SOURCE_ERR) && !completion->err) {
		struct tern_cause cause =
			tern_peer_cause(engine->inbox, origin, TERN_CAUSE_UNKNOWN_SOURCE);

		tern_completion_set_cause(completion, &cause);
	}
}
