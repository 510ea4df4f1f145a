#include "sim/message.h"

#include "sim/history.h"
#include "sim/memory.h"

#define NAMING_FLAGS (FI_TAGGED | FI_REMOTE_CQ_DATA)

static struct sim_message **by_hash, **by_host;
static size_t buckets;

void sim_messages_open(void)
{
	buckets = 1021 + 2 * sim_network.host_count;
	by_hash = sim_keep(buckets * sizeof(struct sim_message *));
	by_host = sim_keep(sim_network.host_count * sizeof(struct sim_message *));
}

struct sim_message *sim_messages_to(const struct sim_host *host)
{
	return by_host[host->index];
}

/* The message's place in its chain, which holds NULL if there is no such message. */
static struct sim_message **find(const struct sim_host *host, uint64_t flags, uint64_t tag,
				 uint64_t data, uint64_t len)
{
	tag = flags & FI_TAGGED ? tag : 0;
	data = flags & FI_REMOTE_CQ_DATA ? data : 0;

	struct sim_message **place = &by_hash[(host->index + 31 * tag + data + 97 * len) % buckets];

	for (; *place; place = &(*place)->same_hash) {
		const struct sim_op *op = &(*place)->op;

		if (op->peer == host && op->buffer.len == len && op->request.tag == tag &&
		    !((op->request.flags ^ flags) & NAMING_FLAGS) &&
		    (!(flags & FI_REMOTE_CQ_DATA) || op->request.data == data))
			break;
	}
	return place;
}

struct sim_message *sim_message_identify(const struct sim_host *host,
					 const struct tern_completion *entry, uint64_t len)
{
	return *find(host, entry->flags, entry->tag, entry->data, len);
}

bool sim_message_confirmed(const struct sim_message *message)
{
	return message->op.outcome == SIM_SUCCEEDED &&
	       !(message->op.request.flags & FI_INJECT_COMPLETE);
}

bool sim_message_owed(const struct sim_message *message)
{
	const struct sim_op *op = &message->op;
	const struct sim_process *sender = op->process;

	if (sim_history_ended_since(op->peer, op->posted_ns))
		return false;
	if (sim_message_confirmed(message))
		return true;
	if (op->outcome == SIM_FAILED || sim_history_troubled(sender, op->peer, op->posted_ns) ||
	    sender->life == SIM_CRASHED || sender->lingered_out ||
	    op->id >= sender->fenced_off_from || op->perhaps_fenced_off)
		return false;
	return op->outcome == SIM_SUCCEEDED ||
	       (op->request.flags & (FI_INJECT | FI_MATCH_COMPLETE)) == FI_INJECT;
}

static bool complete(struct sim_op *op, const struct tern_completion *entry)
{
	uint64_t expected = FI_SEND | (op->request.flags & (FI_MSG | FI_TAGGED));

	SIM_CHECK(!entry || (entry->flags & ~FI_REMOTE_CQ_DATA) == expected,
		  "send #%u ends with flags %" PRIx64, op->id, entry->flags);
	SIM_CHECK(op->err || !(op->request.flags & FI_MATCH_COMPLETE) ||
			  tern_container_of(op, struct sim_message, op)->taker ||
			  sim_history_ended_since(op->peer, op->posted_ns),
		  "send #%u completes before it is matched", op->id);
	return false;
}

static bool explains(const struct sim_op *op, const struct tern_completion *entry)
{
	return entry->cause.kind == TERN_CAUSE_OLD_PEER && op->request.flags & FI_MATCH_COMPLETE &&
	       sim_history_justifies(op->process, op->peer, 0, TERN_CAUSE_WRONG_VERSION);
}

static const struct sim_op_class send_class = { "send", explains, complete, NULL };

struct sim_message *sim_send(struct sim_process *process, struct sim_post post)
{
	struct sim_message *message = sim_keep(sizeof(*message));
	struct sim_op *op = &message->op;

	if (!(post.flags & FI_TAGGED)) {
		post.flags |= FI_MSG;
		post.tag = 0;
	}
	if (*find(post.peer, post.flags, post.tag, 0, post.len))
		post.flags |= FI_REMOTE_CQ_DATA;
	sim_op_init(op, &send_class, process, TERN_COUNT_SEND, &post);

	int result = tern_engine_send(process->engine, &op->request);

	if (!result) {
		*find(post.peer, post.flags, post.tag, op->request.data, post.len) = message;
		message->earlier = by_host[post.peer->index];
		if (message->earlier)
			message->earlier->later = message;
		by_host[post.peer->index] = message;
	}
	return sim_op_posted(op, result) ? message : NULL;
}
