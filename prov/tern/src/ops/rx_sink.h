/* Transfers that a peer's frames can name by id, and the placing of their bulk payload. */
#pragma once
#include "ops/state.h"

struct tern_rx_sink {
	struct tern_hash_node node;
	struct tern_active_peer *active; /* NULL while it is not listed */
	uint32_t id;			 /* as on bulk frames to us */
	uint32_t iov_count;
	const struct iovec *iov; /* bytes beyond its end are counted, and dropped */
	uint64_t expected, arrived;
	uint64_t extent; /* nothing has been placed from here on */
	/* Called when all that is expected has arrived, or the peer has withdrawn the payload. */
	void (*ended)(struct tern_rx_sink *sink, bool withdrawn);
};

/* The caller has set iov, iov_count, expected and ended. */
void tern_rx_sink_register(struct tern_active_peer *active, struct tern_rx_sink *sink, uint32_t id);

/* Harmless on one that is not listed. No byte is placed afterwards. */
void tern_rx_sink_unregister(struct tern_rx_sink *sink);

struct tern_rx_sink *tern_rx_sink_find(struct tern_active_peer *active, uint32_t id);

/* False, with nothing placed, if the bytes are more than is expected. Never calls ended. */
bool tern_rx_sink_place(struct tern_rx_sink *sink, uint64_t offset, const void *data, uint32_t len);

enum tern_verdict tern_rx_sink_on_bulk(struct tern_flow *flow, const struct tern_bulk *bulk);
