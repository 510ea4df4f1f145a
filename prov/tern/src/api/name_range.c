#include "api/name_range.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/parse.h"

bool tern_name_range_nth(const char *first, uint64_t steps, char next[TERN_NAME_RANGE_MAX])
{
	size_t len = first ? strlen(first) : 0, stem = len;
	uint64_t number;

	while (stem && first[stem - 1] >= '0' && first[stem - 1] <= '9')
		stem--;
	return stem < len && len < TERN_NAME_RANGE_MAX &&
	       tern_parse_uint(first + stem, UINT64_MAX - steps, &number) &&
	       snprintf(next, TERN_NAME_RANGE_MAX, "%.*s%0*" PRIu64, (int)stem, first,
			(int)(len - stem), number + steps) < TERN_NAME_RANGE_MAX;
}

/* Adds to a big-endian number; false if it overflows. */
static bool add(uint8_t *bytes, size_t len, uint64_t steps)
{
	while (len--) {
		unsigned int sum = bytes[len] + (uint8_t)steps;

		bytes[len] = (uint8_t)sum;
		steps = (steps >> 8) + (sum >> 8);
	}
	return !steps;
}

bool tern_name_range_nth_node(const char *first, uint64_t steps, char next[TERN_NAME_RANGE_MAX])
{
	uint8_t bytes[sizeof(struct in6_addr)];

	if (first && inet_pton(AF_INET, first, bytes) == 1)
		return add(bytes, sizeof(struct in_addr), steps) &&
		       inet_ntop(AF_INET, bytes, next, TERN_NAME_RANGE_MAX);
	if (first && inet_pton(AF_INET6, first, bytes) == 1)
		return add(bytes, sizeof(struct in6_addr), steps) &&
		       inet_ntop(AF_INET6, bytes, next, TERN_NAME_RANGE_MAX);
	return tern_name_range_nth(first, steps, next);
}
