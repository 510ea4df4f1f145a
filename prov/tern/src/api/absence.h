/*
 * How the progress thread treats an application that has stopped calling. With more processes than
 * cores, it is usually just waiting for one. A thread that then woke at each arrival would preempt
 * the senders, and copy aside messages whose receives are about to be posted.
 */
#pragma once
#include "util/base.h"

/* About a time slice. An absence that lasts longer has another cause. */
#define TERN_ABSENCE_BRIEF_NS (4 * TERN_MS)

/* The process's totals at one moment. */
struct tern_cpu_usage {
	uint64_t now_ns, cpu_ns;
	uint64_t preemptions; /* yields included */
};

/* All zeroes before the first. */
struct tern_absence {
	uint64_t takeover_ns;
	struct tern_cpu_usage noted;
	uint64_t brief_until_ns; /* till then the thread wakes for timers, not at each arrival */
};

/* One that had a core nearly to itself was computing, and one that never lost it was sleeping. */
static inline bool tern_shared_a_core(struct tern_cpu_usage from, struct tern_cpu_usage to)
{
	return from.now_ns && to.preemptions > from.preemptions &&
	       tern_excess(to.cpu_ns, from.cpu_ns) < (to.now_ns - from.now_ns) / 4 * 3;
}

static inline void tern_absence_begin(struct tern_absence *absence, uint64_t takeover_ns,
				      struct tern_cpu_usage usage)
{
	bool brief = tern_shared_a_core(absence->noted, usage);

	*absence = (struct tern_absence){
		.takeover_ns = takeover_ns,
		.noted = usage,
		.brief_until_ns = brief ? takeover_ns + TERN_ABSENCE_BRIEF_NS : 0,
	};
}
