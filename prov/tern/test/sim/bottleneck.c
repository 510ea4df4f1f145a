#include "sim/bottleneck.h"

static uint64_t time_for_ns(uint64_t bytes, uint64_t bits_per_second)
{
	return bytes * 8 * TERN_SECOND / bits_per_second;
}

uint64_t sim_bottleneck_pass(struct sim_bottleneck *bottleneck, uint32_t len, bool *marked)
{
	uint64_t rate = bottleneck->bits_per_second;
	uint64_t queued_ns = tern_excess(bottleneck->busy_until_ns, sim_now_ns);

	*marked = false;
	if (!rate)
		return sim_now_ns;
	if (queued_ns + time_for_ns(len, rate) > time_for_ns(bottleneck->queue_bytes, rate))
		return TERN_NEVER;
	*marked = bottleneck->mark_bytes && queued_ns > time_for_ns(bottleneck->mark_bytes, rate);
	return bottleneck->busy_until_ns = sim_now_ns + queued_ns + time_for_ns(len, rate);
}

bool sim_policer_admits(struct sim_policer *policer, uint32_t len)
{
	uint64_t rate = policer->bits_per_second, full_at_ns;

	if (!rate)
		return true;
	full_at_ns = tern_max(policer->full_at_ns, sim_now_ns) + time_for_ns(len, rate);
	if (full_at_ns > sim_now_ns + time_for_ns(policer->burst_bytes, rate))
		return false;
	policer->full_at_ns = full_at_ns;
	return true;
}
