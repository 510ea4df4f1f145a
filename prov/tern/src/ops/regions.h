/*
 * A domain's memory regions. Engines that run at once may all read the table, so it changes only
 * while none of them runs.
 */
#pragma once
#include <sys/uio.h>

#include "ops/completion.h"
#include "ops/limits.h"
#include "util/hash.h"

/* The owner fills in all but node and uses, and may set counter later. */
struct tern_region {
	struct tern_hash_node node;
	struct tern_list uses; /* the target_ops that are reading or writing it */
	uint64_t key;
	uint64_t base;	 /* the address by which peers name the first byte */
	uint64_t access; /* FI_REMOTE_READ, FI_REMOTE_WRITE */
	struct iovec iov[TERN_IOV_LIMIT];
	size_t iov_count;
	struct tern_counter *counter; /* counts remote writes and atomics that write; or NULL */
};

struct tern_regions {
	struct tern_hash table;
	/* Takes or releases a lock for atomics and lists of uses. NULL if engines run in turn. */
	void (*set_locked)(struct tern_regions *regions, bool locked);
};

static inline void tern_regions_set_locked(struct tern_regions *regions, bool locked)
{
	if (regions->set_locked)
		regions->set_locked(regions, locked);
}

void tern_regions_init(struct tern_regions *regions);
void tern_regions_fini(struct tern_regions *regions);

/* NULL if no region has the key. */
struct tern_region *tern_region_find(const struct tern_regions *regions, uint64_t key);

/* -FI_ENOKEY if the key is taken. */
int tern_region_add(struct tern_regions *regions, struct tern_region *region);

/*
 * Fails the operations that use the region; its memory is not touched again. Returns true if there
 * were any, in which case any engine of the domain may now have a reply to send.
 */
bool tern_region_remove(struct tern_regions *regions, struct tern_region *region);
