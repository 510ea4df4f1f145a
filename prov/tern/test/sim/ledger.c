#include "sim/ledger.h"

#include <rdma/fi_errno.h>

#include "sim/history.h"
#include "sim/memory.h"
#include "sim/rma.h"

static const enum tern_counter_role transmit_roles[] = { TERN_COUNT_SEND, TERN_COUNT_READ,
							 TERN_COUNT_WRITE };

static const int errors_by_cause[TERN_CAUSE_COUNT] = {
	[TERN_CAUSE_TIMED_OUT] = FI_ETIMEDOUT,
	[TERN_CAUSE_NEVER_LISTENED] = FI_ETIMEDOUT,
	[TERN_CAUSE_PORT_CLOSED] = FI_ECONNREFUSED,
	[TERN_CAUSE_RESTARTED] = FI_ECONNRESET,
	[TERN_CAUSE_RESET] = FI_ECONNRESET,
	[TERN_CAUSE_PEER_OUT_OF_ROOM] = FI_ENOMEM,
	[TERN_CAUSE_PEER_CLOSED] = FI_ESHUTDOWN,
	[TERN_CAUSE_WRONG_KEY] = FI_EACCES,
	[TERN_CAUSE_WRONG_VERSION] = FI_EOPNOTSUPP,
	[TERN_CAUSE_WITHDRAWN] = FI_ECANCELED,
	[TERN_CAUSE_BAD_KEY] = FI_EACCES,
	[TERN_CAUSE_BAD_RANGE] = FI_EACCES,
	[TERN_CAUSE_BAD_ACCESS] = FI_EACCES,
	[TERN_CAUSE_UNKNOWN_SOURCE] = FI_EADDRNOTAVAIL,
	[TERN_CAUSE_OLD_PEER] = FI_EOPNOTSUPP,
	[TERN_CAUSE_FENCED] = FI_ECANCELED,
	[TERN_CAUSE_PEER_CANNOT_ENCRYPT] = FI_EACCES,
	[TERN_CAUSE_PEER_MUST_ENCRYPT] = FI_EACCES,
	[TERN_CAUSE_FORGERIES] = FI_ECONNRESET,
};

static struct sim_op *first_op, **last_op;
static uint32_t next_id, last_fence_id;

void sim_ledger_open(void)
{
	first_op = NULL;
	last_op = &first_op;
	next_id = 1;
	last_fence_id = 0;
}

uint32_t sim_ledger_draw_id(void)
{
	return next_id++;
}

static struct sim_op *op_of(struct tern_list *node)
{
	return tern_container_of(node, struct sim_op, pending);
}

static bool is_silent(const struct sim_op *op)
{
	return !(op->request.flags & FI_COMPLETION);
}

static void print_op(const struct sim_op *op, const char *state)
{
	sim_print("%u %s %s #%u: peer %d, %zu bytes, tag %" PRIx64 "/%" PRIx64 ", flags %" PRIx64,
		  op->process->host->index, state, op->class->name, op->id,
		  op->peer ? (int)op->peer->index : -1, op->buffer.len, op->request.tag,
		  op->request.ignore, op->request.flags);
}

void sim_op_init(struct sim_op *op, const struct sim_op_class *class, struct sim_process *process,
		 enum tern_counter_role role, const struct sim_post *post)
{
	op->class = class;
	op->process = process;
	op->peer = post->peer;
	op->id = sim_ledger_draw_id();
	op->posted_ns = sim_now_ns;
	op->role = role;
	sim_buffer_open(&op->buffer, post->len, post->segments, op->id);
	op->request = (struct tern_request){
		.iov = op->buffer.iov,
		.iov_count = op->buffer.count,
		.addr = post->peer ? sim_directory_draw(&process->directory, post->peer)
				   : FI_ADDR_UNSPEC,
		.tag = post->tag,
		.ignore = post->ignore,
		.data = op->id * UINT64_C(0x9e3779b97f4a7c15),
		.context = post->silent && post->flags & FI_INJECT ? NULL : op,
		.flags = post->flags | (post->silent ? 0 : FI_COMPLETION),
	};
}

bool sim_op_posted(struct sim_op *op, int result)
{
	struct sim_process *process = op->process;

	if (sim_tracing)
		print_op(op, result ? "cannot post" : "posts");
	SIM_CHECK(!result || (result == -FI_EAGAIN && sim_memory.failure_share > 0),
		  "posting #%u gives %d", op->id, result);
	if (result || op->request.flags & FI_INJECT)
		sim_buffer_release(&op->buffer);
	if (result) {
		sim_buffer_release(&op->result);
	} else {
		*last_op = op;
		last_op = &op->next;
		tern_list_append(&process->pending, &op->pending);
		process->posted[op->role]++;
		if (op->request.flags & FI_FENCE)
			last_fence_id = op->id;
	}
	sim_process_poll(process);
	return !result;
}

