#include "ops/trigger.h"

#include "ops/state.h"
#include "util/iov.h"

/* An operation, with copies of its vectors. */
struct stored_operation {
	struct tern_operation operation;
	struct tern_request request;
	struct tern_atomic_request atomic;
	struct iovec iov[TERN_IOV_LIMIT], compare[TERN_IOV_LIMIT], result[TERN_IOV_LIMIT];
	struct fi_rma_iov ranges[TERN_RMA_IOV_LIMIT];
	uint8_t injected[TERN_INJECT_SIZE], injected_compare[TERN_INJECT_SIZE];
};

struct trigger {
	struct tern_completion completion; /* its context is the work, if it is deferred work */
	struct tern_domain_state *domain;
	struct tern_engine *engine;	 /* NULL if it only changes a counter */
	struct tern_condition condition; /* its counter is NULL once the threshold is reached */
	struct tern_heap_node by_threshold;
	struct tern_context_node by_context;
	struct tern_list link; /* on its engine's list, or else the domain's */
	struct tern_task task;
	struct tern_observer observer;
	bool under_way; /* it is deferred work that has been posted, and has not ended */
	bool posting; /* the engine is reading stored, which must outlast an end within that call */
	enum tern_counter_role role;
	bool sets;
	uint64_t value;
	struct stored_operation stored;
};

const size_t tern_trigger_size = sizeof(struct trigger);

static struct tern_heap *heap_of(const struct tern_condition *condition)
{
	return condition->work ? &condition->counter->work : &condition->counter->triggers;
}

static struct tern_contexts *contexts_of(struct trigger *trigger)
{
	return trigger->condition.work ? &trigger->domain->work_contexts
				       : &trigger->engine->trigger_contexts;
}

static void leave_counter(struct trigger *trigger)
{
	if (!trigger->condition.counter)
		return;
	tern_heap_remove(heap_of(&trigger->condition), &trigger->by_threshold);
	trigger->condition.counter->users--;
	trigger->condition.counter = NULL;
}

static struct tern_heap_node *first_due(const struct tern_heap *heap, uint64_t reached)
{
	return heap->count && tern_heap_due_ns(heap) <= reached ? heap->nodes[0] : NULL;
}

void tern_counter_release_triggers(struct tern_counter *counter)
{
	uint64_t total = counter->value + tern_min(counter->errors, UINT64_MAX - counter->value);

	for (;;) {
		struct tern_heap_node *node = first_due(&counter->triggers, counter->value);
		struct tern_heap_node *work = first_due(&counter->work, total);
		struct trigger *trigger;

		if (!node || (work && tern_heap_precedes(work, node)))
			node = work;
		if (!node)
			return;
		trigger = tern_container_of(node, struct trigger, by_threshold);
		leave_counter(trigger);
		tern_task_schedule(&trigger->domain->tasks, &trigger->task);
	}
}

/* From here on it cannot be cancelled as a trigger. */
static void stop_waiting(struct trigger *trigger)
{
	leave_counter(trigger);
	tern_task_cancel(&trigger->task);
	tern_contexts_remove(contexts_of(trigger), &trigger->by_context);
	tern_list_remove(&trigger->link);
}

static void destroy(struct trigger *trigger)
{
	if (trigger->condition.completion_counter)
		trigger->condition.completion_counter->users--;
	tern_completion_free(&trigger->completion);
}

static void drop(struct trigger *trigger)
{
	stop_waiting(trigger);
	destroy(trigger);
}

static void on_work_ended(struct tern_observer *observer, const struct tern_completion *completion)
{
	struct trigger *trigger = tern_container_of(observer, struct trigger, observer);

	/* A message from an unknown sender has still arrived. */
	if (!trigger->engine->closing && !observer->silent)
		tern_counter_count(trigger->condition.completion_counter,
				   completion->err && completion->err != FI_EADDRNOTAVAIL);
	trigger->under_way = false;
	if (!trigger->posting)
		destroy(trigger);
}

/* Ends an operation that has not been posted, and no longer waits. */
static void fail(struct trigger *trigger, int err)
{
	const struct tern_engine_config *config = &trigger->engine->config;
	struct tern_counter *completion_counter = trigger->condition.completion_counter;

	tern_completion_set_error(&trigger->completion, err);
	trigger->completion.context = trigger->stored.request.context;
	if (trigger->observer.counted)
		tern_counter_count(config->counters[trigger->role], true);
	tern_counter_count(completion_counter, true);
	if (completion_counter)
		completion_counter->users--;
	tern_completion_deliver(trigger->role == TERN_COUNT_RECV ? config->rx_queue
								 : config->tx_queue,
				&trigger->completion, true);
}

