/* Transfers that a peer's frames can name by id, and the placing of their bulk payload. */
#pragma once
#include "ops/state.h"

struct tern_transfer {
	struct tern_hash_node node;
	struct tern_session *session; /* NULL while it is not listed */
	uint32_t id;		      /* as on bulk frames to us */
	uint32_t iov_count;
	const struct iovec *iov; /* bytes beyond its end are counted, and dropped */
	uint64_t expected, arrived;
	uint64_t extent; /* nothing has been placed from here on */
	/* Called when all that is expected has arrived, or the peer has withdrawn the payload. */
	void (*ended)(struct tern_transfer *transfer, bool withdrawn);
};

/* The caller has set iov, iov_count, expected and ended. */
void tern_transfer_list(struct tern_session *session, struct tern_transfer *transfer, uint32_t id);

/* Harmless on one that is not listed. No byte is placed afterwards. */
void tern_transfer_unlist(struct tern_transfer *transfer);

struct tern_transfer *tern_transfer_find(struct tern_session *session, uint32_t id);

/* False, with nothing placed, if the bytes are more than is expected. Never calls ended. */
bool tern_transfer_place(struct tern_transfer *transfer, uint64_t offset, const void *data,
			 uint32_t len);

enum tern_verdict tern_transfer_on_bulk(struct tern_flow *flow, const struct tern_bulk *bulk);
