/*
 * Maps dense indices to addresses, and back through a hash table. An entry costs its address, 4
 * bytes of hash chain, 25% of spare capacity and up to 8 bytes of buckets: at most 53 bytes.
 */
#pragma once
#include "ops/engine.h"

struct tern_addr_table {
	struct tern_directory directory;
	uint8_t *entries; /* each: the next in its hash chain, then the name */
	uint64_t *vacant; /* a bit for each index below end that holds no address */
	uint32_t *buckets;
	uint32_t name_len, stride;
	uint32_t end, capacity; /* in entries */
	uint32_t count, bucket_count;
	uint32_t first_vacant_word; /* none before it has a bit set */
	_Atomic uint32_t changes;
	uint64_t seed;
};

void tern_addr_table_init(struct tern_addr_table *table, uint32_t name_len, uint64_t seed);
void tern_addr_table_fini(struct tern_addr_table *table);

/*
 * Gives the lowest free index, or FI_ADDR_NOTAVAIL without memory. An address that is inserted
 * again gets another index, and the reverse lookup gives its lowest.
 */
fi_addr_t tern_addr_table_insert(struct tern_addr_table *table, const struct tern_addr *addr);

/* False if index names no address. */
bool tern_addr_table_remove(struct tern_addr_table *table, fi_addr_t index);
