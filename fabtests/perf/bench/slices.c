/*
 * One contender of a paired comparison: a leader here, and a follower in another network namespace.
 * Once they are connected it prints "ready". For each line of input it then runs one slice, and
 * prints the figure and the cores' distance before and after. In between, both processes sleep.
 */
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/distance.h"
#include "bench/job.h"
#include "bench/workload.h"
#include "common/fail.h"
#include "common/number.h"

#define USAGE                                                                                      \
	"usage: slices PROVIDER latency|stream|exchange SIZE WINDOW PEERS SECONDS NETNS_FILE CORE"
#define WARM_UP_NS (10 * NS_PER_MS) /* refills the caches, and windows that shrank while idle */
#define WINDOW_MAX 1024

static struct {
	struct distance distance;
	/* Written before that step is sent, so the follower knows once it has received it. */
	_Atomic uint64_t last_step;
	_Atomic uint64_t arrivals;
	sem_t start;
} * shared;

static struct workload load;
static uint64_t steps;

/* Waits for the other side, which may need our provider to finish its sends. */
static void meet(void)
{
	static uint64_t meetings;

	workload_finish_sends(&load);
	shared->arrivals++;
	for (meetings++; shared->arrivals < 2 * meetings;)
		workload_poll(&load);
}

static double lead_for(uint64_t duration_ns)
{
	uint64_t started_ns = now_ns(), steps_before = steps;
	bool last;

	do {
		steps++;
		last = now_ns() - started_ns >= duration_ns;
		if (last)
			shared->last_step = steps;
		workload_step(&load);
	} while (!last);
	return workload_figure(&load, steps - steps_before, now_ns() - started_ns);
}

static void warm_up(uint64_t duration_ns)
{
	for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns; steps++)
		workload_step(&load);
}

/* The line is valid until the next slice. */
static const char *lead_slice(uint64_t duration_ns)
{
	static char line[128];
	double before_ns, figure;

	fail_after(duration_ns + 2 * JOB_PATIENCE_NS);
	sem_post(&shared->start);
	meet();
	before_ns = distance_measure_ns(&shared->distance);
	warm_up(duration_ns < WARM_UP_NS ? duration_ns : WARM_UP_NS);
	figure = lead_for(duration_ns);
	meet();
	snprintf(line, sizeof(line), "%g %.1f %.1f", figure, before_ns,
		 distance_measure_ns(&shared->distance));
	alarm(0);
	return line;
}

static void follow_slice(void)
{
	while (sem_wait(&shared->start))
		;
	meet();
	distance_answer(&shared->distance);
	do
		workload_step(&load);
	while (++steps != shared->last_step);
	meet();
	distance_answer(&shared->distance);
}

static void parse_workload(char **words)
{
	if (!strcmp(words[0], "stream"))
		load.kind = WORKLOAD_STREAM;
	else if (!strcmp(words[0], "exchange"))
		load.kind = WORKLOAD_EXCHANGE;
	else if (strcmp(words[0], "latency") != 0)
		fail(USAGE);
	load.size = number_parse(words[1], 1, 1 << 30, "SIZE");
	load.window = number_parse(words[2], 1, WINDOW_MAX, "WINDOW");
	load.peers = number_parse(words[3], 1, WORKLOAD_PEERS_MAX, "PEERS");
}

int main(int argc, char **argv)
{
	struct control control;
	uint64_t duration_ns;
	cpu_set_t core = { 0 };
	char request[16];

	if (argc != 9)
		fail(USAGE);
	parse_workload(argv + 2);
	duration_ns = number_parse_seconds(argv[6], "SECONDS");
	CPU_SET(number_parse(argv[8], 0, CPU_SETSIZE - 1, "CORE"), &core);
	shared = job_shared_memory(1, sizeof(*shared));
	must_sys(sem_init(&shared->start, 1, 0), "sem_init");

	job_allow_all_descriptors();
	load.leader = !control_fork(&control, JOB_PATIENCE_NS);
	if (!load.leader) {
		job_enter_netns(argv[7]);
		must_sys(sched_setaffinity(0, sizeof(core), &core), "moving to CORE");
	}
	workload_open(&load, argv[1], &control);
	while (!load.leader)
		follow_slice();

	lead_slice(duration_ns < WARM_UP_NS ? duration_ns : WARM_UP_NS); /* connects */
	setlinebuf(stdout);
	puts("ready");
	while (fgets(request, sizeof(request), stdin))
		puts(lead_slice(duration_ns));
	_exit(0); /* the follower dies with us */
}
