#include "common/number.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/fail.h"

uint64_t number_parse(const char *text, uint64_t least, uint64_t most, const char *what)
{
	static const char units[] = "KMG";
	const char *unit;
	unsigned shift = 0;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (unsigned)(unit - units + 1);
		end++;
	}
	if (!isdigit((unsigned char)*text) || *end || errno || value > most >> shift ||
	    value << shift < least)
		fail("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", what,
		     least, most, text);
	return value << shift;
}

uint64_t number_parse_seconds(const char *text, const char *what)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= 0.001 && seconds <= NUMBER_SECONDS_MAX))
		fail("%s must be from 0.001 to %d seconds, not \"%s\"", what, NUMBER_SECONDS_MAX,
		     text);
	return (uint64_t)(seconds * NS_PER_S);
}
