#include "ops/group_state.h"
#include "ops/peer.h"
#include "ops/receive.h"
#include "ops/tx_op.h"
#include "util/iov.h"

struct collective {
	struct tern_list link;
	struct tern_collective_args args;
	struct tern_schedule schedule;
	size_t next_step;
	uint32_t message;	       /* its kind and digest */
	struct tern_completion *entry; /* NULL for the join */
	struct tern_counter *counter;
	bool wants_entry;
	bool awaits_acks; /* even of the sends that are copied */
};

static struct collective *collective_of(struct tern_list *link)
{
	return tern_container_of(link, struct collective, link);
}

void tern_group_fail_from(struct tern_group *group, uint64_t number, int err,
			  const struct tern_cause *cause)
{
	struct tern_completion reason;

	if (tern_max(number, group->number) >= group->fails_from)
		return;
	if (cause)
		tern_completion_set_cause(&reason, cause);
	else
		tern_completion_set_error(&reason, err);
	group->fails_from = tern_max(number, group->number);
	group->err = reason.err;
	group->cause = reason.cause;
	tern_group_wake(group);
}

static void fail_like(struct tern_group *group, const struct tern_completion *failed)
{
	struct tern_cause cause = failed->cause;

	if (cause.kind == TERN_CAUSE_UNKNOWN_SOURCE)
		cause.kind = TERN_CAUSE_MEMBER_LEFT;
	tern_group_fail_from(group, 0, failed->err, cause.kind == TERN_CAUSE_NONE ? NULL : &cause);
}

static void stop_expecting(struct tern_transfer *transfer)
{
	if (transfer->expecting)
		tern_channel_stop_expecting(tern_active_peer_channel(transfer->expecting));
	transfer->expecting = NULL;
}

void tern_group_stop_expecting(struct tern_group *group, const struct tern_active_peer *active)
{
	for (uint32_t i = 0; i < group->transfer_count; i++)
		if (group->transfers[i].expecting == active)
			stop_expecting(&group->transfers[i]);
}

static void on_transfer_ended(struct tern_observer *observer,
			      const struct tern_completion *completion)
{
	struct tern_transfer *transfer =
		tern_container_of(observer, struct tern_transfer, observer);
	struct tern_group *group = transfer->neighbour->group;

	/* The sender has left, and is about to say why. */
	if (completion->err && completion->cause.kind == TERN_CAUSE_WITHDRAWN) {
		transfer->receive = NULL;
		transfer->withdrawn = true;
		tern_group_wake(group);
		return;
	}
	if (completion->err && completion->err != FI_ETRUNC) {
		fail_like(group, completion);
	} else if (transfer->receive && (completion->err || completion->len != transfer->len ||
					 completion->data != transfer->data)) {
		struct tern_cause cause = tern_peer_cause(group->engine, transfer->neighbour->peer,
							  TERN_CAUSE_MISMATCH);

		tern_group_fail_from(group, 0, 0, &cause);
	}
	stop_expecting(transfer);
	transfer->receive = NULL;
	transfer->send = NULL;
	if (!--group->unfinished_transfers)
		tern_group_wake(group);
}

/* A closed group is off the engine's lists once it has told its neighbours. */
static void free_if_unused(struct tern_group *group)
{
	if (!group->closed || !tern_list_empty(&group->link) || group->copied_send_count)
		return;
	tern_task_cancel(&group->task);
	free(group);
}

static void on_copied_send_ended(struct tern_observer *observer,
				 const struct tern_completion *completion)
{
	struct tern_group *group = tern_container_of(observer, struct tern_group, copied_sends);

	if (completion->err)
		fail_like(group, completion);
	group->copied_send_count--;
	free_if_unused(group);
}

static struct tern_transfer *new_transfer(struct tern_group *group,
					  struct tern_neighbour *neighbour,
					  struct tern_request *request)
{
	struct tern_transfer *transfer = &group->transfers[group->transfer_count++];

	TERN_ASSERT(group->transfer_count <= TERN_ROUND_MAX);
	group->unfinished_transfers++;
	*transfer = (struct tern_transfer){
		.observer = { .ended = on_transfer_ended, .silent = true },
		.neighbour = neighbour,
		.len = tern_iov_len(request->iov, request->iov_count),
		.data = request->data,
	};
	request->observer = &transfer->observer;
	return transfer;
}

/* For a transfer that could not be posted. */
static bool take_back_transfer(struct tern_group *group)
{
	group->transfer_count--;
	group->unfinished_transfers--;
	return false;
}

static bool post_receive(struct tern_group *group, struct tern_neighbour *source,
			 struct tern_request *request)
{
	struct tern_transfer *transfer = new_transfer(group, source, request);

	request->context = transfer;
	return tern_receive_collective(group->engine, source->peer, request, &transfer->receive) ||
	       take_back_transfer(group);
}

static bool post_send(struct tern_group *group, struct tern_neighbour *dest,
		      struct tern_request *request, bool awaits_ack)
{
	struct tern_active_peer *active;
	struct tern_tx_op *unused;

