#include "transport/fallback.h"

/* Even at 30% loss, chance gives this many in a row once in 200 million. */
#define LOST_BATCHES_MAX 16

/* A fallback lasts to the end of the next period of 34 s. */
static uint8_t period(uint64_t now_ns)
{
	return (uint8_t)(now_ns >> 35);
}

void tern_fallback_update(struct tern_path *path, uint16_t header_flags)
{
	path->info->dest.unmarked =
		path->info->fallback.unmarked || (header_flags & TERN_HDR_UNMARKED);
}

void tern_fallback_on_silence(struct tern_path *path, uint64_t now_ns)
{
	path->info->fallback.unmarked = true;
	path->info->dest.unmarked = true;
	path->info->fallback.period = period(now_ns);
}

void tern_fallback_on_batch_lost(struct tern_path *path, uint64_t now_ns)
{
	if (++path->fallback.lost_batches < LOST_BATCHES_MAX)
		return;
	path->fallback.lost_batches = 0;
	path->info->dest.unbatched = true;
	path->info->fallback.period = period(now_ns);
}

void tern_fallback_expire(struct tern_path *path, uint64_t now_ns)
{
	/* The peer's next packet says whether to mark again. */
	if ((uint8_t)(period(now_ns) - path->info->fallback.period) > 1) {
		path->info->fallback.unmarked = false;
		path->info->dest.unbatched = false;
	}
}
