/*
 * Round trips to a healthy peer in another network namespace, while one message waits for each of
 * many addresses of our subnet at which no host answers ARP.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define HOSTS_MAX 1000
#define MESSAGE_SIZE 8
#define PAUSE_US 1000 /* between round trips */
#define WARM_UP_NS (100 * NS_PER_MS)

static char outgoing[MESSAGE_SIZE], incoming[MESSAGE_SIZE];
static struct fi_context2 ping, pong, to_hosts_off[HOSTS_MAX];

static _Noreturn void run_echo(const struct fabric_config *config, struct control *control)
{
	struct fabric fabric;
	struct slots slots;
	fi_addr_t peer;

	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	peer = fabric_meet(&fabric, control);
	slots_open(&slots, &fabric, 1, MESSAGE_SIZE, 0);
	for (;;) {
		slot_receive(slots_take(&slots), MESSAGE_SIZE, 0, 0);
		slot_send(slots_take(&slots), MESSAGE_SIZE, peer, 0);
	}
}

/* Whether an operation with the healthy peer has completed. The others may fail. */
static bool poll_healthy(struct fabric *fabric)
{
	struct fi_cq_tagged_entry entry;
	struct fi_cq_err_entry error = { 0 };
	ssize_t ret = fi_cq_sread(fabric->cq, &entry, 1, NULL, 100);

	if (ret == -FI_EAVAIL) {
		must_fi(fi_cq_readerr(fabric->cq, &error, 0), "fi_cq_readerr");
		if (error.op_context == &ping || error.op_context == &pong)
			fail("an operation with the healthy peer failed: %s",
			     fi_strerror(error.err));
	}
	return ret == 1 && (entry.op_context == &ping || entry.op_context == &pong);
}

static void post_send(struct fabric *fabric, fi_addr_t peer, struct fi_context2 *context)
{
	must_fi(fi_tsend(fabric->ep, outgoing, MESSAGE_SIZE, NULL, peer, 0, context), "fi_tsend");
}

static uint64_t worst_round_trip_ns(struct fabric *fabric, fi_addr_t peer, uint64_t duration_ns)
{
	uint64_t worst_ns = 0;

	for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns; usleep(PAUSE_US)) {
		uint64_t started_ns = now_ns(), took_ns;

		must_fi(fi_trecv(fabric->ep, incoming, MESSAGE_SIZE, NULL, FI_ADDR_UNSPEC, 0, 0,
				 &pong),
			"fi_trecv");
		post_send(fabric, peer, &ping);
		for (int completed = 0; completed < 2;)
			completed += poll_healthy(fabric);
		took_ns = now_ns() - started_ns;
		worst_ns = took_ns > worst_ns ? took_ns : worst_ns;
	}
	return worst_ns;
}

static void send_to_hosts_off(struct fabric *fabric, struct in_addr first, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct sockaddr_in name = {
			.sin_family = AF_INET,
			.sin_port = htons(7471),
			.sin_addr.s_addr = htonl(ntohl(first.s_addr) + (uint32_t)i),
		};
		fi_addr_t host;

		if (fi_av_insert(fabric->av, &name, 1, &host, 0, NULL) != 1)
			fail("the provider refuses an IPv4 address");
		post_send(fabric, host, &to_hosts_off[i]);
	}
}

int main(int argc, char **argv)
{
	struct fabric_config config = { .sleep = true };
	uint64_t duration_ns, before_ns, during_ns;
	struct control control;
	struct fabric fabric;
	struct in_addr first;
	fi_addr_t healthy;
	size_t count;

	if (argc != 6 || inet_pton(AF_INET, argv[2], &first) != 1)
		fail("usage: hosts-off PROVIDER FIRST_ADDRESS HOSTS SECONDS NETNS_FILE");
	config.provider = argv[1];
	count = number_parse(argv[3], 1, HOSTS_MAX, "HOSTS");
	duration_ns = number_parse_seconds(argv[4], "SECONDS");

	fail_after(2 * duration_ns + JOB_PATIENCE_NS);
	if (control_fork(&control, JOB_PATIENCE_NS)) {
		job_enter_netns(argv[5]);
		run_echo(&config, &control);
	}
	fabric_open(&fabric, &config, JOB_PATIENCE_NS);
	healthy = fabric_meet(&fabric, &control);
	worst_round_trip_ns(&fabric, healthy, WARM_UP_NS);
	before_ns = worst_round_trip_ns(&fabric, healthy, duration_ns / 4);
	send_to_hosts_off(&fabric, first, count);
	during_ns = worst_round_trip_ns(&fabric, healthy, duration_ns);
	printf("{\"before_ms\":%g,\"worst_ms\":%g}\n", (double)before_ns / NS_PER_MS,
	       (double)during_ns / NS_PER_MS);
	fflush(stdout);
	_exit(0); /* closing would wait for the hosts that are off */
}