static int post(struct tern_engine *engine, const struct tern_operation *operation)
{
	switch (operation->kind) {
	case TERN_OP_SEND:
		return tern_engine_send(engine, operation->request);
	case TERN_OP_RECV:
		return tern_engine_recv(engine, operation->request);
	case TERN_OP_RMA:
		return tern_engine_rma(engine, operation->request, operation->ranges,
				       operation->range_count);
	default:
		return tern_engine_atomic(engine, operation->request, operation->ranges,
					  operation->range_count, operation->atomic);
	}
}

static void enlist(struct trigger *trigger)
{
	tern_contexts_add(contexts_of(trigger), &trigger->by_context, &trigger->completion);
	tern_list_append(trigger->condition.work ? &trigger->domain->work
						 : &trigger->engine->triggers,
			 &trigger->link);
}

/* False if the engine cannot take it now. */
static bool start(struct trigger *trigger)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a trigger is unlinked before it is freed */
	struct tern_engine *engine = trigger->engine;
	int ret;

	stop_waiting(trigger);
	trigger->under_way = trigger->condition.work;
	trigger->posting = true;
	ret = post(engine, &trigger->stored.operation);
	trigger->posting = false;
	tern_engine_note_work(engine);
	if (ret == -FI_EAGAIN)
		enlist(trigger);
	else if (ret)
		fail(trigger, -ret);
	else if (!trigger->under_way)
		destroy(trigger);
	return ret != -FI_EAGAIN;
}

/* An engine's due operations share one queue, so that none overtakes one that has stalled. */
static void start_due(struct tern_task *task)
{
	struct tern_engine *engine = tern_container_of(task, struct tern_engine, start_triggers);
	struct tern_list *due = &engine->due_triggers;

	while (!tern_list_empty(due)) {
		struct trigger *trigger = tern_list_first(due, struct trigger, task.link);

		if (!start(trigger)) {
			tern_list_append(due->next, &trigger->task.link);
			tern_task_stall(&engine->config.domain->tasks, task);
			return;
		}
	}
}

static void on_operation_due(struct tern_task *task)
{
	struct tern_engine *engine = tern_container_of(task, struct trigger, task)->engine;
	bool stalled = !tern_list_empty(&engine->due_triggers);

	tern_list_append(&engine->due_triggers, &task->link);
	if (!stalled)
		start_due(&engine->start_triggers);
}

static void on_count_due(struct tern_task *task)
{
	struct trigger *trigger = tern_container_of(task, struct trigger, task);
	struct tern_counter *target = trigger->condition.completion_counter;

	if (trigger->sets)
		tern_counter_set(target, trigger->value);
	else
		tern_counter_add(target, trigger->value);
	drop(trigger);
}

