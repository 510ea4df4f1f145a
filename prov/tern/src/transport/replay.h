/* Which of a peer's recent counters have been accepted: a ring of bits, as in RFC 6479. */
#pragma once
#include "util/base.h"

/*
 * A packet that more than so many have overtaken is dropped, and so resent. At 25 Gbit/s that lets
 * paths differ by 7 ms.
 */
#define TERN_REPLAY_WORDS 256
#define TERN_REPLAY_SPAN (UINT64_C(64) * (TERN_REPLAY_WORDS - 1))

/* Each call takes next, which is above every counter accepted, and which the caller keeps. */
struct tern_replay {
	uint64_t floor; /* nothing is known of the counters below, so they are refused */
	uint64_t words[TERN_REPLAY_WORDS];
};

static inline void tern_replay_init(struct tern_replay *replay, uint64_t next)
{
	*replay = (struct tern_replay){ .floor = next };
}

static inline bool tern_replay_is_fresh(const struct tern_replay *replay, uint64_t next,
					uint64_t counter)
{
	return counter >= next ||
	       (counter >= replay->floor && next - counter <= TERN_REPLAY_SPAN &&
		!(replay->words[counter / 64 % TERN_REPLAY_WORDS] >> counter % 64 & 1));
}

/* For a fresh counter below UINT64_MAX, once its packet has proved authentic. Returns next. */
static inline uint64_t tern_replay_accept(struct tern_replay *replay, uint64_t next,
					  uint64_t counter)
{
	uint64_t entered = tern_excess(counter / 64, (next - 1) / 64);

	for (uint64_t i = 0; i < tern_min(entered, TERN_REPLAY_WORDS); i++)
		replay->words[(counter / 64 - i) % TERN_REPLAY_WORDS] = 0;
	replay->words[counter / 64 % TERN_REPLAY_WORDS] |= UINT64_C(1) << counter % 64;
	return tern_max(next, counter + 1);
}
