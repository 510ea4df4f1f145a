/* Numbers on command lines. Text that is no number, or is out of range, fails naming `what`. */
#pragma once
#include <stdint.h>

/* A whole number, with an optional K, M or G for powers of 1,024. */
uint64_t number_parse(const char *text, uint64_t least, uint64_t most, const char *what);

#define NUMBER_SECONDS_MAX 3600

/* Seconds, from a millisecond to an hour, as nanoseconds. */
uint64_t number_parse_seconds(const char *text, const char *what);
