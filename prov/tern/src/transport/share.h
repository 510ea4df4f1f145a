/* Divides the link's receive queue among the peers that are sending bursts. */
#pragma once
#include "util/base.h"

/* Longer than a scheduler's time slice, so that a descheduled sender still counts. */
#define TERN_SHARE_EPOCH_NS (20 * TERN_MS)

/* All zeroes is the initial state. */
struct tern_share {
	uint64_t epoch_end_ns;
	uint32_t epoch, senders, senders_before;
};

/* Counts a sender once in each epoch; sender_epoch is its own, and starts at 0. */
static inline void tern_share_count(struct tern_share *share, uint32_t *sender_epoch,
				    uint64_t now_ns)
{
	if (now_ns >= share->epoch_end_ns) {
		bool recent = now_ns < share->epoch_end_ns + TERN_SHARE_EPOCH_NS;

		share->senders_before = recent ? share->senders : 0;
		share->senders = 0;
		share->epoch++;
		share->epoch_end_ns = now_ns + TERN_SHARE_EPOCH_NS;
	}
	if (*sender_epoch != share->epoch) {
		*sender_epoch = share->epoch;
		share->senders++;
	}
}

static inline uint16_t tern_share_kib(const struct tern_share *share, uint32_t capacity_bytes)
{
	uint32_t senders = tern_max(tern_max(share->senders, share->senders_before), 1);

	return tern_min((capacity_bytes >> 10) / senders, UINT16_MAX);
}
