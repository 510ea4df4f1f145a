/*
 * Rate and bandwidth of sends. The server posts receives and then grants as many messages, so none
 * is unexpected. It also keeps the time: only what has arrived counts.
 */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "tool/pacer.h"
#include "tool/pattern.h"

#define GRANT_SIZE sizeof(uint64_t) /* a count of messages; 0 ends the test */

static uint64_t await_grant(struct slots *grants)
{
	struct slot *slot = slots_collect(grants);
	uint64_t count;

	memcpy(&count, slot->buffer, GRANT_SIZE);
	if (count)
		slot_receive(slot, GRANT_SIZE, TAG_SIGNAL, 0);
	return le64toh(count);
}

void stream_client(const struct test *test, struct session *session, struct result *result)
{
	struct slots data, grants;
	uint64_t number = 0, granted;
	char *rest;

	test_open_slots(test, session, &data, 0);
	slots_open(&grants, &session->fabric, 1, GRANT_SIZE, SLOTS_COLLECT);
	slot_receive(slots_take(&grants), GRANT_SIZE, TAG_SIGNAL, 0);
	control_send(&session->control, "ready");
	while ((granted = await_grant(&grants))) {
		while (granted--) {
			struct slot *slot = slots_take(&data);

			if (test->check)
				pattern_fill(slot->buffer, test->size, number++);
			slot_send(slot, test->size, session->peer, TAG_DATA);
		}
	}
	slots_close(&grants);
	slots_close(&data);
	rest = control_expect(&session->control, "result");
	result->count = control_number(&rest, 1, UINT64_MAX);
	result->elapsed_ns = control_number(&rest, 1, UINT64_MAX);
	result->window = control_number(&rest, 1, TEST_WINDOW_MAX);
}

struct receiver {
	const struct test *test;
	struct session *session;
	struct slots data, grants;
	struct pacer pacer;
	uint64_t posted;
};

static void grant(struct receiver *receiver, uint64_t count)
{
	uint64_t encoded = htole64(count);
	struct slot *slot;

	while (count--) {
		slot = slots_take(&receiver->data);
		slot->number = receiver->posted++;
		slot_receive(slot, receiver->test->size, TAG_DATA, 0);
	}
	slot = slots_take(&receiver->grants);
	memcpy(slot->buffer, &encoded, GRANT_SIZE);
	slot_send(slot, GRANT_SIZE, receiver->session->peer, TAG_SIGNAL);
}

static void receive_until(struct receiver *receiver, uint64_t finished)
{
	for (; receiver->pacer.finished < finished; receiver->pacer.finished++) {
		struct slot *slot = slots_collect(&receiver->data);

		if (receiver->test->check)
			pattern_verify_received(slot, receiver->test->size, slot->number);
		slot_release(slot);
	}
}

static void receive_for(struct receiver *receiver, uint64_t duration_ns)
{
	uint64_t count;

	pacer_start(&receiver->pacer, duration_ns);
	while ((count = pacer_refill(&receiver->pacer))) {
		grant(receiver, count);
		receive_until(receiver, receiver->pacer.refill_at);
	}
	receive_until(receiver, receiver->pacer.allowed);
}

void stream_server(const struct test *test, struct session *session)
{
	struct receiver receiver = { .test = test, .session = session };
	struct result result;

	test_open_slots(test, session, &receiver.data, SLOTS_COLLECT);
	slots_open(&receiver.grants, &session->fabric, 1, GRANT_SIZE, 0);
	pacer_init(&receiver.pacer, test);
	control_expect(&session->control, "ready");
	receive_for(&receiver, test_warm_up_ns(test));
	receive_for(&receiver, test->duration_ns);
	pacer_result(&receiver.pacer, &result);
	grant(&receiver, 0);
	slots_close(&receiver.grants);
	slots_close(&receiver.data);
	control_send(&session->control, "result %" PRIu64 " %" PRIu64 " %" PRIu64, result.count,
		     result.elapsed_ns, result.window);
}
