/* A connection's turn to send: pending control packets, then resends and new data in batches. */
#pragma once
#include "transport/state.h"

/* Queued data that fills any link's batch. */
#define TERN_BATCH_BYTES (UINT64_C(64) << 10)

/*
 * Gives the connection one bounded turn. It stays on the ready list if it could send more. While
 * posting, new data that would make a partial batch is held. False if the link is full or
 * memory is short.
 */
bool tern_send_turn(struct tern_active_conn *active, bool posting);

/* Counts a post that is held for packing. Returns how many have been since the last turn. */
static inline uint32_t tern_send_hold_post(struct tern_active_conn *active)
{
	return ++active->send.held_posts;
}
