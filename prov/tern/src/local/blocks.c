#include "local/blocks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "local/segment.h"
#include "util/iov.h"

#define RECALL_GAP_NS (100 * TERN_MS)

_Static_assert(TERN_BLOCK_COUNT < 64, "a word has a bit for each block");

struct tern_blocks_loan {
	struct tern_blocks_loan *next;
	struct tern_ring *ring;
	uint64_t mask;
	pid_t reader;
};

bool tern_blocks_open(struct tern_blocks *blocks)
{
	blocks->memory = tern_segment_create(TERN_BLOCKS_BYTES, false, &blocks->name);
	blocks->free = (UINT64_C(1) << TERN_BLOCK_COUNT) - 1;
	return blocks->memory;
}

static void end_loan(struct tern_blocks *blocks, struct tern_blocks_loan **place)
{
	struct tern_blocks_loan *loan = *place;

	*place = loan->next;
	blocks->free |= loan->mask;
	tern_segment_unmap(loan->ring, sizeof(*loan->ring));
	free(loan);
}

void tern_blocks_close(struct tern_blocks *blocks)
{
	if (!blocks->memory)
		return;
	while (blocks->loans)
		end_loan(blocks, &blocks->loans);
	tern_segment_unmap(blocks->memory, TERN_BLOCKS_BYTES);
	tern_segment_close(&blocks->name);
	blocks->memory = NULL;
}

uint32_t tern_blocks_fill(struct tern_blocks *blocks, const struct iovec *iov, size_t count,
			  uint64_t offset, size_t len)
{
	uint32_t block = __builtin_ctzll(blocks->free);

	blocks->free &= ~(UINT64_C(1) << block);
	tern_iov_read(blocks->memory + (size_t)block * TERN_BLOCK_SIZE, iov, count, offset, len);
	return block;
}

static bool is_done(struct tern_ring *ring, pid_t reader)
{
	return atomic_load(&ring->closed) || (kill(reader, 0) && errno == ESRCH);
}

void tern_blocks_lend(struct tern_blocks *blocks, uint64_t mask, struct tern_ring *ring,
		      pid_t reader)
{
	struct tern_blocks_loan *loan;

	if (!mask || is_done(ring, reader)) {
		blocks->free |= mask;
	} else if ((loan = malloc(sizeof(*loan)))) {
		*loan = (struct tern_blocks_loan){ blocks->loans, ring, mask, reader };
		blocks->loans = loan;
		return;
	}
	/* Without memory the blocks are lost. Payload can still go through the rings. */
	tern_segment_unmap(ring, sizeof(*ring));
}

void tern_blocks_recall(struct tern_blocks *blocks, uint64_t now_ns)
{
	if (now_ns < blocks->next_recall_ns)
		return;
	blocks->next_recall_ns = now_ns + RECALL_GAP_NS;
	for (struct tern_blocks_loan **place = &blocks->loans; *place;) {
		if (is_done((*place)->ring, (*place)->reader))
			end_loan(blocks, place);
		else
			place = &(*place)->next;
	}
}
