#include "tool/histogram.h"

#include <sys/param.h>

#define STEPS (1U << HISTOGRAM_BITS)

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
	unsigned shift = 63 - HISTOGRAM_BITS - (unsigned)__builtin_clzll(duration_ns | STEPS);

	histogram->buckets[(uint64_t)shift * STEPS + (duration_ns >> shift)]++;
	histogram->count++;
	if (duration_ns > histogram->max_ns)
		histogram->max_ns = duration_ns;
}

static uint64_t middle_of(unsigned bucket)
{
	unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

	return ((uint64_t)(bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned per_mille)
{
	uint64_t rank = (histogram->count * per_mille + 999) / 1000, seen = 0;

	for (unsigned bucket = 0; rank < histogram->count; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen >= rank)
			return MIN(middle_of(bucket), histogram->max_ns);
	}
	return histogram->max_ns;
}
