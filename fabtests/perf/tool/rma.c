/*
 * Latency, rate and bandwidth of RMA. The client keeps the time, and a write counts once it is in
 * the server's memory. Each slot has its own part of that memory when data is checked.
 */
#include <inttypes.h>

#include <rdma/fi_rma.h>

#include "common/clock.h"
#include "common/fail.h"
#include "tool/pacer.h"
#include "tool/pattern.h"

/* In a slot's number: the checked write has finished, and is being read back. */
#define READING_BACK (UINT64_C(1) << 63)

struct initiator {
	const struct test *test;
	struct session *session;
	struct slots data;
	struct pacer pacer;
	uint64_t address, key;
	uint64_t started;
};

static void post(struct initiator *initiator, struct slot *slot, enum test_op op)
{
	struct slots *set = slot->set;
	struct iovec local = { slot->buffer, initiator->test->size };
	struct fi_rma_iov remote = { initiator->address + (uint64_t)(slot->buffer - set->memory),
				     local.iov_len, initiator->key };
	struct fi_msg_rma msg = {
		.msg_iov = &local,
		.desc = &set->descriptor,
		.iov_count = 1,
		.addr = initiator->session->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = slot,
	};
	ssize_t ret;

	while ((ret = op == OP_READ ? fi_readmsg(set->fabric->ep, &msg, FI_COMPLETION)
				    : fi_writemsg(set->fabric->ep, &msg,
						  FI_COMPLETION | FI_DELIVERY_COMPLETE)))
		transfer_retry(set->fabric, ret, test_op_names[op]);
	set->in_flight++;
}

/* First overwrites the buffer with another pattern, so that a read that places nothing shows. */
static void read_checked(struct initiator *initiator, struct slot *slot, uint64_t expected)
{
	pattern_fill(slot->buffer, initiator->test->size, expected + 1);
	slot->number = expected | READING_BACK;
	post(initiator, slot, OP_READ);
}

static void start_one(struct initiator *initiator)
{
	const struct test *test = initiator->test;
	struct slot *slot = slots_take(&initiator->data);

	if (test->check && test->op == OP_READ) {
		read_checked(initiator, slot, (uint64_t)(slot - initiator->data.all));
		return;
	}
	if (test->check) {
		slot->number = test->window + initiator->started++;
		pattern_fill(slot->buffer, test->size, slot->number);
	}
	post(initiator, slot, test->op);
}

static void finish_one(struct initiator *initiator)
{
	struct slot *slot = slots_collect(&initiator->data);

	if (initiator->test->check) {
		for (; !(slot->number & READING_BACK); slot = slots_collect(&initiator->data))
			read_checked(initiator, slot, slot->number);
		pattern_verify(slot->buffer, initiator->test->size, slot->number & ~READING_BACK);
	}
	slot_release(slot);
	initiator->pacer.finished++;
}

static void run_for(struct initiator *initiator, uint64_t duration_ns, struct result *result)
{
	struct pacer *pacer = &initiator->pacer;
	uint64_t count;

	*result = (struct result){ 0 };
	pacer_start(pacer, duration_ns);
	while ((count = pacer_refill(pacer))) {
		while (count--)
			start_one(initiator);
		while (pacer->finished < pacer->refill_at)
			finish_one(initiator);
		if (initiator->test->kind == TEST_LATENCY)
			histogram_add(&result->round_trips, now_ns() - pacer->refilled_ns);
	}
	while (pacer->finished < pacer->allowed)
		finish_one(initiator);
	pacer_result(pacer, result);
}

void rma_client(const struct test *test, struct session *session, struct result *result)
{
	struct initiator initiator = { .test = test, .session = session };
	char *rest;

	test_open_slots(test, session, &initiator.data, SLOTS_COLLECT);
	rest = control_expect(&session->control, "ready");
	initiator.address = control_number(&rest, 0, UINT64_MAX);
	initiator.key = control_number(&rest, 0, UINT64_MAX);
	pacer_init(&initiator.pacer, test);
	run_for(&initiator, test_warm_up_ns(test), result);
	run_for(&initiator, test->duration_ns, result);
	slot_send(slots_take(&initiator.data), 0, session->peer, TAG_SIGNAL);
	slots_close(&initiator.data);
}

void rma_server(const struct test *test, struct session *session)
{
	struct fabric *fabric = &session->fabric;
	bool absolute = fabric->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	uint64_t patience_ns = fabric->patience_ns;
	struct slots region;

	test_open_slots(test, session, &region, 0);
	if (!region.mr)
		fail("the client asks for RMA without having announced it");
	for (size_t i = 0; test->check && i < test->window; i++)
		pattern_fill(region.all[i].buffer, test->size, i);
	slot_receive(slots_take(&region), 0, TAG_SIGNAL, 0);
	control_send(&session->control, "ready %" PRIuPTR " %" PRIu64,
		     absolute ? (uintptr_t)region.memory : 0, fi_mr_key(region.mr));
	/* A target sees no completion until the end. The client notices a stall, and says so. */
	fabric->patience_ns = UINT64_MAX;
	slots_close(&region);
	fabric->patience_ns = patience_ns;
}
