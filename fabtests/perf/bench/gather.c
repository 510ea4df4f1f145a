/* Many processes of one host each send one large message to this one, all at the same moment. */
#include <stdio.h>
#include <unistd.h>

#include "bench/job.h"
#include "common/fail.h"
#include "common/number.h"

#define SENDERS_MAX 1024
#define POLL_MS 100

static _Noreturn void run_sender(const struct fabric_config *config, struct control *control,
				 size_t size)
{
	struct fabric fabric;
	struct slots slots;
	fi_addr_t receiver;

	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	slots_open(&slots, &fabric, 1, size, 0);
	/* Not fabric_meet, after which each waiting sender would wake every millisecond. */
	fabric_send_name(fabric.ep, control);
	receiver = fabric_receive_name(&fabric, control);
	control_expect(control, "go");
	slot_send(slots_take(&slots), size, receiver, 0);
	for (;;) {
		transfer_poll(&fabric, POLL_MS);
		job_answer_count(&fabric, control);
	}
}

int main(int argc, char **argv)
{
	struct fabric_config config = { .sleep = true };
	struct control *children;
	struct fabric fabric;
	struct slots slots;
	size_t senders, size;
	uint64_t started_ns;

	if (argc != 4)
		fail("usage: gather PROVIDER SENDERS SIZE");
	config.provider = argv[1];
	senders = number_parse(argv[2], 1, SENDERS_MAX, "SENDERS");
	size = number_parse(argv[3], 1, 1 << 30, "SIZE");
	children = must_alloc(senders, sizeof(*children));

	fail_after(2 * JOB_PATIENCE_NS);
	job_allow_all_descriptors();
	job_preload(&config);
	for (size_t i = 0; i < senders; i++)
		if (control_fork(&children[i], JOB_PATIENCE_NS))
			run_sender(&config, &children[i], size);
	fabric_open(&fabric, &config, JOB_PATIENCE_NS);
	slots_open(&slots, &fabric, senders, size, 0);
	for (size_t i = 0; i < senders; i++) {
		fabric_meet(&fabric, &children[i]);
		slot_receive(slots_take(&slots), size, 0, 0);
	}
	started_ns = now_ns();
	for (size_t i = 0; i < senders; i++)
		control_send(&children[i], "go");
	slots_close(&slots);
	printf("{\"mb_per_s\":%g",
	       1000 * (double)(senders * size) / (double)(now_ns() - started_ns));
	job_end_report(job_count_packets(children, senders));
	_exit(0); /* the children die with us */
}
