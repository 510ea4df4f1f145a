/* What things that do nothing cost: peers, endpoints, addresses, and a wait. */
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/scale.h"
#include "common/fail.h"
#include "common/statistics.h"

#define CROWD_ENDPOINTS 250 /* in each process, which keeps it below usual descriptor limits */
#define CONNECT_BATCH 10    /* peers that connect at once, so that few are active together */
#define INSERT_BATCH 1000

/* A process of many endpoints. It connects as many as it is told to, and never says goodbye. */
static _Noreturn void run_crowd(const struct fabric_config *config, struct control *control,
				size_t count)
{
	struct fid_ep *eps[CROWD_ENDPOINTS] = { 0 };
	struct fabric fabric;
	struct slots slots;
	fi_addr_t hub;

	fabric_open(&fabric, config, SCALE_PATIENCE_NS);
	hub = fabric_receive_name(&fabric, control);
	for (size_t i = 0; i < count; i++) {
		eps[i] = i ? fabric_add_endpoint(&fabric) : fabric.ep;
		fabric_send_name(eps[i], control);
	}
	slots_open(&slots, &fabric, CONNECT_BATCH, 1, 0);
	fabric.inject_size = 0; /* a send that completes is known to have connected */
	for (size_t next = 0; next < count;) {
		char *rest = control_expect(control, "connect");

		for (uint64_t left = control_number(&rest, 1, count - next); left; left--) {
			fabric.ep = eps[next++];
			slot_send(slots_take(&slots), 1, hub, 0);
		}
		while (slots.in_flight)
			transfer_wait(&fabric);
	}
	for (;;)
		pause();
}

static size_t crowd_size(size_t peers, size_t crowd)
{
	size_t left = peers - crowd * CROWD_ENDPOINTS;

	return left < CROWD_ENDPOINTS ? left : CROWD_ENDPOINTS;
}

static void connect_some(struct slots *slots, struct control *crowd, size_t count)
{
	control_send(crowd, "connect %zu", count);
	while (count--)
		slot_receive(slots_take(slots), 1, 0, 0);
	while (slots->in_flight)
		transfer_wait(slots->fabric);
}

void scale_peers(struct fabric_config *config, size_t count)
{
	size_t crowds = (count + CROWD_ENDPOINTS - 1) / CROWD_ENDPOINTS;
	struct control *controls = must_alloc(crowds, sizeof(*controls));
	double one_ns, many_ns, growth;
	struct fi_tern_ep_stats stats;
	struct fabric fabric;
	struct slots slots;

	for (size_t i = 0; i < crowds; i++)
		if (control_fork(&controls[i], 5 * SCALE_PATIENCE_NS))
			run_crowd(config, &controls[i], crowd_size(count, i));
	fabric_open(&fabric, config, SCALE_PATIENCE_NS);
	for (size_t i = 0; i < crowds; i++) {
		fabric_send_name(fabric.ep, &controls[i]);
		for (size_t left = crowd_size(count, i); left; left--)
			fabric_receive_name(&fabric, &controls[i]);
	}
	slots_open(&slots, &fabric, CONNECT_BATCH, 1, 0);
	connect_some(&slots, &controls[0], 1);
	scale_settle(&fabric);
	one_ns = scale_empty_poll_ns(&fabric);
	growth = -scale_resident_bytes();
	for (size_t i = 0; i < crowds; i++)
		connect_some(&slots, &controls[i], crowd_size(count, i) - (i == 0));
	scale_settle(&fabric);
	many_ns = scale_empty_poll_ns(&fabric);
	growth += scale_resident_bytes();
	if (statistics_of_endpoint(&fabric, &stats) && stats.peers != count)
		fail("%" PRIu64 " of %zu peers are still connected", stats.peers, count);
	printf("{\"bytes_each\":%g,\"poll_one_ns\":%g,\"poll_many_ns\":%g,\"ratio\":%g}\n",
	       growth / (double)(count - 1), one_ns, many_ns, many_ns / one_ns);
	free(controls);
}

void scale_endpoints(struct fabric_config *config, size_t count)
{
	double one_ns, many_ns, growth;
	struct fabric fabric;

	fabric_open(&fabric, config, SCALE_PATIENCE_NS);
	one_ns = scale_empty_poll_ns(&fabric);
	growth = -scale_resident_bytes();
	for (size_t i = 1; i < count; i++)
		fabric_add_endpoint(&fabric);
	scale_settle(&fabric);
	many_ns = scale_empty_poll_ns(&fabric);
	growth += scale_resident_bytes();
	printf("{\"kib_each\":%g,\"poll_one_ns\":%g,\"poll_many_ns\":%g,\"ratio\":%g}\n",
	       growth / 1024 / (double)(count - 1), one_ns, many_ns, many_ns / one_ns);
}

/* Inserts the loopback addresses numbered `first` to `end`, and returns the CPU time taken. */
static double insert_ns(struct fabric *fabric, size_t first, size_t end)
{
	uint64_t started_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	struct sockaddr_in names[INSERT_BATCH];
	fi_addr_t inserted[INSERT_BATCH];

	while (first < end) {
		int count = 0;

		for (; count < INSERT_BATCH && first < end; count++, first++)
			names[count] = (struct sockaddr_in){
				.sin_family = AF_INET,
				.sin_port = htons((uint16_t)(20000 + first % 64)),
				.sin_addr.s_addr = htonl(INADDR_LOOPBACK + (uint32_t)(first / 64)),
			};
		if (fi_av_insert(fabric->av, names, (size_t)count, inserted, 0, NULL) != count)
			fail("the provider refuses an address after about %zu", first);
	}
	return (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns);
}

/* The ratio is of the time for each address, all against the first quarter: 4 if quadratic. */
void scale_addresses(struct fabric_config *config, size_t count)
{
	double quarter_ns, all_ns, growth;
	struct fabric fabric;

	fabric_open(&fabric, config, SCALE_PATIENCE_NS);
	if (fabric.info->addr_format != FI_SOCKADDR_IN)
		fail("this needs a provider with IPv4 addresses");
	growth = -scale_resident_bytes();
	quarter_ns = insert_ns(&fabric, 0, count / 4);
	all_ns = quarter_ns + insert_ns(&fabric, count / 4, count);
	growth += scale_resident_bytes();
	printf("{\"bytes_each\":%g,\"ns_each\":%g,\"ratio\":%g}\n", growth / (double)count,
	       all_ns / (double)count, all_ns / (4 * quarter_ns));
}

/* The share of a core that the whole process uses in a wait that follows traffic. */
void scale_idle(struct fabric_config *config, size_t count)
{
	uint64_t started_ns, cpu_ns;
	struct pair pair;

	config->sleep = true;
	if (scale_open_pair(&pair, config))
		for (;;)
			transfer_poll(&pair.fabric, 1000);
	started_ns = now_ns();
	cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	while (now_ns() - started_ns < count * NS_PER_MS)
		transfer_poll(&pair.fabric, (int)count);
	cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
	printf("{\"cpu_percent\":%g}\n", 100 * (double)cpu_ns / (double)(now_ns() - started_ns));
}
