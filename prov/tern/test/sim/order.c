#include "sim/order.h"

#include <rdma/fi_errno.h>

/* How many neighbours each message or receive is compared with, which keeps the audit linear. */
#define HORIZON 256

/* Whether the message lay unmatched, or had yet to come, when the receive had its turn. */
static bool passed_over(const struct sim_receive *receive, const struct sim_message *message)
{
	const struct sim_receive *taker = message->taker;

	return taker && taker->op.process == receive->op.process && taker->op.id > receive->op.id &&
	       sim_receive_matches(receive, message);
}

static void check_send_order(const struct sim_receive *receive, const struct sim_message *message)
{
	const struct sim_message *earlier = message->earlier;

	for (int i = 0; earlier && i < HORIZON; i++, earlier = earlier->earlier) {
		if (earlier->op.process != message->op.process)
			continue;
		SIM_CHECK(!passed_over(receive, earlier), "#%u overtook #%u to receive #%u",
			  message->op.id, earlier->op.id, receive->op.id);
		SIM_CHECK(earlier->taker != receive || earlier->offset <= message->offset,
			  "#%u lies before #%u in one buffer", message->op.id, earlier->op.id);
	}
}

/* Whether the receive was still unmatched when the message had been delivered. */
static bool outwaited(const struct sim_receive *receive, const struct sim_message *message)
{
	const struct sim_op *op = &receive->op;

	if (op->request.flags & FI_MULTI_RECV)
		return false;
	if (receive->found)
		return receive->found->op.id > message->taken_before;
	return op->err == FI_ECANCELED && op->cause.kind == TERN_CAUSE_NONE &&
	       op->ended_before > message->taken_before;
}

static void check_posting_order(const struct sim_receive *receive)
{
	const struct sim_receive *later = receive->later;

	for (int i = 0; later && i < HORIZON; i++, later = later->later) {
		const struct sim_message *message = later->found;

		SIM_CHECK(!message || !passed_over(receive, message) ||
				  !outwaited(receive, message),
			  "#%u passed by receive #%u to reach #%u", message->op.id, receive->op.id,
			  later->op.id);
	}
}

static void check_empty_peek(const struct sim_receive *peek)
{
	const struct sim_receive *later = peek->later;

	for (int i = 0; later && i < HORIZON; i++, later = later->later) {
		const struct sim_message *message = later->found;

		SIM_CHECK(!message || !passed_over(peek, message) ||
				  !sim_message_confirmed(message) ||
				  message->op.ended_before > peek->op.id,
			  "peek #%u missed #%u, whose send had completed", peek->op.id,
			  message->op.id);
	}
}

void sim_order_audit(const struct sim_receive *receive)
{
	bool multi = receive->op.request.flags & FI_MULTI_RECV;

	for (const struct sim_message *message = receive->found; message;
	     message = multi ? message->same_buffer : NULL)
		check_send_order(receive, message);
	if (receive->op.err == FI_ENOMSG)
		check_empty_peek(receive);
	else if (!(receive->op.request.flags & FI_PEEK))
		check_posting_order(receive);
}
