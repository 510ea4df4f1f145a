/* Runs the worlds of a range of seeds, and says how to replay the one that fails. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim/scenario.h"
#include "sim/world.h"

#define SEED_SECONDS 300 /* of real time: only a loop inside one call takes this long */

/* Present when a sanitizer is linked in. */
void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

static char advice[4096];

static void advise(void)
{
	ssize_t written = write(STDERR_FILENO, advice, strlen(advice));

	(void)written;
}

static void on_signal(int number)
{
	advise();
	signal(number, SIG_DFL);
	raise(number);
}

static void catch_failures(void)
{
	signal(SIGABRT, on_signal);
	signal(SIGALRM, on_signal);
	if (__sanitizer_set_death_callback) {
		__sanitizer_set_death_callback(advise);
		return;
	}
	signal(SIGSEGV, on_signal);
	signal(SIGBUS, on_signal);
	signal(SIGFPE, on_signal);
}

static bool parse(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && !errno;
}

int main(int argc, char **argv)
{
	struct sim_totals totals = { 0 };
	uint64_t first, count = 1;

	sim_tracing = argc > 1 && !strcmp(argv[1], "--trace");

	char **args = argv + 1 + sim_tracing;
	int arg_count = argc - 1 - sim_tracing;

	if (arg_count < 1 || arg_count > 2 || !parse(args[0], &first) ||
	    (arg_count == 2 && !parse(args[1], &count))) {
		fprintf(stderr, "usage: %s [--trace] FIRST_SEED [COUNT]\n", argv[0]);
		return 2;
	}

	catch_failures();
	for (uint64_t seed = first; seed - first < count; seed++) {
		snprintf(advice, sizeof(advice),
			 "seed %" PRIu64 " failed; replay it with: %s --trace %" PRIu64 "\n", seed,
			 argv[0], seed);
		alarm(SEED_SECONDS);
		sim_scenario_run(seed, &totals);
	}
	advice[0] = '\0';
	printf("%" PRIu64 " seeds passed: %" PRIu64 " operations succeeded, %" PRIu64
	       " failed for a reason, %" PRIu64 " datagrams\n",
	       count, totals.succeeded, totals.failed, totals.datagrams);
	return 0;
}
