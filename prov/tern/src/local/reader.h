/* A pair's receiving side: checks frames, and hands them up. */
#pragma once
#include "local/state.h"

static inline bool tern_reader_has_frame(struct tern_pair *pair)
{
	struct tern_pair_rx *rx = &pair->rx;

	if (tern_unlikely(rx->refusing) && (rx->refusing = tern_ring_refusal(rx->ring)))
		return false;
	return tern_ring_has_frame(rx->ring, &rx->head);
}

/* Takes a bounded batch of frames. There is at least one, and the channel is active. */
void tern_reader_receive(struct tern_pair *pair);

/* The connection ends: takes what the peer has left in the ring. */
void tern_reader_drain(struct tern_pair *pair);
