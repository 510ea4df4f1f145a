#include "util/spares.h"

#include <stdlib.h>
#include <string.h>

static bool is_kept(size_t size)
{
	return TERN_CACHING && size >= TERN_SPARE_MIN_BYTES && size <= TERN_SPARE_MAX_BYTES;
}

static void *take(struct tern_spares *spares, uint32_t index)
{
	struct tern_spare *item = &spares->items[index];
	void *block = item->block;

	memmove(item, item + 1, (--spares->count - index) * sizeof(*item));
	return block;
}

void *tern_spares_get(struct tern_spares *spares, size_t size)
{
	if (!is_kept(size))
		return malloc(size);
	/* The newest is the likeliest to be in the processor's cache. */
	for (uint32_t i = spares->count; i--;)
		if (spares->items[i].size == size)
			return take(spares, i);
	return malloc(size);
}

void tern_spares_put(struct tern_spares *spares, void *block, size_t size)
{
	if (!is_kept(size)) {
		free(block);
		return;
	}
	if (spares->count == TERN_SPARES_MAX)
		free(take(spares, 0));
	spares->items[spares->count++] = (struct tern_spare){ block, size };
}

void tern_spares_trim(struct tern_spares *spares)
{
	while (spares->count)
		free(spares->items[--spares->count].block);
}
