#include "tool/test.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

/* Checked messages in flight need a buffer each. This bounds their sum, unless one is larger. */
#define CHECKED_BYTES_MAX (UINT64_C(64) << 20)

const char *const test_kind_names[TEST_KINDS] = { "latency", "rate", "bandwidth" };
const char *const test_op_names[TEST_OPS] = { "send", "write", "read" };

static void narrow(struct test *test, size_t most)
{
	if (test->window > most)
		test->window = most ? most : 1;
}

void test_fit(struct test *test, const struct fabric *fabric)
{
	size_t largest = fabric->info->ep_attr->max_msg_size;

	if (test->size > largest || test->bulk_size > largest)
		fail("the provider's largest message is %zu bytes", largest);
	if (test->kind == TEST_LATENCY)
		test->window = 1;
	/* A receive that the provider refuses would wait for a message that was never granted. */
	narrow(test, fabric->info->rx_attr->size);
	if (test->check)
		narrow(test, CHECKED_BYTES_MAX / test->size);
}

void test_send(const struct test *test, struct control *control)
{
	control_send(control, "test %d %d %zu %zu %zu %" PRIu64 " %d %d", test->kind, test->op,
		     test->size, test->window, test->bulk_size, test->duration_ns, test->sliding,
		     test->check);
}

void test_parse(struct test *test, char *rest)
{
	test->kind = (enum test_kind)control_number(&rest, 0, TEST_KINDS - 1);
	test->op = (enum test_op)control_number(&rest, 0, TEST_OPS - 1);
	test->size = control_number(&rest, 1, TEST_SIZE_MAX);
	test->window = control_number(&rest, 1, TEST_WINDOW_MAX);
	test->bulk_size = control_number(&rest, 0, TEST_SIZE_MAX);
	test->duration_ns = control_number(&rest, 1, NUMBER_SECONDS_MAX * NS_PER_S);
	test->sliding = control_number(&rest, 0, 1);
	test->check = control_number(&rest, 0, 1);
}

void test_open_slots(const struct test *test, struct session *session, struct slots *set,
		     unsigned flags)
{
	slots_open(set, &session->fabric, test->window, test->size,
		   flags | (test->check ? SLOTS_OWN_BUFFERS : 0));
}

void test_run(const struct test *test, struct session *session, struct result *result)
{
	static const struct sides {
		void (*client)(const struct test *, struct session *, struct result *);
		void (*server)(const struct test *, struct session *);
	} pingpong = { pingpong_client, pingpong_server },
	  stream = { stream_client, stream_server }, rma = { rma_client, rma_server };
	const struct sides *sides = test->op != OP_SEND		 ? &rma
				    : test->kind == TEST_LATENCY ? &pingpong
								 : &stream;

	/* The last operations of the warm-up and of the measurement may each take a timeout. */
	fail_after(2 * test->duration_ns + 4 * session->control.timeout_ns);
	session->fabric.idle_since_ns = 0;
	if (result)
		sides->client(test, session, result);
	else
		sides->server(test, session);
}
