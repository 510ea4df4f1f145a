/* One measurement: what the client asks for, what comes of it, and the code for each side. */
#pragma once
#include "common/transfer.h"
#include "tool/histogram.h"

#define TEST_SIZE_MAX (UINT64_C(1) << 30)
#define TEST_WINDOW_MAX 8192 /* with as many acknowledgements, it fits the completion queue */

enum test_kind {
	TEST_LATENCY,
	TEST_RATE,
	TEST_BANDWIDTH,
	TEST_KINDS
};
enum test_op {
	OP_SEND,
	OP_WRITE,
	OP_READ,
	TEST_OPS
};
enum test_tag {
	TAG_DATA = 1,
	TAG_BULK,
	TAG_SIGNAL
};

extern const char *const test_kind_names[TEST_KINDS];
extern const char *const test_op_names[TEST_OPS];

struct test {
	enum test_kind kind;
	enum test_op op;
	size_t size;
	size_t window;	  /* the most operations in flight */
	size_t bulk_size; /* of the messages that run beside a latency test, or 0 */
	uint64_t duration_ns;
	bool sliding; /* refill the window before it is empty */
	bool check;
};

struct result {
	uint64_t count, elapsed_ns;
	uint64_t window;     /* the one reached */
	uint64_t bulk_count; /* bulk messages that finished meanwhile */
	struct histogram round_trips;
};

struct session {
	struct control control;
	struct fabric fabric;
	fi_addr_t peer;
};

/* Narrows the window to what the provider and, when data is checked, memory allow. */
void test_fit(struct test *test, const struct fabric *fabric);

void test_send(const struct test *test, struct control *control);
void test_parse(struct test *test, char *rest);

/* An unmeasured run of this length comes first: it connects, and opens the windows. */
static inline uint64_t test_warm_up_ns(const struct test *test)
{
	return test->duration_ns / 4;
}

/* Opens a window's worth of slots, with buffers of their own if data is checked. */
void test_open_slots(const struct test *test, struct session *session, struct slots *set,
		     unsigned flags);

/* Runs one side. The client's `result` starts zeroed; a server passes NULL. */
void test_run(const struct test *test, struct session *session, struct result *result);

void pingpong_client(const struct test *test, struct session *session, struct result *result);
void pingpong_server(const struct test *test, struct session *session);
void stream_client(const struct test *test, struct session *session, struct result *result);
void stream_server(const struct test *test, struct session *session);
void rma_client(const struct test *test, struct session *session, struct result *result);
void rma_server(const struct test *test, struct session *session);
