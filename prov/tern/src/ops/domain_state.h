/* What the endpoints of one domain share: pools of operations, regions, and deferred work. */
#pragma once
#include <sys/uio.h>

#include "ops/contexts.h"
#include "ops/limits.h"
#include "ops/tasks.h"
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

struct tern_domain_state {
	struct tern_pool tx_ops, receives, events;
	struct tern_hash regions;
	struct tern_tasks tasks;
	struct tern_pool triggers;
	struct tern_list work; /* deferred, and not yet started */
	struct tern_contexts work_contexts;
	uint32_t triggers_added;
};

void tern_domain_state_init(struct tern_domain_state *domain);

/* Frees the cached operations. */
void tern_domain_state_trim(struct tern_domain_state *domain);

/* Every engine is closed, and every completion freed. */
void tern_domain_state_fini(struct tern_domain_state *domain);

/* NULL if no region has the key. */
struct tern_region *tern_region_find(struct tern_domain_state *domain, uint64_t key);

/* -FI_ENOKEY if the key is taken. */
int tern_region_add(struct tern_domain_state *domain, struct tern_region *region);

/*
 * Fails the operations that use the region; its memory is not touched again. Returns true if there
 * were any, in which case any engine of the domain may now have a reply to send.
 */
bool tern_region_remove(struct tern_domain_state *domain, struct tern_region *region);