static void copy_vector(struct iovec *to, const struct iovec *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

/* Makes the vector refer to a copy of its bytes. */
static void copy_payload(uint8_t *bytes, struct iovec *iov, size_t *count)
{
	uint64_t len = tern_iov_len(iov, *count);

	TERN_ASSERT(len <= TERN_INJECT_SIZE);
	if (!len)
		return;
	tern_iov_read(bytes, iov, *count, 0, len);
	*iov = (struct iovec){ bytes, len };
	*count = 1;
}

static void store(struct stored_operation *stored, const struct tern_operation *operation)
{
	struct tern_request *request = &stored->request;
	struct tern_atomic_request *atomic = &stored->atomic;

	stored->operation = (struct tern_operation){ operation->kind, request, stored->ranges,
						     operation->range_count, atomic };
	*request = *operation->request;
	*atomic = operation->atomic ? *operation->atomic : (struct tern_atomic_request){ 0 };
	copy_vector(stored->iov, request->iov, request->iov_count);
	copy_vector(stored->compare, atomic->compare, atomic->compare_count);
	copy_vector(stored->result, atomic->result, atomic->result_count);
	for (size_t i = 0; i < operation->range_count; i++)
		stored->ranges[i] = operation->ranges[i];
	request->iov = stored->iov;
	atomic->compare = stored->compare;
	atomic->result = stored->result;
	if (request->flags & FI_INJECT) {
		copy_payload(stored->injected, stored->iov, &request->iov_count);
		copy_payload(stored->injected_compare, stored->compare, &atomic->compare_count);
	}
}

/* Sets the flags of the operation's completion, and its counter's role. */
static void classify(struct trigger *trigger, const struct tern_operation *operation)
{
	static const uint64_t sides[] = { [TERN_COUNT_SEND] = FI_SEND,
					  [TERN_COUNT_RECV] = FI_RECV,
					  [TERN_COUNT_READ] = FI_READ,
					  [TERN_COUNT_WRITE] = FI_WRITE };
	uint64_t flags = operation->request->flags, class = flags & FI_TAGGED ? FI_TAGGED : FI_MSG;

	trigger->role = operation->kind == TERN_OP_RECV ? TERN_COUNT_RECV : TERN_COUNT_SEND;
	if (operation->kind == TERN_OP_RMA) {
		class = FI_RMA;
		trigger->role = flags & FI_READ ? TERN_COUNT_READ : TERN_COUNT_WRITE;
	} else if (operation->kind == TERN_OP_ATOMIC) {
		class = FI_ATOMIC;
		trigger->role = operation->atomic->form == TERN_ATOMIC_PLAIN ? TERN_COUNT_WRITE
									     : TERN_COUNT_READ;
	}
	trigger->completion.flags = class | sides[trigger->role] | (flags & FI_MULTI_RECV);
}

/* NULL at the limit or without memory. */
static struct trigger *new_trigger(struct tern_domain_state *domain, struct tern_engine *engine,
				   const struct tern_condition *condition, void *context)
{
	struct trigger *trigger = tern_completion_new(&domain->triggers, context, 0);

	if (!trigger)
		return NULL;
	if (!tern_heap_insert_ranked(heap_of(condition), &trigger->by_threshold,
				     condition->threshold, domain->triggers_added++)) {
		tern_completion_free(&trigger->completion);
		return NULL;
	}
	trigger->domain = domain;
	trigger->engine = engine;
	trigger->condition = *condition;
	condition->counter->users++;
	if (condition->completion_counter)
		condition->completion_counter->users++;
	tern_task_init(&trigger->task, engine ? on_operation_due : on_count_due);
	enlist(trigger);
	return trigger;
}

int tern_trigger_add(struct tern_engine *engine, const struct tern_condition *condition,
		     const struct tern_operation *operation)
{
	const struct tern_request *request = operation->request;
	struct trigger *trigger;
	int ret = tern_engine_check(engine, operation);

	if (ret)
		return ret;
	trigger = new_trigger(engine->config.domain, engine, condition,
			      condition->work ? condition->work : request->context);
	if (!trigger)
		return -FI_EAGAIN;
	store(&trigger->stored, operation);
	classify(trigger, operation);
	trigger->observer = (struct tern_observer){ .ended = on_work_ended, .counted = true };
	if (condition->work) {
		trigger->observer.counted =
			request->flags & FI_COMPLETION &&
			condition->completion_counter != engine->config.counters[trigger->role];
		trigger->stored.request.observer = &trigger->observer;
		trigger->stored.request.flags &= ~FI_INJECT_COMPLETE;
	}
	tern_counter_release_triggers(condition->counter);
	return 0;
}

int tern_trigger_add_count(struct tern_domain_state *domain, const struct tern_condition *condition,
			   struct tern_counter *target, uint64_t value, bool sets)
{
	struct tern_condition with_target = { condition->counter, condition->threshold,
					      condition->work, target };
	struct trigger *trigger = new_trigger(domain, NULL, &with_target, condition->work);

	if (!trigger)
		return -FI_EAGAIN;
	trigger->value = value;
	trigger->sets = sets;
	tern_counter_release_triggers(condition->counter);
	return 0;
}

static struct trigger *find(struct tern_contexts *contexts, const void *context)
{
	struct tern_completion *found = tern_contexts_find(contexts, context);

	return found ? tern_container_of(found, struct trigger, completion) : NULL;
}

bool tern_trigger_cancel(struct tern_engine *engine, void *context)
{
	struct trigger *trigger = find(&engine->trigger_contexts, context);

	if (!trigger)
		return false;
	stop_waiting(trigger);
	fail(trigger, FI_ECANCELED);
	return true;
}

bool tern_trigger_cancel_work(struct tern_domain_state *domain, void *work)
{
	struct trigger *trigger = find(&domain->work_contexts, work);

	if (!trigger)
		return false;
	drop(trigger);
	return true;
}

static struct trigger *listed(struct tern_list *link)
{
	return tern_container_of(link, struct trigger, link);
}

void tern_trigger_flush_work(struct tern_domain_state *domain, const struct tern_counter *counter)
{
	tern_list_for_each(link, &domain->work)
		if (!counter || listed(link)->condition.counter == counter)
			drop(listed(link));
}

void tern_trigger_open(struct tern_engine *engine)
{
	tern_list_init(&engine->triggers);
	tern_list_init(&engine->due_triggers);
	tern_contexts_init(&engine->trigger_contexts);
	tern_task_init(&engine->start_triggers, start_due);
}

static bool is_on_side(const struct trigger *trigger, uint64_t sides)
{
	return sides & (trigger->role == TERN_COUNT_RECV ? FI_RECV : FI_TRANSMIT);
}

void tern_trigger_drop(struct tern_engine *engine, uint64_t sides)
{
	tern_list_for_each(link, &engine->triggers)
		if (is_on_side(listed(link), sides))
			drop(listed(link));
	tern_list_for_each(link, &engine->config.domain->work)
		if (listed(link)->engine == engine && is_on_side(listed(link), sides))
			drop(listed(link));
}

void tern_trigger_drop_all(struct tern_engine *engine)
{
	tern_trigger_drop(engine, FI_TRANSMIT | FI_RECV);
	tern_task_cancel(&engine->start_triggers);
	tern_hash_trim(&engine->trigger_contexts.table);
}