	if (dest->gone.kind != TERN_CAUSE_NONE) {
		tern_group_fail_from(group, 0, 0, &dest->gone);
		return true;
	}
	active = tern_peer_activate(group->engine, dest->peer);
	if (!active)
		return false;
	if (awaits_ack || tern_iov_len(request->iov, request->iov_count) > TERN_INJECT_SIZE)
		return tern_request_collective(active, request, false,
					       &new_transfer(group, dest, request)->send) ||
		       take_back_transfer(group);
	request->observer = &group->copied_sends;
	group->copied_send_count++;
	if (tern_request_collective(active, request, false, &unused))
		return true;
	group->copied_send_count--;
	return false;
}

/* Any step but a wait. False if it must be tried again. */
static bool take_step(struct tern_group *group, const struct collective *collective,
		      const struct tern_step *step)
{
	struct tern_request request = {
		.iov = step->iov,
		.iov_count = TERN_COUNT_OF(step->iov),
		.tag = group->tag,
		.data = tern_group_data(group->generation, collective->message),
	};
	struct tern_neighbour *neighbour;
	int ret;

	if (step->kind == TERN_STEP_COPY || step->kind == TERN_STEP_REDUCE) {
		tern_step_compute(step, &collective->args);
		return true;
	}
	ret = tern_neighbour_at(group, step->rank, &neighbour);
	if (ret == -FI_EINVAL)
		tern_group_fail_from(group, 0, FI_EINVAL, NULL);
	if (ret)
		return ret == -FI_EINVAL;
	if (step->kind == TERN_STEP_SEND)
		return post_send(group, neighbour, &request, collective->awaits_acks);
	return post_receive(group, neighbour, &request);
}

/* Sees to it that each unfinished receive ends. A send does by itself. False without memory. */
static bool watch_sources(struct tern_group *group)
{
	for (uint32_t i = 0; i < group->transfer_count; i++) {
		struct tern_transfer *transfer = &group->transfers[i];
		struct tern_active_peer *active;

		if (!transfer->receive && !transfer->withdrawn)
			continue;
		if (transfer->neighbour->gone.kind != TERN_CAUSE_NONE) {
			tern_group_fail_from(group, 0, 0, &transfer->neighbour->gone);
			break;
		}
		active = tern_neighbour_watch(transfer->neighbour);
		if (!active)
			return false;
		if (!transfer->expecting)
			tern_channel_expect_answer(tern_active_peer_channel(active));
		transfer->expecting = active;
	}
	return true;
}

/* Ends the first collective: as the group has failed, if it has. */
static void finish(struct tern_group *group)
{
	struct collective *collective = collective_of(tern_list_shift(&group->collectives));
	struct tern_completion *entry = collective->entry;

	if (entry) {
		if (group->left) {
			tern_completion_set_error(entry, group->err);
			entry->cause = group->cause;
		}
		if (!group->engine->closing)
			tern_counter_count(collective->counter, entry->err);
		tern_completion_deliver(group->engine->config.tx_queue, entry,
					collective->wants_entry);
	}
	tern_schedule_fini(&collective->schedule);
	free(collective);
}

/* Goes as far as it can without waiting. False if it has run out of memory. */
static bool advance(struct tern_group *group)
{
	while (group->number < group->fails_from && !tern_list_empty(&group->collectives)) {
		struct collective *collective = collective_of(group->collectives.next);
		const struct tern_step *step = &collective->schedule.steps[collective->next_step];

		if (step->kind != TERN_STEP_WAIT) {
			if (!take_step(group, collective, step))
				return false;
		} else if (group->unfinished_transfers) {
			return watch_sources(group);
		} else {
			group->transfer_count = 0;
		}
		if (++collective->next_step == collective->schedule.count) {
			finish(group);
			group->number++;
		}
	}
	return true;
}

/* Lets go of every buffer, and fails every collective. False if it has run out of memory. */
static bool leave(struct tern_group *group)
{
	group->left = true;
	for (uint32_t i = 0; i < group->transfer_count; i++) {
		struct tern_transfer *transfer = &group->transfers[i];

		if (transfer->receive)
			tern_receive_abandon(group->engine, transfer->receive);
		if (transfer->send)
			tern_tx_op_abandon(transfer->send);
		stop_expecting(transfer);
	}
	group->transfer_count = 0;
	while (!tern_list_empty(&group->collectives))
		finish(group);
	return tern_membership_leave(group);
}

static bool report_join(struct tern_group *group)
{
	if (!group->join_reported && (group->number || group->left))
		return group->join_reported = group->config.on_joined(
			       group->config.context, group->number ? 0 : group->err);
	return true;
}

/* May free the group. */
static void run(struct tern_group *group)
{
	bool done = advance(group);

	if (group->number >= group->fails_from)
		done = leave(group);
	if (!report_join(group) || !done)
		tern_task_stall(&group->engine->config.domain->tasks, &group->task);
	else if (group->closed)
		tern_membership_remove(group);
	if (tern_list_empty(&group->link))
		tern_task_cancel(&group->task);
	free_if_unused(group);
}

