#include "bench/scale.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define SETTLE_NS (100 * NS_PER_MS)
#define POLL_TIMING_NS (200 * NS_PER_MS)
#define POLLS_PER_TRY 1000
#define RUN_LIMIT_NS (120 * NS_PER_S)

bool scale_open_pair(struct pair *pair, const struct fabric_config *config)
{
	bool child = control_fork(&pair->control, SCALE_PATIENCE_NS);
	struct slots slots;

	fabric_open(&pair->fabric, config, SCALE_PATIENCE_NS);
	pair->peer = fabric_meet(&pair->fabric, &pair->control);
	slots_open(&slots, &pair->fabric, 1, 1, 0);
	if (child)
		slot_send(slots_take(&slots), 1, pair->peer, 0);
	else
		slot_receive(slots_take(&slots), 1, 0, 0);
	slots_close(&slots);
	return child;
}

void scale_settle(struct fabric *fabric)
{
	for (uint64_t started_ns = now_ns(); now_ns() - started_ns < SETTLE_NS;)
		transfer_poll(fabric, 0);
}

double scale_resident_bytes(void)
{
	/* Unlike statm, which sums counters lazily, this walks the page tables. */
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	char line[128];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "Rss:", 4)) {
			fclose(file);
			return 1024 * strtod(line + 4, NULL);
		}
	}
	fail("cannot read /proc/self/smaps_rollup");
}

double scale_empty_poll_ns(struct fabric *fabric)
{
	uint64_t started_ns = now_ns(), before_ns = started_ns, best_ns = UINT64_MAX;

	while (before_ns - started_ns < POLL_TIMING_NS) {
		uint64_t took_ns;

		for (int i = 0; i < POLLS_PER_TRY; i++)
			transfer_poll(fabric, 0);
		took_ns = now_ns() - before_ns;
		best_ns = took_ns < best_ns ? took_ns : best_ns;
		before_ns += took_ns;
	}
	return (double)best_ns / POLLS_PER_TRY;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(struct fabric_config *config, size_t count);
	} measurements[] = {
		{ "flood", scale_flood },	  { "matching", scale_matching },
		{ "peers", scale_peers },	  { "endpoints", scale_endpoints },
		{ "addresses", scale_addresses }, { "idle", scale_idle },
		{ "local_peers", scale_local },
	};

	job_allow_all_descriptors();
	fail_after(RUN_LIMIT_NS);
	for (size_t i = 0; argc == 4 && i < sizeof(measurements) / sizeof(*measurements); i++) {
		if (strcmp(argv[2], measurements[i].name) != 0)
			continue;
		measurements[i].run(&(struct fabric_config){ .provider = argv[1] },
				    number_parse(argv[3], 4, 1 << 23, "COUNT"));
		fflush(stdout);
		_exit(0); /* the children die with us, and closing is not what is measured */
	}
	fail("usage: scale PROVIDER flood|matching|peers|local_peers|endpoints|addresses|idle "
	     "COUNT");
}
