/* What the processes of one host cost, once each has talked to every other. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

#include "bench/job.h"
#include "bench/scale.h"
#include "common/fail.h"
#include "common/statistics.h"

#define MESSAGE_SIZE 4096 /* too long for a ring, so it takes shared blocks too */
#define TURNS 5

struct name {
	_Alignas(uint64_t) char bytes[FABRIC_NAME_MAX];
};

static struct name *names; /* shared; of every process */

/* Of the whole host. */
static double shared_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	char line[128];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "Shmem:", 6)) {
			fclose(file);
			return 1024 * strtod(line + 6, NULL);
		}
	}
	fail("cannot read /proc/meminfo");
}

static void open_process(struct fabric *fabric, const struct fabric_config *config, size_t index)
{
	size_t length = sizeof(*names);

	fabric_open(fabric, config, SCALE_PATIENCE_NS);
	must_fi(fi_getname(&fabric->ep->fid, &names[index], &length), "fi_getname");
}

/* One message each way between every two of the first count processes. */
static void talk(struct fabric *fabric, size_t index, size_t count)
{
	struct slots slots;

	slots_open(&slots, fabric, 2 * count, MESSAGE_SIZE, 0);
	for (size_t step = 1; step < count; step++) {
		fi_addr_t peer;

		if (fi_av_insert(fabric->av, &names[(index + step) % count], 1, &peer, 0, NULL) !=
		    1)
			fail("the provider refuses an address");
		slot_receive(slots_take(&slots), MESSAGE_SIZE, count, 0);
		slot_send(slots_take(&slots), MESSAGE_SIZE, peer, count);
	}
	slots_close(&slots);
}

static _Noreturn void run_child(struct fabric_config *config, struct control *control, size_t index)
{
	struct fabric fabric;

	config->sleep = true;
	open_process(&fabric, config, index);
	for (;;) {
		control_send(control, "ready");
		char *rest = control_expect(control, "talk");

		talk(&fabric, index, control_number(&rest, 2, UINT32_MAX));
	}
}

static void connect_all(struct fabric *fabric, struct control *children, size_t count)
{
	struct fi_tern_ep_stats stats;

	for (size_t i = 1; i < count; i++)
		control_send(&children[i], "talk %zu", count);
	talk(fabric, 0, count);
	for (size_t i = 1; i < count; i++)
		control_expect(&children[i], "ready");
	scale_settle(fabric);
	if (statistics_of_endpoint(fabric, &stats) && stats.local_peers != count - 1)
		fail("not every peer is reached through shared memory");
}

void scale_local(struct fabric_config *config, size_t count)
{
	struct control *children = must_alloc(count, sizeof(*children));
	double one_ns = INFINITY, many_ns = INFINITY, before = shared_bytes();
	struct fabric lone, crowded;

	names = job_shared_memory(count, sizeof(*names));
	job_preload(config);
	for (size_t i = 1; i < count; i++)
		if (control_fork(&children[i], 5 * SCALE_PATIENCE_NS))
			run_child(config, &children[i], i);
	for (size_t i = 1; i < count; i++)
		control_expect(&children[i], "ready");
	open_process(&lone, config, 0);
	connect_all(&lone, children, 2);
	open_process(&crowded, config, 0);
	connect_all(&crowded, children, count);
	/* In turns, since the machine's speed drifts. */
	for (int turn = 0; turn < TURNS; turn++) {
		one_ns = fmin(one_ns, scale_empty_poll_ns(&lone));
		many_ns = fmin(many_ns, scale_empty_poll_ns(&crowded));
	}
	printf("{\"mib_each\":%g,\"poll_one_ns\":%g,\"poll_many_ns\":%g,\"ratio\":%g}\n",
	       (shared_bytes() - before) / (double)count / (1 << 20), one_ns, many_ns,
	       many_ns / one_ns);
}
