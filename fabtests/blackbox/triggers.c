/* Triggered operations, deferred work, and aliases. */
#include <rdma/fi_trigger.h>

#include "harness/test.h"

#define KEY 7
#define TRIGGERING .caps = FI_TRIGGER, .counters = true

/* A struct op starts with room for this. */
static struct op *when(struct fid_cntr *cntr, size_t threshold)
{
	struct fi_triggered_context *context = zeroed(sizeof(struct op));

	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold = (struct fi_trigger_threshold){ cntr, threshold };
	return (struct op *)context;
}

static struct fid_cntr *open_counter(const struct node *node)
{
	struct fid_cntr *cntr;

	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &cntr, NULL));
	return cntr;
}

static ssize_t send_when(struct node *node, struct op *op, void *buf, size_t len, uint64_t tag,
			 uint64_t flags)
{
	struct fi_msg_tagged msg = {
		&(struct iovec){ buf, len }, NULL, 1, node->peer, tag, 0, op, 0
	};

	return fi_tsendmsg(node->ep, &msg, FI_TRIGGER | flags);
}

static struct fi_deferred_work *work_on(struct fid_cntr *cntr, uint64_t threshold,
					struct fid_cntr *done, enum fi_op_type type, void *op)
{
	struct fi_deferred_work *work = zeroed(sizeof(*work));

	*work = (struct fi_deferred_work){ .threshold = threshold,
					   .triggering_cntr = cntr,
					   .completion_cntr = done,
					   .op_type = type,
					   .op.msg = op };
	return work;
}

static int queue(const struct node *node, struct fi_deferred_work *work)
{
	return fi_control(&node->domain->fid, FI_QUEUE_WORK, work);
}

TEST(operations_start_by_threshold_and_then_in_the_order_posted)
{
	static const size_t thresholds[] = { 3, 1, 2, 1, 2, 1, 9 }, order[] = { 1, 3, 5, 2, 4, 0 };
	PAIR(a, b, TRIGGERING);
	struct fid_cntr *gate = a->counters[READS];
	struct op *last = NULL, *received = zeroed(COUNT_OF(order) * sizeof(*received));

	for (size_t i = 0; i < COUNT_OF(thresholds); i++)
		OK(send_when(a, last = when(gate, thresholds[i]), NULL, 0, i, 0));
	for (size_t i = 0; i < COUNT_OF(order); i++)
		POST(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, &received[i]));
	OK(fi_cntr_adderr(gate, 5));
	settle();
	CHECK(!received->done);
	OK(fi_cntr_set(gate, 3));
	AWAIT_ALL(received, COUNT_OF(order));
	for (size_t i = 0; i < COUNT_OF(order); i++)
		CHECK_EQ(received[i].entry.tag, order[i]);
	CHECK(!last->done);
	OK(fi_cancel(&a->ep->fid, last));
	AWAIT_ERROR(last, FI_ECANCELED);
	CHECK_EQ(last->entry.flags, FI_SEND | FI_TAGGED);
	CHECK_EQ(fi_cntr_readerr(a->counters[SENDS]), 1);
}

TEST(a_relay_forwards_while_its_application_makes_no_calls)
{
	struct node *a = OPEN(), *relay = OPEN(TRIGGERING, .attention = NO_CALLS);
	struct node *exit = OPEN(TRIGGERING, .attention = NO_CALLS, .sibling = relay);
	struct message *in = post_receive(relay, LARGE, 1), *back = post_receive(a, LARGE, 1);

	introduce(a, relay);
	exit->peer = relay->peer;
	OK(send_when(exit, when(relay->counters[RECEIVES], 1), in->buf, LARGE, 1, 0));
	settle();
	post_send(a, LARGE, 1);
	AWAIT_MESSAGE(back);
}

