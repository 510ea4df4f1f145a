/*
 * An rx sink is where one transfer's bulk payload goes. The peer's frames name it by the transfer's
 * id. An operation that waits for a grant or a reply registers one too, so the answer finds it.
 */
#pragma once
#include "ops/state.h"

struct tern_rx_sink {
	struct tern_hash_node node;
	struct tern_active_peer *active; /* NULL while it is not registered */
	uint32_t id;			 /* as on bulk frames to us */
	uint32_t iov_count;
	const struct iovec *iov; /* bytes beyond its end are counted, and dropped */
	uint64_t expected, arrived;
	uint64_t extent; /* the end of the highest byte placed so far */
	/* Called when all that is expected has arrived, or the peer has withdrawn the payload. */
	void (*ended)(struct tern_rx_sink *sink, bool withdrawn);
};

/* The caller has set iov, iov_count, expected and ended. */
void tern_rx_sink_register(struct tern_active_peer *active, struct tern_rx_sink *sink, uint32_t id);

/* No byte is placed afterwards. Does nothing if the sink is not registered. */
void tern_rx_sink_unregister(struct tern_rx_sink *sink);

struct tern_rx_sink *tern_rx_sink_find(struct tern_active_peer *active, uint32_t id);

/*
 * Counts payload, and copies it in unless data is NULL. False, with nothing copied, if it exceeds
 * expected. Never calls ended.
 */
bool tern_rx_sink_place(struct tern_rx_sink *sink, uint64_t offset, const void *data, uint32_t len);

enum tern_verdict tern_rx_sink_on_bulk(struct tern_active_channel *channel,
				       const struct tern_bulk *bulk);
size_t tern_rx_sink_locate(struct tern_active_channel *channel, const struct tern_bulk *bulk,
			   struct iovec *pieces);
