/* Data that shows a wrong, missing or misplaced byte. Each seed gives other data. */
#pragma once
#include "harness/check.h"

#define CHECK_PATTERN(buf, len, seed) pattern_check(HERE, buf, len, seed)
#define CHECK_ZERO(buf, len) zero_check(HERE, buf, len)

/* Spreads the bits of value over the result, so that counting gives random numbers. */
uint64_t scramble(uint64_t value);

void pattern_fill(void *buf, size_t len, uint64_t seed);
void pattern_check(const char *where, const void *buf, size_t len, uint64_t seed);
void zero_check(const char *where, const void *buf, size_t len);