TEST(a_buffer_is_read_when_the_operation_starts_unless_it_is_injected)
{
	PAIR(a, b, TRIGGERING);
	struct fid_cntr *gate = a->counters[READS];
	void *buf = patterned(SMALL, 1);

	OK(send_when(a, when(gate, 1), buf, SMALL, 1, FI_INJECT));
	OK(send_when(a, when(gate, 1), buf, SMALL, 2, 0));
	pattern_fill(buf, SMALL, 2);
	OK(fi_cntr_add(gate, 1));
	AWAIT_MESSAGE(post_receive(b, SMALL, 1));
	AWAIT_MESSAGE(post_receive(b, SMALL, 2));
}

TEST(an_alias_triggers_the_calls_that_take_no_flags)
{
	PAIR(a, b, TRIGGERING);
	uint64_t cell = 0, five = 5, old = 0, now = 0;
	struct op *read = when(a->counters[READS], 1), write = { 0 };
	struct fid_ep *alias;

	node_expose(b, &cell, sizeof(cell), REMOTE_ACCESS, KEY);
	CHECK_EQ(fi_ep_alias(a->ep, &alias, FI_TRIGGER), -FI_EINVAL);
	OK(fi_ep_alias(a->ep, &alias, FI_TRANSMIT | FI_TRIGGER));
	OK(fi_read(alias, &now, sizeof(now), NULL, a->peer, 0, KEY, read));
	OK(fi_fetch_atomic(alias, &five, 1, NULL, &old, NULL, a->peer, 0, KEY, FI_UINT64, FI_SUM,
			   when(a->counters[WRITES], 1)));
	POST(fi_write(a->ep, &five, sizeof(five), NULL, a->peer, 0, KEY, &write));
	AWAIT(read);
	CHECK(old == 5 && now == 10);
	CHECK_EQ(fi_close(&a->ep->fid), -FI_EBUSY);
	OK(fi_close(&alias->fid));
}

TEST(bad_triggers_are_refused_and_a_stale_one_fails)
{
	PAIR(a, b, TRIGGERING);
	struct node *plain = OPEN(.counters = true);
	struct fid_cntr *gate = open_counter(a);
	struct op *stale = when(gate, 1);

	CHECK_EQ(send_when(plain, when(plain->counters[READS], 1), NULL, 0, 0, 0), -FI_EBADFLAGS);
	CHECK_EQ(send_when(a, NULL, NULL, 0, 0, 0), -FI_EINVAL);
	CHECK_EQ(send_when(a, when(b->counters[READS], 1), NULL, 0, 0, 0), -FI_EINVAL);
	CHECK_EQ(send_when(a, stale, zeroed(MEDIUM), MEDIUM, 0, FI_INJECT), -FI_EMSGSIZE);
	OK(send_when(a, stale, NULL, 0, 0, 0));
	OK(fi_av_remove(a->av, &a->peer, 1, 0));
	CHECK_EQ(send_when(a, when(gate, 1), NULL, 0, 0, 0), -FI_EINVAL);
	CHECK_EQ(fi_close(&gate->fid), -FI_EBUSY);
	OK(fi_cntr_add(gate, 1));
	AWAIT_ERROR(stale, FI_EINVAL);
	OK(fi_close(&gate->fid));
}

TEST(deferred_work_reports_to_its_own_counter_and_the_endpoint_only_if_asked)
{
	PAIR(a, b, TRIGGERING);
	struct fid_cntr *done = open_counter(a);
	struct iovec iov = { zeroed(MEDIUM), MEDIUM };
	struct op silent = { 0 }, loud = { 0 };
	struct fi_op_tagged receive = { a->ep, { &iov, NULL, 1, a->peer, 1, 0, &silent, 0 }, 0 };
	struct fi_op_tagged echo = { a->ep,
				     { &iov, NULL, 1, a->peer, 1, 0, &loud, 0 },
				     FI_COMPLETION };

	OK(queue(a, work_on(done, 1, done, FI_OP_TSEND, &echo)));
	OK(queue(a, work_on(done, 0, done, FI_OP_TRECV, &receive)));
	post_send(b, MEDIUM, 1);
	AWAIT_MESSAGE(post_receive(b, MEDIUM, 1));
	AWAIT(&loud);
	CHECK(!silent.done && fi_cntr_read(done) == 2);
	CHECK(!fi_cntr_read(a->counters[RECEIVES]) && fi_cntr_read(a->counters[SENDS]) == 1);
	OK(fi_close(&done->fid));
}

