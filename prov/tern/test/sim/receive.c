#include "sim/receive.h"

#include <rdma/fi_errno.h>

#include "sim/history.h"
#include "sim/memory.h"
#include "sim/order.h"

static struct sim_receive *receive_of(const struct sim_op *op)
{
	return tern_container_of(op, struct sim_receive, op);
}

bool sim_receive_matches(const struct sim_receive *receive, const struct sim_message *message)
{
	const struct sim_op *wanted = &receive->op, *sent = &message->op;
	const struct sim_directory *directory = &wanted->process->directory;
	uint64_t directing = FI_DIRECTED_RECV |
			     (wanted->request.flags & FI_TAGGED ? TERN_TAGGED_DIRECTED_RECV : 0);

	if (wanted->peer && wanted->process->config.caps & directing &&
	    sim_directory_first(directory, wanted->peer) !=
		    sim_directory_first(directory, sent->process->host))
		return false;
	return !((wanted->request.flags ^ sent->request.flags) & FI_TAGGED) &&
	       !((wanted->request.tag ^ sent->request.tag) & ~wanted->request.ignore);
}

bool sim_receive_has_claim(const struct sim_receive *receive)
{
	return receive->found && !receive->redeemed &&
	       (receive->op.request.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) ==
		       (FI_PEEK | FI_CLAIM);
}

static bool cancelled_a_send(const struct sim_host *sender, const struct sim_host *to)
{
	for (const struct sim_message *each = sim_messages_to(to); each; each = each->earlier)
		if (each->op.cancelling && each->op.process->host == sender)
			return true;
	return false;
}

static bool explains(const struct sim_op *op, const struct tern_completion *entry)
{
	switch (entry->err) {
	case FI_ETRUNC:
		return entry->olen;
	case FI_ENOMSG:
		return op->request.flags & FI_PEEK;
	case FI_ECANCELED:
		return entry->cause.kind == TERN_CAUSE_WITHDRAWN &&
		       cancelled_a_send(sim_host_named(&entry->cause.peer), op->process->host);
	case FI_EADDRNOTAVAIL:
		return op->process->config.caps & FI_SOURCE_ERR;
	default:
		return false;
	}
}

static void check_source(const struct sim_op *op, const struct sim_message *message,
			 const struct tern_completion *entry)
{
	const struct sim_directory *directory = &op->process->directory;
	const struct sim_host *sender = sim_directory_first(directory, message->op.process->host);
	uint64_t caps = op->process->config.caps;
	bool known = directory->base.reverse(&directory->base, &sender->addr) != FI_ADDR_NOTAVAIL;

	if (entry->err == FI_EADDRNOTAVAIL)
		SIM_CHECK(!known && sim_host_named(&entry->cause.peer) == sender,
			  "#%u calls the wrong sender unknown", op->id);
	else if (!entry->err && known && caps & FI_SOURCE)
		SIM_CHECK(sim_directory_host(directory, entry->source) == sender,
			  "#%u credits #%u to index %" PRId64, op->id, message->op.id,
			  entry->source);
	else if (!entry->err)
		SIM_CHECK(entry->source == FI_ADDR_NOTAVAIL, "#%u names a source", op->id);
}

static void check_payload(const struct sim_op *op, const struct sim_message *message)
{
	size_t len = tern_min(message->op.buffer.len, op->buffer.len - message->offset);

	SIM_CHECK(sim_buffer_holds(&op->buffer, message->offset, len, message->op.id, 0),
		  "#%u holds wrong bytes of #%u", op->id, message->op.id);
}

static void check_placement(const struct sim_op *op, struct sim_message *message,
			    const struct tern_completion *entry)
{
	bool multi = op->request.flags & FI_MULTI_RECV;

	if (multi)
		message->offset = (uintptr_t)entry->buf - (uintptr_t)op->buffer.iov[0].iov_base;
	SIM_CHECK(message->offset <= op->buffer.len &&
			  entry->len == tern_min(message->op.buffer.len, op->buffer.len) &&
			  entry->len <= op->buffer.len - message->offset,
		  "#%u reports %" PRIu64 " bytes at %zu", op->id, entry->len, message->offset);
	check_payload(op, message);
	SIM_CHECK(
		multi || sim_buffer_untouched(&op->buffer, entry->len, op->buffer.len - entry->len),
		"#%u was written past its message", op->id);
}

