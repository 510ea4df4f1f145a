/* The packets that have arrived at or beyond the cumulative ack. All zeroes is the empty set. */
#pragma once
#include "transport/wire.h"

struct tern_ranges {
	struct tern_range *items; /* ascending, never touching; few, or TERN_RANGES_MAX allocated */
	uint32_t count;
	/* Even without memory, a receiver must take the payload behind a record that it refuses. */
	struct tern_range few[4];
};

/* Whether one of count ascending ranges holds seq. */
bool tern_ranges_find(const struct tern_range *ranges, uint32_t count, uint32_t seq);

static inline bool tern_ranges_grown(const struct tern_ranges *set)
{
	return set->items && set->items != set->few;
}

/* Makes room for TERN_RANGES_MAX in a set that has not grown yet. False without memory. */
bool tern_ranges_grow(struct tern_ranges *set);

/* Makes sure that adding seq will work. False without memory, or with too many gaps. */
bool tern_ranges_reserve(struct tern_ranges *set, uint32_t seq);

/* seq is reserved, and not in the set. */
void tern_ranges_add(struct tern_ranges *set, uint32_t seq);

/* Removes the run that starts at base, as far as limit, and returns where it stopped. */
uint32_t tern_ranges_advance(struct tern_ranges *set, uint32_t base, uint32_t limit);

void tern_ranges_clear(struct tern_ranges *set);
