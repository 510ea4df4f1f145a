#include "ops/rx_sink.h"

#include "util/iov.h"

static uint32_t hash_of(const struct tern_active_peer *active, uint32_t id)
{
	return tern_hash_pair((uintptr_t)active, id, active->engine->config.seed);
}

void tern_rx_sink_register(struct tern_active_peer *active, struct tern_rx_sink *sink, uint32_t id)
{
	TERN_ASSERT(!tern_rx_sink_find(active, id));
	sink->active = active;
	sink->id = id;
	sink->arrived = sink->extent = 0;
	tern_hash_insert(&active->engine->sinks, &sink->node, hash_of(active, id));
}

void tern_rx_sink_unregister(struct tern_rx_sink *sink)
{
	struct tern_active_peer *active = sink->active;

	if (!active)
		return;
	if (active->last_sink == sink)
		active->last_sink = NULL;
	tern_hash_remove(&active->engine->sinks, &sink->node);
	sink->active = NULL;
}

struct tern_rx_sink *tern_rx_sink_find(struct tern_active_peer *active, uint32_t id)
{
	if (active->last_sink && active->last_sink->id == id)
		return active->last_sink;
	tern_hash_for_each(link, &active->engine->sinks, hash_of(active, id)) {
		struct tern_rx_sink *sink = tern_container_of(link, struct tern_rx_sink, node.link);

		if (sink->active == active && sink->id == id)
			return active->last_sink = sink;
	}
	return NULL;
}

static bool is_expected(const struct tern_rx_sink *sink, uint64_t offset, uint32_t len)
{
	return offset + len <= sink->expected && sink->arrived + len <= sink->expected;
}

size_t tern_rx_sink_locate(struct tern_active_channel *channel, const struct tern_bulk *bulk,
			   struct iovec *pieces)
{
	struct tern_rx_sink *sink = tern_rx_sink_find(tern_active_peer_of(channel), bulk->id);

	if (!sink || !is_expected(sink, bulk->offset, bulk->len))
		return 0;
	return tern_iov_slice(pieces, sink->iov, sink->iov_count, bulk->offset, bulk->len);
}

bool tern_rx_sink_place(struct tern_rx_sink *sink, uint64_t offset, const void *data, uint32_t len)
{
	if (!is_expected(sink, offset, len))
		return false;
	if (tern_likely(data))
		tern_iov_write(sink->iov, sink->iov_count, offset, data, len);
	sink->arrived += len;
	sink->extent = tern_max(sink->extent, offset + len);
	return true;
}

enum tern_verdict tern_rx_sink_on_bulk(struct tern_active_channel *channel,
				       const struct tern_bulk *bulk)
{
	struct tern_rx_sink *sink = tern_rx_sink_find(tern_active_peer_of(channel), bulk->id);

	if (tern_unlikely(!sink))
		return TERN_LATER;
	if (tern_unlikely(bulk->withdrawn))
		sink->ended(sink, true);
	else if (!tern_rx_sink_place(sink, bulk->offset, bulk->data, bulk->len))
		return TERN_REJECTED;
	else if (sink->arrived == sink->expected)
		sink->ended(sink, false);
	return TERN_TAKEN;
}
