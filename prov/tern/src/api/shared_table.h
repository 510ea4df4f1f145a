/*
 * The addresses of a named address vector, in memory that processes share. Readers take no lock and
 * write nothing. A change takes effect with one store, and the next writer clears up after one that
 * was killed. The memory is untrusted. Calls return 0 or a logged -FI_E*, and need no domain's
 * lock.
 */
#pragma once
#include "api/av_file.h"
#include "ops/engine.h"

#define TERN_SHARED_TABLE_LIMIT (UINT32_C(1) << 22)

struct tern_shared_table {
	struct tern_directory directory;
	const struct tern_device *device;
	struct tern_av_file file;
	struct tern_shared_header *header;
	_Atomic uint32_t *buckets;
	struct tern_shared_entry *entries;
	uint32_t bucket_count;
	_Atomic uint32_t allocated; /* entries that the file is known to hold */
	size_t mapped_bytes;
	bool writable;
};

/* expected_count sizes the hash table of a vector that is created. */
int tern_shared_table_open(const struct tern_device *device, const char *name, bool writable,
			   size_t expected_count, struct tern_shared_table **opened);
void tern_shared_table_close(struct tern_shared_table *table);

/* No index from this one on names an address. */
uint32_t tern_shared_table_end(struct tern_shared_table *table);

/*
 * These two need a writable table. An address that is there already gives the index that it has, so
 * that every process may insert the same list.
 */
int tern_shared_table_insert(struct tern_shared_table *table, const struct tern_addr *addr,
			     fi_addr_t *index);

/* -FI_EINVAL, not logged, if index names no address. */
int tern_shared_table_remove(struct tern_shared_table *table, fi_addr_t index);