TEST(failed_work_counts_towards_the_next_threshold)
{
	PAIR(a, b, TRIGGERING);
	struct fid_cntr *first = a->counters[SENDS], *second = a->counters[RECEIVES];
	struct op failed = { 0 };
	struct fi_op_rma write = { a->ep,
				   { &(struct iovec){ &failed, 1 }, NULL, 1, a->peer,
				     &(struct fi_rma_iov){ 0, 1, KEY }, 1, &failed, 0 },
				   0 };

	OK(queue(a, work_on(second, 40, NULL, FI_OP_CNTR_ADD, &(struct fi_op_cntr){ second, 2 })));
	OK(queue(a, work_on(first, 1, NULL, FI_OP_CNTR_SET, &(struct fi_op_cntr){ second, 40 })));
	OK(queue(a, work_on(first, 0, first, FI_OP_WRITE, &write)));
	AWAIT_ERROR(&failed, FI_EACCES);
	CHECK(fi_cntr_readerr(first) == 1 && fi_cntr_read(second) == 42);
}

TEST(work_can_be_cancelled_and_flushed_and_goes_with_its_endpoint)
{
	struct node *a = OPEN(TRIGGERING), *sibling = OPEN(TRIGGERING, .sibling = a);
	struct fid_cntr *x = a->counters[SENDS], *y = a->counters[READS], *sum = open_counter(a);
	struct fi_deferred_work *one =
		work_on(x, 1, NULL, FI_OP_CNTR_ADD, &(struct fi_op_cntr){ sum, 1 });
	struct fi_deferred_work *two =
		work_on(y, 1, NULL, FI_OP_CNTR_ADD, &(struct fi_op_cntr){ sum, 2 });
	struct fi_op_msg receive = { .ep = sibling->ep };
	struct fid *domain = &a->domain->fid;

	OK(queue(a, one));
	OK(queue(a, two));
	OK(queue(a, work_on(x, 1, NULL, FI_OP_CNTR_ADD, &(struct fi_op_cntr){ sum, 4 })));
	OK(queue(a, work_on(x, 2, NULL, FI_OP_CNTR_ADD, &(struct fi_op_cntr){ sum, 8 })));
	OK(fi_control(domain, FI_CANCEL_WORK, one));
	CHECK_EQ(fi_control(domain, FI_CANCEL_WORK, one), -FI_ENOENT);
	OK(fi_control(domain, FI_FLUSH_WORK, two));
	OK(fi_cntr_add(x, 1) || fi_cntr_add(y, 1));
	OK(fi_control(domain, FI_FLUSH_WORK, NULL));
	OK(fi_cntr_add(x, 1));
	CHECK_EQ(fi_cntr_read(sum), 4);

	CHECK_EQ(queue(a, work_on(NULL, 0, NULL, FI_OP_RECV, &receive)), -FI_EINVAL);
	CHECK_EQ(queue(a, work_on(x, 0, NULL, FI_OP_RECV, NULL)), -FI_EINVAL);
	CHECK_EQ(queue(a, work_on(x, 0, NULL, FI_OP_CNTR_ADD + 1, &receive)), -FI_ENOSYS);
	OK(queue(a, work_on(x, 0, sum, FI_OP_RECV, &receive)));
	OK(queue(a, work_on(sum, 9, NULL, FI_OP_RECV, &receive)));
	CHECK_EQ(fi_close(&sum->fid), -FI_EBUSY);
	node_close(sibling);
	CHECK(fi_cntr_read(sum) == 4 && !fi_cntr_readerr(sum));
	OK(fi_close(&sum->fid));
}
