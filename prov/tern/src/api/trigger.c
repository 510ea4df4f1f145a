#include "api/trigger.h"

#include <rdma/fi_trigger.h>

#include "api/post.h"
#include "ops/trigger.h"

/* Deferred work goes through the ordinary calls, as an operation with a context of this type. */
#define WORK_EVENT 0x7465726e
#define UNSUPPORTED_WORK_FLAGS (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)

struct work_context {
	struct fi_triggered_context base;
	struct tern_condition condition;
	void *context;
	uint64_t flags;
};

/* NULL unless it is a counter of this domain. */
static struct tern_counter *counter_of(const struct tern_domain *domain, struct fid_cntr *fid)
{
	if (!fid || fid->fid.fclass != FI_CLASS_CNTR || tern_cntr_of(&fid->fid)->domain != domain)
		return NULL;
	return &tern_cntr_of(&fid->fid)->counter;
}

static int bad_counter(const char *which)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_CNTR, "the %s is no counter of this domain\n", which);
}

/* Brings a counter, or NULL, into the lane of the endpoints that have FI_TRIGGER. */
static int anchor(struct tern_counter *counter)
{
	struct tern_cntr *cntr =
		counter ? tern_container_of(counter, struct tern_cntr, counter) : NULL;
	int ret;

	if (!cntr || (cntr->wait.member.anchored && !tern_lane_of(&cntr->wait.member)->index))
		return 0;
	tern_domain_lock(cntr->domain);
	ret = tern_cntr_anchor_in_first_lane(cntr);
	tern_domain_unlock(cntr->domain);
	return ret;
}

static int read_condition(const struct tern_ep *ep, enum tern_sides side,
			  struct tern_request *request, struct tern_condition *condition)
{
	struct fi_triggered_context *context = request->context;

	if (!(tern_ep_caps(ep, side) & FI_TRIGGER))
		return TERN_FAIL(FI_EBADFLAGS, FI_LOG_EP_DATA,
				 "the endpoint or context was opened without FI_TRIGGER\n");
	if (!context)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_DATA,
				 "FI_TRIGGER needs a struct fi_triggered_context\n");
	if (context->event_type == (enum fi_trigger_event)WORK_EVENT) {
		const struct work_context *work =
			tern_container_of(context, struct work_context, base);

		*condition = work->condition;
		request->context = work->context;
		request->flags = (request->flags & ~FI_COMPLETION) | (work->flags & FI_COMPLETION);
		return 0;
	}
	if (context->event_type != FI_TRIGGER_THRESHOLD)
		return tern_unsupported("a trigger other than FI_TRIGGER_THRESHOLD");
	*condition = (struct tern_condition){
		.counter = counter_of(ep->domain, context->trigger.threshold.cntr),
		.threshold = context->trigger.threshold.threshold,
	};
	return condition->counter ? 0 : bad_counter("trigger's cntr");
}

ssize_t tern_post_triggered(struct fid_ep *fid, const struct tern_operation *operation)
{
	enum tern_sides side = operation->kind == TERN_OP_RECV ? TERN_RX_SIDE : TERN_TX_SIDE;
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct tern_request request = *operation->request;
	struct tern_operation later = *operation;
	struct tern_condition condition = { 0 };
	struct tern_engine *engine;
	int ret = read_condition(ep, side, &request, &condition);

	if (ret || (ret = anchor(condition.counter)) ||
	    (ret = anchor(condition.completion_counter)))
		return ret;
	/* Nothing may follow soon enough for FI_MORE. */
	request.flags &= ~(FI_TRIGGER | FI_MORE);
	later.request = &request;
	engine = tern_post_begin(fid, side);
	if (!engine)
		return tern_post_refuse(fid, side);
	return tern_post_end(ep, &request, tern_trigger_add(engine, &condition, &later));
}

/* Checks an operation's endpoint and flags, and swaps its context for the work's. */
static int prepare(const struct tern_domain *domain, struct work_context *work, struct fid_ep *ep,
		   uint64_t flags, void **context)
{
	if (!ep || !tern_is_ep_handle(&ep->fid) || ep->msg != &tern_msg_ops ||
	    tern_ep_of(&ep->fid)->domain != domain)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN,
				 "FI_QUEUE_WORK: the ep is no endpoint of this domain\n");
	if (flags & UNSUPPORTED_WORK_FLAGS)
		return tern_unsupported("deferred work that peeks, claims or has FI_MULTI_RECV");
	work->flags = flags;
	work->context = *context;
	*context = &work->base;
	return 0;
}

static ssize_t queue_msg(const struct tern_domain *domain, struct work_context *work,
			 struct fi_op_msg op, bool sends)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret : (sends ? fi_sendmsg : fi_recvmsg)(op.ep, &op.msg, op.flags | FI_TRIGGER);
}

static ssize_t queue_tagged(const struct tern_domain *domain, struct work_context *work,
			    struct fi_op_tagged op, bool sends)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret
		   : (sends ? fi_tsendmsg : fi_trecvmsg)(op.ep, &op.msg, op.flags | FI_TRIGGER);
}

static ssize_t queue_rma(const struct tern_domain *domain, struct work_context *work,
			 struct fi_op_rma op, bool writes)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret
		   : (writes ? fi_writemsg : fi_readmsg)(op.ep, &op.msg, op.flags | FI_TRIGGER);
}

