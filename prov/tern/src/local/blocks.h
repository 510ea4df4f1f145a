/*
 * An endpoint's blocks: shared memory for payload that is too long for a ring. The endpoint fills
 * them, and its local peers can only read them.
 */
#pragma once
#include "local/ring.h"

#define TERN_BLOCK_SIZE 16384
#define TERN_BLOCK_COUNT 48
#define TERN_BLOCKS_BYTES ((size_t)TERN_BLOCK_COUNT * TERN_BLOCK_SIZE)

struct tern_blocks {
	uint8_t *memory;
	struct tern_segment_name name;
	uint64_t free; /* a bit for each block */
	struct tern_blocks_loan *loans;
	uint64_t next_recall_ns;
};

/* False if it cannot. All zeroes is closed, and closing that is harmless. */
bool tern_blocks_open(struct tern_blocks *blocks);
void tern_blocks_close(struct tern_blocks *blocks);

/* There must be a free block. Returns the one that now holds len bytes from offset on. */
uint32_t tern_blocks_fill(struct tern_blocks *blocks, const struct iovec *iov, size_t count,
			  uint64_t offset, size_t len);

static inline void tern_blocks_put(struct tern_blocks *blocks, uint32_t block)
{
	blocks->free |= UINT64_C(1) << block;
}

/*
 * A connection has ended, but its reader may still copy the blocks in mask, and would then take
 * another peer's bytes for its own. They are set aside until it closes the ring or exits. The ring
 * is unmapped then.
 */
void tern_blocks_lend(struct tern_blocks *blocks, uint64_t mask, struct tern_ring *ring,
		      pid_t reader);

/* Frees the blocks of such readers, if it is time to look again. */
void tern_blocks_recall(struct tern_blocks *blocks, uint64_t now_ns);
