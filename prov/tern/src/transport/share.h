/* Divides the link's receive queue among the peers that are sending bursts. */
#pragma once
#include "util/base.h"

/* Longer than a scheduler's time slice, so that a descheduled sender still counts. */
#define TERN_SHARE_EPOCH_NS (20 * TERN_MS)

/* Senders may share cores, so the more there are, the longer each waits for its turn. */
#define TERN_SHARE_TURN_NS TERN_MS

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
		uint64_t length_ns =
			tern_max(TERN_SHARE_EPOCH_NS, share->senders * TERN_SHARE_TURN_NS);
		bool recent = now_ns < share->epoch_end_ns + length_ns;

		share->senders_before = recent ? share->senders : 0;
		share->senders = 0;
		share->epoch++;
		share->epoch_end_ns = now_ns + (recent ? length_ns : TERN_SHARE_EPOCH_NS);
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
