/*
 * The start of a job on one host: with no connection made yet, every endpoint sends 8 bytes to
 * every other. The kernel counts the datagrams, so a job that collapses can be stopped early.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fi_cm.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define ENDPOINTS_MAX 4096 /* in all */
#define MESSAGE_SIZE 8
#define POLL_MS 200	    /* long, or hundreds of processes would load the host just by waking */
#define LAST_ACKS_US 300000 /* the wait for what is still sent after the last arrival */
#define COLLAPSED_DATAGRAMS 40 /* for each message; the run ends there */

struct name {
	_Alignas(uint64_t) char bytes[FABRIC_NAME_MAX];
};

static size_t processes, endpoints_each, endpoints;
static struct name *names;	   /* shared; of every endpoint */
static _Atomic uint64_t *arrivals; /* shared; messages that each process has received */

static _Noreturn void run_process(const struct fabric_config *config, struct control *control,
				  size_t index)
{
	size_t first = index * endpoints_each, expected = endpoints_each * (endpoints - 1);
	struct fid_ep **eps = must_alloc(endpoints_each, sizeof(struct fid_ep *));
	fi_addr_t *peers = must_alloc(endpoints, sizeof(*peers));
	struct slots sends, receives;
	struct fabric fabric;

	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	slots_open(&sends, &fabric, expected, MESSAGE_SIZE, 0);
	slots_open(&receives, &fabric, expected, MESSAGE_SIZE, SLOTS_COLLECT);
	for (size_t i = 0; i < endpoints_each; i++) {
		size_t length = sizeof(*names);

		eps[i] = i ? fabric_add_endpoint(&fabric) : fabric.ep;
		must_fi(fi_getname(&eps[i]->fid, &names[first + i], &length), "fi_getname");
	}
	control_send(control, "ready");
	control_expect(control, "go");
	for (size_t i = 0; i < endpoints; i++)
		if (fi_av_insert(fabric.av, &names[i], 1, &peers[i], 0, NULL) != 1)
			fail("the provider refuses an address");
	for (size_t i = 0; i < endpoints_each; i++) {
		fabric.ep = eps[i];
		/* As in MPI's all-to-all, each starts with the one after itself. */
		for (size_t step = 1; step < endpoints; step++) {
			slot_receive(slots_take(&receives), MESSAGE_SIZE, 0, 0);
			slot_send(slots_take(&sends), MESSAGE_SIZE,
				  peers[(first + i + step) % endpoints], 0);
		}
	}
	for (;;) {
		arrivals[index] = expected - receives.in_flight;
		transfer_poll(&fabric, POLL_MS);
	}
}

/* By this network namespace: OutDatagrams, the fourth of the UDP counters. */
static double datagrams_sent(void)
{
	FILE *file = fopen("/proc/net/snmp", "r");
	char line[1024], *at;

	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, "Udp: ", 5) != 0 || !strchr("0123456789", line[5]))
			continue;
		fclose(file);
		at = line + 5;
		for (int skipped = 0; skipped < 3; skipped++)
			strtod(at, &at);
		return strtod(at, NULL);
	}
	fail("cannot read /proc/net/snmp");
}

/* Fails if a process has. */
static double messages_received(struct control *children)
{
	double sum = 0;

	for (size_t i = 0; i < processes; i++) {
		control_check(&children[i]);
		sum += (double)arrivals[i];
	}
	return sum;
}

static void measure(struct control *children, uint64_t limit_ns)
{
	double messages = (double)endpoints * (double)(endpoints - 1), received;
	double sent_before = datagrams_sent();
	uint64_t started_ns = now_ns(), elapsed_ns;

	for (size_t i = 0; i < processes; i++)
		control_send(&children[i], "go");
	do {
		usleep(20000);
		received = messages_received(children);
		elapsed_ns = now_ns() - started_ns;
	} while (received < messages && elapsed_ns < limit_ns &&
		 datagrams_sent() - sent_before < COLLAPSED_DATAGRAMS * messages);
	if (received < messages)
		fail("only %.0f of %.0f messages arrived, in %.1f s and %.1f datagrams a message",
		     received, messages, (double)elapsed_ns / NS_PER_S,
		     (datagrams_sent() - sent_before) / messages);
	usleep(LAST_ACKS_US);
	printf("{\"seconds\":%g,\"datagrams_each\":%g}\n", (double)elapsed_ns / NS_PER_S,
	       (datagrams_sent() - sent_before) / messages);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct fabric_config config = { .sleep = true };
	struct control *children;
	uint64_t limit_ns;

	if (argc != 5)
		fail("usage: all-to-all PROVIDER PROCESSES ENDPOINTS_EACH MOST_SECONDS");
	config.provider = argv[1];
	processes = number_parse(argv[2], 2, ENDPOINTS_MAX, "PROCESSES");
	endpoints_each = number_parse(argv[3], 1, ENDPOINTS_MAX / processes, "ENDPOINTS_EACH");
	limit_ns = number_parse_seconds(argv[4], "MOST_SECONDS");
	endpoints = processes * endpoints_each;
	names = job_shared_memory(endpoints, sizeof(*names));
	arrivals = job_shared_memory(processes, sizeof(*arrivals));
	children = must_alloc(processes, sizeof(*children));

	fail_after(limit_ns + JOB_PATIENCE_NS);
	job_allow_all_descriptors();
	job_preload(&config);
	for (size_t i = 0; i < processes; i++)
		if (control_fork(&children[i], JOB_PATIENCE_NS))
			run_process(&config, &children[i], i);
	for (size_t i = 0; i < processes; i++)
		control_expect(&children[i], "ready");
	measure(children, limit_ns);
	_exit(0); /* the children die with us */
}
