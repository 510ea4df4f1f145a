#include "ops/peer.h"

#include <string.h>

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

	if (!directory->lookup(directory, index, &addr))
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
	/* Without memory the peer stays unlisted, and is found by its address next time. */
	if (tern_peer_index_set(&engine->peer_index, index, (*channel)->slot, generation))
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

void tern_peer_name_source(struct tern_engine *engine, struct tern_peer *peer,
			   struct tern_completion *completion)
{
	const struct tern_directory *directory = engine->config.directory;
	uint32_t generation = tern_directory_generation(directory);

	if (peer->index_generation != generation) {
		peer->index =
			(uint32_t)directory->reverse(directory, tern_peer_address(engine, peer));
		peer->index_generation = generation;
	}
	if (peer->index != UINT32_MAX) {
		const struct tern_user_ids *ids = engine->config.user_ids;

		completion->source = ids ? tern_user_ids_get(ids, peer->index) : peer->index;
	} else if ((engine->config.caps & FI_SOURCE_ERR) && !completion->err) {
		struct tern_cause cause = tern_peer_cause(engine, peer, TERN_CAUSE_UNKNOWN_SOURCE);

		tern_completion_set_cause(completion, &cause);
	}
}
