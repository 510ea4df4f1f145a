/*
 * One bulk flow of a provider, from another network namespace to this one, beside one flow of
 * plain TCP (cubic) in the same or the opposite direction. Both receivers count over one interval.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define MESSAGE_SIZE (64 << 10)
#define WINDOW 64 /* messages: several times what the longest queue holds */
#define CONNECT_NS (3 * NS_PER_S)

static _Atomic uint64_t *tcp_bytes; /* shared; received so far */

static _Noreturn void run_sender(const struct fabric_config *config, struct control *control)
{
	struct fabric fabric;
	struct slots slots;
	fi_addr_t receiver;

	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	receiver = fabric_meet(&fabric, control);
	slots_open(&slots, &fabric, WINDOW, MESSAGE_SIZE, 0);
	for (;;) {
		if (slots.idle)
			slot_send(slots_take(&slots), MESSAGE_SIZE, receiver, 0);
		else
			transfer_poll(&fabric, 10);
		job_answer_count(&fabric, control);
	}
}

/* The two ends of a TCP connection: the first here, at address, and the second in netns. */
static void connect_tcp(struct sockaddr_in *address, const char *netns, int ends[2])
{
	int listener = (int)must_sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
	socklen_t length = sizeof(*address);
	char own_netns[32];
	FILE *own = fopen("/proc/self/ns/net", "r");

	if (!own)
		fail("cannot open /proc/self/ns/net");
	snprintf(own_netns, sizeof(own_netns), "/proc/self/fd/%d", fileno(own));
	must_sys(bind(listener, (struct sockaddr *)address, length), "bind");
	must_sys(getsockname(listener, (struct sockaddr *)address, &length), "getsockname");
	must_sys(listen(listener, 1), "listen");
	job_enter_netns(netns);
	ends[1] = (int)must_sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
	job_enter_netns(own_netns);
	must_sys(connect(ends[1], (struct sockaddr *)address, length), "connect");
	ends[0] = (int)must_sys(accept(listener, NULL, NULL), "accept");
	close(listener);
	fclose(own);
}

/* The writer starts at the line "go". */
static void fork_tcp(struct control *writer, int from, struct control *reader, int to)
{
	static char buffer[MESSAGE_SIZE];

	/* Set after connecting, when it overrides the route's congestion control. */
	must_sys(setsockopt(from, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")), "cubic");
	if (control_fork(writer, JOB_PATIENCE_NS)) {
		control_expect(writer, "go");
		for (;;)
			must_sys(write(from, buffer, sizeof(buffer)), "writing to TCP");
	}
	if (control_fork(reader, JOB_PATIENCE_NS))
		for (;;)
			*tcp_bytes +=
				must_sys(read(to, buffer, sizeof(buffer)), "reading from TCP");
}

/* Returns the bytes received. */
static uint64_t receive_for(struct slots *slots, uint64_t duration_ns)
{
	uint64_t messages = 0;

	for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns;) {
		while (slots->idle)
			slot_receive(slots_take(slots), MESSAGE_SIZE, 0, 0);
		messages += transfer_poll(slots->fabric, 1);
	}
	return messages * MESSAGE_SIZE;
}

static void measure(struct slots *slots, uint64_t duration_ns)
{
	uint64_t started_ns = now_ns(), tcp_before = *tcp_bytes;
	double own = (double)receive_for(slots, duration_ns);
	double tcp = (double)(*tcp_bytes - tcp_before),
	       elapsed_ns = (double)(now_ns() - started_ns);

	printf("{\"mbit_per_s\":%g,\"tcp_mbit_per_s\":%g", 8000 * own / elapsed_ns,
	       8000 * tcp / elapsed_ns);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct fabric_config config = { .sleep = true };
	struct control sender, tcp_writer, tcp_reader;
	struct fabric fabric;
	struct slots slots;
	uint64_t duration_ns;
	bool opposite;
	int ends[2];

	opposite = argc == 6 && !strcmp(argv[2], "opposite");
	if (argc != 6 || (!opposite && strcmp(argv[2], "same") != 0) ||
	    inet_pton(AF_INET, argv[4], &address.sin_addr) != 1)
		fail("usage: beside-tcp PROVIDER same|opposite SECONDS OWN_ADDRESS NETNS_FILE");
	config.provider = argv[1];
	duration_ns = number_parse_seconds(argv[3], "SECONDS");
	tcp_bytes = job_shared_memory(1, sizeof(*tcp_bytes));

	fail_after(2 * duration_ns + JOB_PATIENCE_NS);
	if (control_fork(&sender, JOB_PATIENCE_NS)) {
		job_enter_netns(argv[5]);
		run_sender(&config, &sender);
	}
	connect_tcp(&address, argv[5], ends);
	fork_tcp(&tcp_writer, ends[!opposite], &tcp_reader, ends[opposite]);
	fabric_open(&fabric, &config, JOB_PATIENCE_NS);
	fabric_meet(&fabric, &sender);
	slots_open(&slots, &fabric, WINDOW, MESSAGE_SIZE, 0);

	/* Connecting can take a provider longer than the measurement, so it is waited for. */
	for (uint64_t end_ns = now_ns() + CONNECT_NS; now_ns() < end_ns;)
		if (receive_for(&slots, 10 * NS_PER_MS))
			break;
	control_send(&tcp_writer, "go");
	receive_for(&slots, duration_ns / 2);
	measure(&slots, duration_ns);
	control_check(&tcp_writer);
	control_check(&tcp_reader);
	job_end_report(job_count_packets(&sender, 1));
	_exit(0); /* closing would wait for traffic that never ends */
}
