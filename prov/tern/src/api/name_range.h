/* The consecutive node and service names that fi_av_insertsym takes. */
#pragma once
#include "util/base.h"

/* A host name has at most 253 characters. */
#define TERN_NAME_RANGE_MAX 256

/*
 * Adds steps to the number that ends a name, keeping its width: node09, node10. False if first is
 * NULL, ends in no number, or the result is too large.
 */
bool tern_name_range_nth(const char *first, uint64_t steps, char next[TERN_NAME_RANGE_MAX]);

/* The same, but a numeric IPv4 or IPv6 address counts as one number: 10.0.0.255, 10.0.1.0. */
bool tern_name_range_nth_node(const char *first, uint64_t steps, char next[TERN_NAME_RANGE_MAX]);
