#include "transport/ranges.h"

#include <stdlib.h>

/* The first range that ends after seq, or count. */
static uint32_t first_ending_after(const struct tern_range *ranges, uint32_t count, uint32_t seq)
{
	uint32_t low = 0;

	while (low < count) {
		uint32_t middle = (low + count) / 2;

		if (tern_seq_before(seq, ranges[middle].end))
			count = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool tern_ranges_find(const struct tern_range *ranges, uint32_t count, uint32_t seq)
{
	uint32_t i = first_ending_after(ranges, count, seq);

	return i < count && !tern_seq_before(seq, ranges[i].start);
}

bool tern_ranges_grow(struct tern_ranges *set)
{
	struct tern_range *many = malloc(TERN_RANGES_MAX * sizeof(*many));

	if (many)
		set->items = memcpy(many, set->few, sizeof(set->few));
	return many;
}

bool tern_ranges_reserve(struct tern_ranges *set, uint32_t seq)
{
	bool grown = tern_ranges_grown(set);

	if (!set->items)
		set->items = set->few;
	return set->count < (grown ? TERN_RANGES_MAX : TERN_COUNT_OF(set->few)) ||
	       tern_ranges_find(set->items, set->count, seq - 1) ||
	       tern_ranges_find(set->items, set->count, seq + 1) ||
	       (!grown && tern_ranges_grow(set));
}

static void remove_range(struct tern_ranges *set, uint32_t i)
{
	set->count--;
	memmove(&set->items[i], &set->items[i + 1], (set->count - i) * sizeof(*set->items));
}

void tern_ranges_add(struct tern_ranges *set, uint32_t seq)
{
	struct tern_range *items = set->items;
	uint32_t i = first_ending_after(items, set->count, seq);
	bool joins_before = i && items[i - 1].end == seq;
	bool joins_after = i < set->count && items[i].start == seq + 1;

	if (joins_before && joins_after) {
		items[i - 1].end = items[i].end;
		remove_range(set, i);
	} else if (joins_before) {
		items[i - 1].end++;
	} else if (joins_after) {
		items[i].start--;
	} else {
		memmove(&items[i + 1], &items[i], (set->count++ - i) * sizeof(*items));
		items[i] = (struct tern_range){ seq, seq + 1 };
	}
}

uint32_t tern_ranges_advance(struct tern_ranges *set, uint32_t base, uint32_t limit)
{
	if (!set->count || set->items[0].start != base)
		return base;
	if (tern_seq_before(limit, set->items[0].end)) {
		set->items[0].start = limit;
		return limit;
	}
	base = set->items[0].end;
	remove_range(set, 0);
	return base;
}

void tern_ranges_clear(struct tern_ranges *set)
{
	if (set->items != set->few)
		free(set->items);
	*set = (struct tern_ranges){ 0 };
}
