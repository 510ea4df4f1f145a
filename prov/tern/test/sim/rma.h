/* Reads and writes, each range in a region of its own, with margins that must stay untouched. */
#pragma once
#include "sim/ledger.h"
#include "sim/region.h"

struct sim_range {
	struct sim_region region;
	size_t offset, len;	/* in the region */
	size_t start;		/* in the operation's buffer */
	bool placed, untouched; /* at the last look */
	bool closed_early;
};

struct sim_transfer {
	struct sim_op op;
	struct sim_range ranges[TERN_RMA_IOV_LIMIT];
	size_t range_count;
	enum tern_cause_kind violation;
	bool announced, wiped;
	struct sim_transfer *earlier;
};

void sim_rma_open(void);

/*
 * flags has FI_READ or FI_WRITE. violation is TERN_CAUSE_NONE, or the rule that one range is to
 * break. NULL if the engine refused for now.
 */
struct sim_transfer *sim_rma(struct sim_process *process, struct sim_post post, size_t range_count,
			     enum tern_cause_kind violation);

/* Checks the entry that a write with CQ data gives its target. */
void sim_rma_announced(struct sim_process *target, const struct tern_completion *entry);
