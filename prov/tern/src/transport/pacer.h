/* Spaces a path's packets out, where the window alone would send them too fast. */
#pragma once
#include "transport/path.h"

/* Pacing makes up for timers that fire late, by this much at most. */
#define TERN_PACING_SLACK_NS TERN_MS

static inline void tern_pacer_on_sent(struct tern_path *path, uint64_t pause_ns, uint64_t now_ns)
{
	uint64_t slack_ns = path->congestion.window < 1 ? 0 : TERN_PACING_SLACK_NS;

	path->pacer.until_ns =
		pause_ns + tern_max(path->pacer.until_ns, tern_excess(now_ns, slack_ns));
}

static inline void tern_pacer_pause_until(struct tern_path *path, uint64_t until_ns)
{
	path->pacer.until_ns = tern_max(path->pacer.until_ns, until_ns);
}

static inline void tern_pacer_resume(struct tern_path *path)
{
	path->pacer.until_ns = 0;
}
