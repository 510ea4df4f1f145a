/*
 * Maps an endpoint's fi_addr_t to the slots of its peers' channels, with no hashing. It is a sparse
 * array of two levels: a page exists only while it has an entry. The cost is at most 4.5 bytes per
 * index of the address vector, and 0.25 where the endpoint has no peers. All zeroes is empty.
 *
 * Any change to the address vector changes its generation, after which an entry is only a hint
 * until the caller has checked it and set it again.
 */
#pragma once
#include "util/base.h"

#define TERN_NO_SLOT UINT32_MAX
#define TERN_PEER_PAGE_ENTRIES 64

struct tern_peer_page {
	uint64_t current; /* a bit for each entry that was set in this generation */
	uint32_t generation;
	uint32_t count;
	uint32_t slots[TERN_PEER_PAGE_ENTRIES];
};

struct tern_peer_index {
	struct tern_peer_page **pages;
	uint32_t capacity, page_count; /* the length of pages, and how many are not NULL */
};

/* False, with nothing changed, without memory. */
bool tern_peer_index_set(struct tern_peer_index *table, uint32_t index, uint32_t slot,
			 uint32_t generation);

/* The entry must exist. A table that has emptied owns no memory. */
void tern_peer_index_remove(struct tern_peer_index *table, uint32_t index);

/* The entry or TERN_NO_SLOT, for any index. *current says whether it was set in this generation. */
static inline uint32_t tern_peer_index_get(const struct tern_peer_index *table, uint64_t index,
					   uint32_t generation, bool *current)
{
	uint64_t number = index / TERN_PEER_PAGE_ENTRIES, entry = index % TERN_PEER_PAGE_ENTRIES;
	const struct tern_peer_page *page = number < table->capacity ? table->pages[number] : NULL;

	*current = page && page->generation == generation && (page->current >> entry & 1);
	return page ? page->slots[entry] : TERN_NO_SLOT;
}
