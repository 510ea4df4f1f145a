/*
 * How the progress thread treats an application that has stopped calling. With more processes than
 * cores, it is usually just waiting for one. A thread that then woke at each arrival would preempt
 * the senders, and copy aside messages whose receives are about to be posted.
 */
#pragma once
#include "util/base.h"

/* About a time slice. An absence that lasts longer has another cause. */
#define TERN_ABSENCE_BRIEF_NS (4 * TERN_MS)

/* All zeroes before the first. */
struct tern_absence {
	uint64_t takeover_ns;
	uint64_t noted_ns, cpu_ns; /* the clock, and the process's CPU time, when it was noted */
	uint64_t brief_until_ns; /* till then the thread looks at each tick, not at each arrival */
};

/* A process that has had a core nearly to itself since the last absence is computing. */
static inline void tern_absence_begin(struct tern_absence *absence, uint64_t takeover_ns,
				      uint64_t now_ns, uint64_t cpu_ns)
{
	bool short_of_cpu = absence->noted_ns && tern_excess(cpu_ns, absence->cpu_ns) <
							 (now_ns - absence->noted_ns) / 4 * 3;

	*absence = (struct tern_absence){
		.takeover_ns = takeover_ns,
		.noted_ns = now_ns,
		.cpu_ns = cpu_ns,
		.brief_until_ns = short_of_cpu ? takeover_ns + TERN_ABSENCE_BRIEF_NS : 0,
	};
}