void sim_op_check_fence(const struct sim_op *op)
{
	SIM_CHECK(!op->fenced_off, "#%u takes effect, though fenced behind a failure", op->id);
	if (!(op->request.flags & FI_FENCE))
		return;
	tern_list_for_each(node, &op->process->pending) {
		const struct sim_op *other = op_of(node);

		SIM_CHECK(other->id >= op->id || other->peer != op->peer ||
				  other->role == TERN_COUNT_RECV || is_silent(other),
			  "#%u is fenced, yet overtook #%u", op->id, other->id);
	}
}

static void fence_off(const struct sim_op *failed, bool certain)
{
	bool behind = false;

	if (failed->role == TERN_COUNT_RECV || failed->id >= last_fence_id)
		return;
	for (struct sim_op *op = failed->next; op; op = op->next) {
		if (op->process != failed->process || op->peer != failed->peer ||
		    op->role == TERN_COUNT_RECV)
			continue;
		behind |= !!(op->request.flags & FI_FENCE);
		op->perhaps_fenced_off |= behind;
		op->fenced_off |= behind && certain;
	}
}

void sim_op_cancel(struct sim_op *op)
{
	SIM_TRACE("%u cancels #%u", op->process->host->index, op->id);
	op->cancelling = true;

	int result = tern_engine_cancel(op->process->engine, op);

	sim_process_poll(op->process);
	/* A silent operation may have succeeded long ago. */
	SIM_CHECK(result ? result == -FI_EAGAIN && sim_memory.failure_share > 0
			 : sim_op_ended(op) || is_silent(op),
		  "#%u outlives its cancellation, which gives %d", op->id, result);
}

bool sim_op_ended(const void *op)
{
	return ((const struct sim_op *)op)->outcome != SIM_PENDING;
}

static void end(struct sim_op *op, enum sim_outcome outcome)
{
	op->outcome = outcome;
	op->ended_before = next_id;
	op->ended_ns = sim_now_ns;
	tern_list_remove(&op->pending);
	sim_buffer_release(&op->buffer);
	sim_buffer_release(&op->result);
}

/* Returns the peer that the entry blames, if any. */
static struct sim_host *check_cause(const struct tern_completion *entry)
{
	uint32_t kind = entry->cause.kind;

	if (kind == TERN_CAUSE_NONE)
		return NULL;
	SIM_CHECK(kind < TERN_CAUSE_COUNT && entry->err == errors_by_cause[kind],
		  "error %d with cause %u", entry->err, kind);
	SIM_CHECK(sim_host_named(&entry->cause.peer), "cause %u names no peer", kind);
	return sim_host_named(&entry->cause.peer);
}

static bool is_explained(const struct sim_op *op, const struct sim_host *blamed,
			 const struct tern_completion *entry)
{
	/* What a receive has matched may be older than the receive. */
	uint64_t since_ns = op->role == TERN_COUNT_RECV ? 0 : op->posted_ns;

	if (entry->cause.kind == TERN_CAUSE_FENCED)
		return op->perhaps_fenced_off;
	if (entry->cause.kind == TERN_CAUSE_NONE && entry->err == FI_ECANCELED)
		return op->cancelling;
	return (op->class->explains && op->class->explains(op, entry)) ||
	       (blamed && sim_history_justifies(op->process, blamed, since_ns, entry->cause.kind));
}

static void check_error(const struct sim_op *op, const struct tern_completion *entry)
{
	const struct sim_host *blamed = check_cause(entry);

	SIM_CHECK(!blamed || blamed == op->peer || op->role == TERN_COUNT_RECV,
		  "#%u blames the wrong peer", op->id);
	SIM_CHECK(is_explained(op, blamed, entry),
		  "no fault explains that %s #%u fails with error %d, cause %u", op->class->name,
		  op->id, entry->err, entry->cause.kind);
}

/* The entry does not say which operation failed, so all that it may mean are in doubt. */
static bool put_in_doubt(struct tern_list *ops, enum tern_counter_role role,
			 const struct sim_host *blamed, const struct tern_completion *entry)
{
	bool explained = false, oldest = true;

	tern_list_for_each(node, ops) {
		struct sim_op *op = op_of(node);

		if ((op->request.context && op->outcome == SIM_PENDING) || op->peer != blamed ||
		    op->role != role)
			continue;
		op->err = entry->err;
		op->cause = entry->cause;
		explained |= is_explained(op, blamed, entry);
		if (oldest)
			fence_off(op, false);
		oldest = false;
	}
	return explained;
}

static void fail_inject(struct sim_process *process, const struct tern_completion *entry)
{
	const struct sim_host *blamed = entry->err ? check_cause(entry) : NULL;
	enum tern_counter_role role = entry->flags & FI_SEND ? TERN_COUNT_SEND : TERN_COUNT_WRITE;

	SIM_CHECK(blamed, "an entry without a context, error %d", entry->err);

	bool counted = put_in_doubt(&process->pending, role, blamed, entry);
	bool uncounted = put_in_doubt(&process->completed_early, role, blamed, entry);

	SIM_CHECK(counted || uncounted,
		  "no fault explains that an inject from %u to %u fails with cause %u",
		  process->host->index, blamed->index, entry->cause.kind);
	process->failed[role]++;
	process->perhaps_uncounted[role] += uncounted;
}