static void take(struct sim_receive *receive, struct sim_message *message)
{
	const struct sim_op *op = &receive->op;

	SIM_CHECK(!message->taker, "#%u is delivered twice, to #%u and #%u", message->op.id,
		  message->taker->op.id, op->id);
	SIM_CHECK(sim_receive_matches(receive, message), "#%u does not match #%u", op->id,
		  message->op.id);
	SIM_CHECK(!sim_history_keys_differ(op->process, message->op.process->host),
		  "#%u came from a stranger", message->op.id);
	sim_op_check_fence(&message->op);
	if ((op->request.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_PEEK)
		return;
	message->taker = receive;
	message->taken_before = sim_ledger_draw_id();
	message->same_buffer = receive->found;
}

static void check_message(struct sim_receive *receive, const struct tern_completion *entry)
{
	const struct sim_op *op = &receive->op;
	uint64_t len = entry->len + (entry->err == FI_ETRUNC ? entry->olen : 0);
	struct sim_message *message = sim_message_identify(op->process->host, entry, len);

	SIM_CHECK(message && entry->flags & FI_RECV, "#%u reports a message that nobody sent",
		  op->id);
	SIM_TRACE("#%u has found #%u", op->id, message->op.id);
	if (receive->claim)
		SIM_CHECK(message == receive->claim->found, "#%u is not what was claimed", op->id);
	else
		take(receive, message);
	receive->found = message;
	check_source(op, message, entry);
	if (!(op->request.flags & (FI_PEEK | FI_DISCARD)))
		check_placement(op, message, entry);
}

static bool complete(struct sim_op *op, const struct tern_completion *entry)
{
	struct sim_receive *receive = receive_of(op);
	bool delivered = entry->err == FI_ETRUNC || entry->err == FI_EADDRNOTAVAIL ||
			 (!entry->err && entry->flags != FI_MULTI_RECV);

	if (delivered)
		check_message(receive, entry);
	if (!(op->request.flags & FI_MULTI_RECV))
		return false;
	if (!(entry->flags & FI_MULTI_RECV))
		return true;
	/* Once more, since messages that overlap spoil each other. */
	for (const struct sim_message *each = receive->found; each; each = each->same_buffer)
		check_payload(op, each);
	return false;
}

static void audit(const struct sim_op *op)
{
	if (!receive_of(op)->claim)
		sim_order_audit(receive_of(op));
}

static const struct sim_op_class receive_class = { "receive", explains, complete, audit };

static struct sim_receive *post_receive(struct sim_process *process, struct sim_receive *claim,
					const struct sim_post *post)
{
	struct sim_receive *receive = sim_keep(sizeof(*receive));
	struct sim_op *op = &receive->op;

	sim_op_init(op, &receive_class, process, TERN_COUNT_RECV, post);
	receive->claim = claim;
	if (claim)
		op->request.context = &claim->op;

	int result = tern_engine_recv(sim_process_receiver(process), &op->request);

	if (!result && claim) {
		claim->redeemed = true;
		claim->op.successor = op;
	} else if (!result) {
		*(process->last_receive ? &process->last_receive->later : &process->first_receive) =
			receive;
		process->last_receive = receive;
	}
	return sim_op_posted(op, result) ? receive : NULL;
}

struct sim_receive *sim_recv(struct sim_process *process, struct sim_post post)
{
	if (!(post.flags & FI_TAGGED)) {
		post.flags |= FI_MSG;
		post.tag = post.ignore = 0;
	}
	return post_receive(process, NULL, &post);
}

struct sim_receive *sim_redeem(struct sim_receive *claim, struct sim_post post)
{
	post.flags |= FI_TAGGED | FI_CLAIM;
	return post_receive(claim->op.process, claim, &post);
}

void sim_cancel(struct sim_receive *receive)
{
	struct sim_process *process = receive->op.process;

	SIM_TRACE("%u cancels #%u", process->host->index, receive->op.id);
	receive->op.cancelling = true;
	tern_engine_cancel(sim_process_receiver(process), &receive->op);
	sim_process_poll(process);
}
