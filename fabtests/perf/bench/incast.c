/*
 * Many senders, each a process in another network namespace, into one endpoint here. All sleep
 * while they wait, so that a few cores can run them.
 */
#include <stdio.h>
#include <unistd.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define SENDERS_MAX 64
#define MESSAGE_SIZE (64 << 10)
#define WINDOW 8		  /* messages of each sender */
#define CONNECT_NS (3 * NS_PER_S) /* a sender not heard from by then counts as starved */

static struct control controls[SENDERS_MAX];

/* Answers each line with its counts of packets. It ends by being killed when the receiver exits. */
static _Noreturn void run_sender(const struct fabric_config *config, const char *netns,
				 unsigned index)
{
	struct control *control = &controls[index];
	struct fabric fabric;
	struct slots slots;
	fi_addr_t receiver;

	job_enter_netns(netns);
	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	receiver = fabric_meet(&fabric, control);
	slots_open(&slots, &fabric, WINDOW, MESSAGE_SIZE, 0);
	control_expect(control, "go");
	for (;;) {
		if (slots.idle)
			slot_send(slots_take(&slots), MESSAGE_SIZE, receiver, index);
		else
			transfer_poll(&fabric, 10);
		job_answer_count(&fabric, control);
	}
}

/* Counts each sender's messages, and returns the time taken. */
static uint64_t receive_for(struct slots *slots, uint64_t duration_ns, uint64_t messages[])
{
	uint64_t started_ns = now_ns(), elapsed_ns;

	while ((elapsed_ns = now_ns() - started_ns) < duration_ns) {
		while (slots->idle)
			slot_receive(slots_take(slots), MESSAGE_SIZE, 0, SENDERS_MAX - 1);
		transfer_poll(slots->fabric, 1);
		while (slots->finished) {
			struct slot *slot = slots_collect(slots);

			messages[slot->tag % SENDERS_MAX]++;
			slot_release(slot);
		}
	}
	return elapsed_ns;
}

/* Connecting can take a provider longer than the measurement, so it is waited for. */
static void warm_up(struct slots *slots, unsigned senders, uint64_t duration_ns)
{
	uint64_t messages[SENDERS_MAX] = { 0 }, waited_ns = 0;

	for (unsigned i = 0; i < senders; i++)
		while (!messages[i] && waited_ns < CONNECT_NS)
			waited_ns += receive_for(slots, 10 * NS_PER_MS, messages);
	receive_for(slots, duration_ns, messages);
}

/* Resends are counted from the start, so that the first rush is included. */
static void report(unsigned senders, const uint64_t messages[], uint64_t elapsed_ns)
{
	double sum = 0, squares = 0;

	for (unsigned i = 0; i < senders; i++) {
		sum += (double)messages[i];
		squares += (double)messages[i] * (double)messages[i];
	}
	printf("{\"mbit_per_s\":%g,\"jain\":%g", 8000 * sum * MESSAGE_SIZE / (double)elapsed_ns,
	       sum > 0 ? sum * sum / (senders * squares) : 0);
	job_end_report(job_count_packets(controls, senders));
}

int main(int argc, char **argv)
{
	uint64_t messages[SENDERS_MAX] = { 0 }, duration_ns;
	struct fabric_config config = { .sleep = true };
	struct fabric fabric;
	struct slots slots;
	unsigned senders;

	if (argc != 5)
		fail("usage: incast PROVIDER SENDERS SECONDS NETNS_FILE");
	config.provider = argv[1];
	senders = (unsigned)number_parse(argv[2], 1, SENDERS_MAX, "SENDERS");
	duration_ns = number_parse_seconds(argv[3], "SECONDS");
	fail_after(2 * duration_ns + JOB_PATIENCE_NS);
	for (unsigned i = 0; i < senders; i++)
		if (control_fork(&controls[i], JOB_PATIENCE_NS))
			run_sender(&config, argv[4], i);
	fabric_open(&fabric, &config, JOB_PATIENCE_NS);
	for (unsigned i = 0; i < senders; i++)
		fabric_meet(&fabric, &controls[i]);
	slots_open(&slots, &fabric, (size_t)senders * WINDOW, MESSAGE_SIZE, SLOTS_COLLECT);
	for (unsigned i = 0; i < senders; i++)
		control_send(&controls[i], "go");
	warm_up(&slots, senders, duration_ns / 2);
	report(senders, messages, receive_for(&slots, duration_ns, messages));
	_exit(0); /* closing would wait for traffic that never ends */
}
