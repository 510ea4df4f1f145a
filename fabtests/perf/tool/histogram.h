/* Percentiles of any number of durations, in fixed memory and to better than 0.5%. */
#pragma once
#include <stdint.h>

/* Each doubling of the duration is split into 2^HISTOGRAM_BITS buckets. */
#define HISTOGRAM_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

struct histogram { /* all zeroes is empty */
	uint64_t count, max_ns;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t duration_ns);

/* The duration that `per_mille` thousandths of the samples do not exceed; 0 without samples. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned per_mille);