void sim_ledger_complete(struct sim_process *process, const struct tern_completion *entry)
{
	if (entry->flags & FI_REMOTE_WRITE) {
		sim_rma_announced(process, entry);
		return;
	}

	struct sim_op *op = entry->context;

	if (op && op->successor)
		op = op->successor;

	SIM_TRACE("%u reads #%u: error %d, cause %u, %" PRIu64 " bytes, flags %" PRIx64,
		  process->host->index, op ? op->id : 0, entry->err,
		  entry->err ? entry->cause.kind : 0, entry->len, entry->flags);
	if (!op) {
		fail_inject(process, entry);
		return;
	}
	SIM_CHECK(op->process == process && op->outcome == SIM_PENDING, "#%u ends twice", op->id);
	if (entry->err) {
		check_error(op, entry);
		op->err = entry->err;
		op->cause = entry->cause;
		process->failed[op->role]++;
		fence_off(op, true);
		/* The fence still stands. */
		if (op->request.flags & FI_FENCE)
			process->fenced_off_from = tern_min(process->fenced_off_from, op->id);
	} else {
		SIM_CHECK(!is_silent(op), "#%u asked for no entry", op->id);
		if (!(op->request.flags & FI_INJECT_COMPLETE))
			sim_op_check_fence(op);
	}
	if (!op->class->complete(op, entry))
		end(op, entry->err ? SIM_FAILED : SIM_SUCCEEDED);
	if (!entry->err && op->request.flags & FI_INJECT_COMPLETE)
		tern_list_append(&process->completed_early, &op->pending);
}

bool sim_ledger_transmitted(const struct sim_process *process)
{
	for (size_t i = 0; i < TERN_COUNT_OF(transmit_roles); i++) {
		const struct tern_counter *counter = &process->counters[transmit_roles[i]];

		if (counter->value + counter->errors < process->posted[transmit_roles[i]])
			return false;
	}
	return true;
}

void sim_ledger_settle(struct sim_process *process)
{
	for (size_t i = 0; i < TERN_COUNT_OF(transmit_roles); i++) {
		enum tern_counter_role role = transmit_roles[i];
		const struct tern_counter *counter = &process->counters[role];

		SIM_CHECK(process->failed[role] - counter->errors <=
					  process->perhaps_uncounted[role] &&
				  counter->value + counter->errors == process->posted[role],
			  "counter %d of %u shows %" PRIu64 " and %" PRIu64 " errors; %" PRIu64
			  " were posted and %" PRIu64 " failed",
			  role, process->host->index, counter->value, counter->errors,
			  process->posted[role], process->failed[role]);
	}
	tern_list_for_each(node, &process->pending) {
		struct sim_op *op = op_of(node);

		if (op->role == TERN_COUNT_RECV)
			continue;
		SIM_CHECK(is_silent(op), "#%u was counted, but gave no entry", op->id);
		if (!op->err)
			op->class->complete(op, NULL);
		end(op, op->err ? SIM_UNKNOWN : SIM_SUCCEEDED);
	}
}

static bool is_copied_message(const struct sim_op *op)
{
	return op->role == TERN_COUNT_SEND && op->buffer.len <= TERN_INJECT_SIZE &&
	       !(op->request.flags & FI_MATCH_COMPLETE);
}

/* No entry will say whether it fails, and so takes with it what is behind a fence. */
static void orphan(struct sim_op *op)
{
	if (!is_copied_message(op) || sim_history_troubled(op->process, op->peer, op->posted_ns))
		fence_off(op, false);
	op->cancelling |= !is_copied_message(op);
}

void sim_ledger_abandon_transmits(struct sim_process *process)
{
	tern_list_for_each(node, &process->completed_early) {
		orphan(op_of(node));
		tern_list_remove(node);
	}
	tern_list_for_each(node, &process->pending) {
		if (op_of(node)->role == TERN_COUNT_RECV)
			continue;
		orphan(op_of(node));
		end(op_of(node), SIM_UNKNOWN);
	}
	for (size_t i = 0; i < TERN_COUNT_OF(transmit_roles); i++) {
		const struct tern_counter *counter = &process->counters[transmit_roles[i]];

		process->posted[transmit_roles[i]] = counter->value + counter->errors;
	}
}

void sim_ledger_abandon(struct sim_process *process)
{
	tern_list_for_each(node, &process->pending)
		if (op_of(node)->request.flags & FI_FENCE)
			process->fenced_off_from =
				tern_min(process->fenced_off_from, op_of(node)->id);
	tern_list_for_each(node, &process->pending)
		end(op_of(node), SIM_UNKNOWN);
}

void sim_ledger_print_pending(const struct sim_process *process)
{
	tern_list_for_each(node, &process->pending)
		print_op(op_of(node), "still has");
}

void sim_ledger_audit(void)
{
	for (const struct sim_op *op = first_op; op; op = op->next)
		if (op->class->audit)
			op->class->audit(op);
}

size_t sim_ledger_count(enum sim_outcome outcome)
{
	size_t count = 0;

	for (const struct sim_op *op = first_op; op; op = op->next)
		count += op->outcome == outcome;
	return count;
}