static ssize_t queue_atomic(const struct tern_domain *domain, struct work_context *work,
			    struct fi_op_atomic op)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret : fi_atomicmsg(op.ep, &op.msg, op.flags | FI_TRIGGER);
}

static ssize_t queue_fetch(const struct tern_domain *domain, struct work_context *work,
			   struct fi_op_fetch_atomic op)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret
		   : fi_fetch_atomicmsg(op.ep, &op.msg, op.fetch.msg_iov, NULL, op.fetch.iov_count,
					op.flags | FI_TRIGGER);
}

static ssize_t queue_compare(const struct tern_domain *domain, struct work_context *work,
			     struct fi_op_compare_atomic op)
{
	int ret = prepare(domain, work, op.ep, op.flags, &op.msg.context);

	return ret ? ret
		   : fi_compare_atomicmsg(op.ep, &op.msg, op.compare.msg_iov, NULL,
					  op.compare.iov_count, op.fetch.msg_iov, NULL,
					  op.fetch.iov_count, op.flags | FI_TRIGGER);
}

static int queue_count(struct tern_domain *domain, const struct tern_condition *condition,
		       const struct fi_op_cntr *op, bool sets)
{
	struct tern_counter *target = counter_of(domain, op->cntr);
	int ret;

	if (!target)
		return bad_counter("operation's cntr");
	if (condition->completion_counter)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CNTR,
				 "work on a counter cannot have a completion_cntr\n");
	if ((ret = anchor(condition->counter)) || (ret = anchor(target)))
		return ret;
	tern_lock_take(&tern_domain_first_lane(domain)->lock);
	ret = tern_trigger_add_count(&tern_domain_first_lane(domain)->state, condition, target,
				     op->value, sets);
	tern_poller_run_tasks(&tern_domain_first_lane(domain)->poller);
	tern_lock_release(&tern_domain_first_lane(domain)->lock);
	return ret;
}

static ssize_t queue_work(struct tern_domain *domain, struct fi_deferred_work *work)
{
	struct work_context context = {
		.base.event_type = (enum fi_trigger_event)WORK_EVENT,
		.condition = { counter_of(domain, work->triggering_cntr), work->threshold, work,
			       counter_of(domain, work->completion_cntr) },
	};

	if (!context.condition.counter)
		return bad_counter("triggering_cntr");
	if (work->completion_cntr && !context.condition.completion_counter)
		return bad_counter("completion_cntr");
	if (!work->op.msg)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN, "FI_QUEUE_WORK: the op is NULL\n");
	switch (work->op_type) {
	case FI_OP_RECV:
	case FI_OP_SEND:
		return queue_msg(domain, &context, *work->op.msg, work->op_type == FI_OP_SEND);
	case FI_OP_TRECV:
	case FI_OP_TSEND:
		return queue_tagged(domain, &context, *work->op.tagged,
				    work->op_type == FI_OP_TSEND);
	case FI_OP_READ:
	case FI_OP_WRITE:
		return queue_rma(domain, &context, *work->op.rma, work->op_type == FI_OP_WRITE);
	case FI_OP_ATOMIC:
		return queue_atomic(domain, &context, *work->op.atomic);
	case FI_OP_FETCH_ATOMIC:
		return queue_fetch(domain, &context, *work->op.fetch_atomic);
	case FI_OP_COMPARE_ATOMIC:
		return queue_compare(domain, &context, *work->op.compare_atomic);
	case FI_OP_CNTR_SET:
	case FI_OP_CNTR_ADD:
		return queue_count(domain, &context.condition, work->op.cntr,
				   work->op_type == FI_OP_CNTR_SET);
	default:
		return tern_unsupported("this op_type of deferred work");
	}
}

static int cancel_work(struct tern_domain *domain, struct fi_deferred_work *work)
{
	bool found;

	tern_lock_take(&tern_domain_first_lane(domain)->lock);
	found = tern_trigger_cancel_work(&tern_domain_first_lane(domain)->state, work);
	tern_lock_release(&tern_domain_first_lane(domain)->lock);
	return found ? 0
		     : TERN_FAIL(FI_ENOENT, FI_LOG_DOMAIN,
				 "FI_CANCEL_WORK: the work has started, or was never queued\n");
}

static int flush_work(struct tern_domain *domain, const struct fi_deferred_work *work)
{
	struct tern_counter *counter = work ? counter_of(domain, work->triggering_cntr) : NULL;

	if (work && !counter)
		return bad_counter("triggering_cntr");
	tern_lock_take(&tern_domain_first_lane(domain)->lock);
	tern_trigger_flush_work(&tern_domain_first_lane(domain)->state, counter);
	tern_lock_release(&tern_domain_first_lane(domain)->lock);
	return 0;
}

int tern_work_control(struct fid *fid, int command, void *arg)
{
	struct tern_domain *domain = tern_container_of(fid, struct tern_domain, fid.fid);

	if (command == FI_FLUSH_WORK)
		return flush_work(domain, arg);
	if (command != FI_QUEUE_WORK && command != FI_CANCEL_WORK)
		return tern_no_control(fid, command, arg);
	if (!arg)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN, "fi_control: the work is NULL\n");
	return command == FI_QUEUE_WORK ? (int)queue_work(domain, arg) : cancel_work(domain, arg);
}
