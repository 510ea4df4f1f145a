#include "ops/peer_index.h"

#include <stdlib.h>

#include "util/invariant.h"

static bool grow(struct tern_peer_index *table, uint32_t needed)
{
	uint32_t capacity = tern_max(needed, 2 * (uint64_t)table->capacity);
	struct tern_peer_page **pages =
		realloc(table->pages, capacity * sizeof(struct tern_peer_page *));

	if (!pages)
		return false;
	for (uint32_t i = table->capacity; i < capacity; i++)
		pages[i] = NULL;
	table->pages = pages;
	table->capacity = capacity;
	return true;
}

/* Finds or adds a page. NULL without memory. */
static struct tern_peer_page *page_at(struct tern_peer_index *table, uint32_t number)
{
	struct tern_peer_page *page;

	if (number < table->capacity && table->pages[number])
		return table->pages[number];
	page = calloc(1, sizeof(*page));
	if (!page || (number >= table->capacity && !grow(table, number + 1))) {
		free(page);
		return NULL;
	}
	for (size_t i = 0; i < TERN_PEER_PAGE_ENTRIES; i++)
		page->slots[i] = TERN_NO_SLOT;
	table->pages[number] = page;
	table->page_count++;
	return page;
}

bool tern_peer_index_set(struct tern_peer_index *table, uint32_t index, uint32_t slot,
			 uint32_t generation)
{
	struct tern_peer_page *page = page_at(table, index / TERN_PEER_PAGE_ENTRIES);
	uint32_t entry = index % TERN_PEER_PAGE_ENTRIES;

	if (!page)
		return false;
	if (page->generation != generation) {
		page->generation = generation;
		page->current = 0;
	}
	page->current |= UINT64_C(1) << entry;
	page->count += page->slots[entry] == TERN_NO_SLOT;
	page->slots[entry] = slot;
	return true;
}

void tern_peer_index_remove(struct tern_peer_index *table, uint32_t index)
{
	uint32_t number = index / TERN_PEER_PAGE_ENTRIES, entry = index % TERN_PEER_PAGE_ENTRIES;
	struct tern_peer_page *page = table->pages[number];

	TERN_ASSERT(page->slots[entry] != TERN_NO_SLOT);
	page->slots[entry] = TERN_NO_SLOT;
	page->current &= ~(UINT64_C(1) << entry);
	if (--page->count)
		return;
	free(page);
	table->pages[number] = NULL;
	if (--table->page_count)
		return;
	free(table->pages);
	*table = (struct tern_peer_index){ 0 };
}