static void run_task(struct tern_task *task)
{
	struct tern_group *group = tern_container_of(task, struct tern_group, task);
	struct tern_engine *engine = group->engine;

	run(group);
	tern_engine_note_work(engine);
}

/* NULL without memory. */
static struct collective *new_collective(const struct tern_group *group,
					 const struct tern_collective_args *args)
{
	struct collective *collective = calloc(1, sizeof(*collective));

	if (!collective)
		return NULL;
	collective->args = *args;
	if (tern_schedule_init(&collective->schedule, args, group->config.size, group->config.rank))
		return collective;
	free(collective);
	return NULL;
}

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct tern_addr));
}

/* 0, -FI_ENOMEM, or -FI_EINVAL if an address is unknown or has two ranks. */
static int name_members(struct tern_group *group, const fi_addr_t *indices)
{
	const struct tern_directory *directory = group->engine->config.directory;
	uint32_t size = group->config.size;
	struct tern_addr *names = malloc(size * sizeof(*names));
	bool valid = true;

	if (!names)
		return -FI_ENOMEM;
	for (uint32_t rank = 0; rank < size && valid; rank++) {
		valid = directory->lookup(directory, indices[rank], &names[rank]);
		if (valid)
			group->members[rank] = (struct tern_member){ indices[rank], names[rank] };
	}
	if (valid)
		qsort(names, size, sizeof(*names), compare_names);
	for (uint32_t i = 1; i < size && valid; i++)
		valid = compare_names(&names[i - 1], &names[i]) != 0;
	free(names);
	return valid ? 0 : -FI_EINVAL;
}

int tern_group_join(struct tern_engine *engine, const struct tern_group_config *config,
		    struct tern_group **joining)
{
	struct tern_group *group =
		calloc(1, sizeof(*group) + config->size * sizeof(*group->members));
	struct collective *join;
	int ret;

	if (!group)
		return -FI_ENOMEM;
	group->engine = engine;
	group->config = *config;
	group->config.members = NULL;
	ret = name_members(group, config->members);
	if (ret)
		goto err_free;
	group->fails_from = UINT64_MAX;
	group->copied_sends =
		(struct tern_observer){ .ended = on_copied_send_ended, .silent = true };
	tern_list_init(&group->link);
	tern_list_init(&group->neighbours);
	tern_list_init(&group->collectives);
	tern_task_init(&group->task, run_task);
	join = new_collective(group, &(struct tern_collective_args){ .kind = FI_BARRIER });
	if (!join) {
		ret = -FI_ENOMEM;
		goto err_free;
	}
	join->message = TERN_GROUP_JOIN;
	tern_list_append(&group->collectives, &join->link);
	ret = tern_membership_add(group);
	if (ret)
		goto err_remove;
	tern_group_wake(group);
	*joining = group;
	return 0;

err_remove:
	tern_membership_remove(group);
	finish(group);
err_free:
	free(group);
	return ret;
}

void tern_group_close(struct tern_group *group)
{
	group->closed = group->join_reported = true;
	tern_group_fail_from(group, 0, FI_ECANCELED, NULL);
	run(group);
}

bool tern_group_cancel(struct tern_group *group, const void *context)
{
	uint64_t number = group->number;

	tern_list_for_each(link, &group->collectives) {
		if (collective_of(link)->entry && collective_of(link)->entry->context == context) {
			tern_group_fail_from(group, number, FI_ECANCELED, NULL);
			return true;
		}
		number++;
	}
	return false;
}

uint32_t tern_group_rank_of(const struct tern_group *group, fi_addr_t index)
{
	uint32_t rank = 0;

	if (index < group->config.size && group->members[index].index == index)
		return index;
	while (rank < group->config.size && group->members[rank].index != index)
		rank++;
	return rank;
}

/* Lets members notice that they have made different calls. Lengths are compared anyway. */
static uint32_t digest_of(const struct tern_collective_args *args)
{
	uint32_t digest = args->root * 31 + args->kind;

	digest = digest * 31 + (args->kind == FI_BARRIER ? 0 : args->datatype);
	return digest * 31 + (tern_collective_reduces(args->kind) ? args->op : 0);
}

int tern_group_post(struct tern_group *group, const struct tern_collective_args *args,
		    struct tern_counter *counter, void *context, uint64_t flags)
{
	struct tern_completion *entry =
		tern_completion_new(&group->engine->config.domain->events, context, FI_COLLECTIVE);
	struct collective *collective;

	if (!entry)
		return -FI_EAGAIN;
	collective = new_collective(group, args);
	if (!collective) {
		tern_completion_free(entry);
		return -FI_ENOMEM;
	}
	collective->message = digest_of(args) * (TERN_GROUP_MESSAGE_MASK + 1) + TERN_GROUP_DATA;
	collective->entry = entry;
	collective->counter = counter;
	collective->wants_entry = flags & FI_COMPLETION;
	collective->awaits_acks = flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);
	tern_list_append(&group->collectives, &collective->link);
	tern_group_wake(group);
	return 0;
}
