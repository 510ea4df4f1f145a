#include "harness/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int64_t ms)
{
	struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 };

	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}

static int slowdown(void)
{
	const char *text = getenv("TERN_TEST_SLOWDOWN");
	long factor = text ? strtol(text, NULL, 10) : 1;

	return factor >= 1 && factor <= 1000 ? (int)factor : 1;
}

int patience_ms(void)
{
	return 60000 * slowdown();
}

int short_timeout_ms(void)
{
	return 1000 * slowdown();
}
