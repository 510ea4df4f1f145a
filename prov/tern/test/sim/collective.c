#include "sim/collective.h"

#include <string.h>

#include "sim/history.h"
#include "sim/ledger.h"
#include "sim/memory.h"

#define CALLS_MAX 12
#define DRAWN_SIZE_MAX 12
#define SCRIBBLE 0xee
#define PATIENCE_NS (400 * TERN_SECOND)

struct call {
	struct member *member;
	struct tern_collective_args args;
	size_t elements; /* of each buffer */
};

struct member {
	struct sim_group *group;
	struct sim_process *process;
	struct tern_group *handle;
	uint32_t rank, posted, ended;
	bool has_joined, join_ended, closed, failed;
	struct tern_completion last;
	struct call calls[CALLS_MAX];
};

struct sim_group {
	struct sim_group *next;
	uint64_t identity, since_ns;
	uint32_t size, planned;
	bool deserted;
	struct tern_collective_args plans[CALLS_MAX];
	struct member members[];
};

static struct sim_group *groups;

void sim_collectives_open(void)
{
	groups = NULL;
}

struct sim_group *sim_group_new(struct sim_host *const *hosts, uint32_t size)
{
	struct sim_group *group = sim_keep(sizeof(*group) + size * sizeof(struct member));

	group->next = groups;
	group->identity = (uint64_t)sim_ledger_draw_id() << 32;
	group->since_ns = sim_now_ns;
	group->size = size;
	for (uint32_t rank = 0; rank < size; rank++)
		group->members[rank] =
			(struct member){ group, sim_process_on(hosts[rank]), .rank = rank };
	return groups = group;
}

void sim_group_plan(struct sim_group *group, enum fi_collective_op kind, size_t count,
		    uint32_t root)
{
	SIM_CHECK(group->planned < CALLS_MAX, "too many collectives");
	group->plans[group->planned++] = (struct tern_collective_args){
		kind, NULL, NULL, kind == FI_BARRIER ? 0 : count, FI_UINT32, FI_SUM, root
	};
}

static bool has_lost_a_member(const struct sim_group *group)
{
	for (uint32_t rank = 0; rank < group->size; rank++)
		if (group->members[rank].process->life != SIM_RUNNING)
			return true;
	return false;
}

static bool may_fail(const struct sim_group *group)
{
	for (uint32_t i = 0; i < group->size * group->size; i++)
		if (sim_history_troubled(group->members[i / group->size].process,
					 group->members[i % group->size].process->host,
					 group->since_ns))
			return true;
	return group->deserted || has_lost_a_member(group);
}

static void note_outcome(struct member *member, int err)
{
	SIM_CHECK(err ? may_fail(member->group) : !member->failed,
		  "a collective of %u ends with error %d for no reason",
		  member->process->host->index, err);
	member->failed |= err != 0;
}

static bool on_joined(void *context, int err)
{
	struct member *member = context;

	SIM_TRACE("%u has joined, error %d", member->process->host->index, err);
	SIM_CHECK(!member->join_ended, "a join ends twice");
	for (uint32_t rank = 0; !err && rank < member->group->size; rank++)
		SIM_CHECK(member->group->members[rank].has_joined, "a join ends early");
	note_outcome(member, err);
	return member->join_ended = true;
}

static uint32_t input(uint32_t rank, uint32_t number, size_t i)
{
	return (rank + 1) * 0x9e3779b1u ^ (uint32_t)(i + 1) * 0x85ebca6bu ^ number;
}

static uint32_t sum(const struct sim_group *group, uint32_t number, size_t i)
{
	uint32_t total = 0;

	for (uint32_t rank = 0; rank < group->size; rank++)
		total += input(rank, number, i);
	return total;
}

static uint32_t expected(const struct member *member, uint32_t number, size_t i)
{
	const struct tern_collective_args *args = &member->calls[number].args;
	size_t own_block = member->rank * args->count;

	switch (args->kind) {
	case FI_BROADCAST:
		return input(args->root, number, i);
	case FI_SCATTER:
		return input(args->root, number, own_block + i);
	case FI_GATHER:
	case FI_ALLGATHER:
		return input(i / args->count, number, i % args->count);
	case FI_ALLTOALL:
		return input(i / args->count, number, own_block + i % args->count);
	default:
		return sum(member->group, number,
			   (args->kind == FI_REDUCE_SCATTER ? own_block : 0) + i);
	}
}

static size_t result_elements(const struct member *member, const struct tern_collective_args *args)
{
	bool gathers =
		args->kind == FI_GATHER || args->kind == FI_ALLGATHER || args->kind == FI_ALLTOALL;

	if ((args->kind == FI_GATHER || args->kind == FI_REDUCE) && member->rank != args->root)
		return 0;
	return args->count * (gathers ? member->group->size : 1);
}

static void check_result(const struct member *member, uint32_t number)
{
	const struct call *call = &member->calls[number];
	const uint32_t *buf = call->args.buf, *result = call->args.result;
	size_t elements = result_elements(member, &call->args);

	for (uint32_t rank = 0; rank < member->group->size; rank++)
		SIM_CHECK(member->group->members[rank].posted > number, "collective %d ends early",
			  call->args.kind);
	for (size_t i = 0; i <= call->elements; i++) {
		uint32_t own = input(member->rank, number, i);

		SIM_CHECK(result[i] == (i < elements ? expected(member, number, i) : own) &&
				  (buf == result || buf[i] == own),
			  "collective %d of %zu elements, rank %u of %u: element %zu is wrong",
			  call->args.kind, (size_t)call->args.count, member->rank,
			  member->group->size, i);
	}
}

bool sim_collectives_take(const struct tern_completion *entry)
{
	struct call *call = entry->context;
	struct member *member;

	if (entry->flags != FI_COLLECTIVE)
		return false;
	member = call->member;
	SIM_TRACE("%u ends collective %u, error %d", member->process->host->index, member->ended,
		  entry->err);
	SIM_CHECK(call == &member->calls[member->ended], "a collective ends out of turn");
	note_outcome(member, entry->err);
	if (!entry->err)
		check_result(member, member->ended);
	memset((void *)call->args.buf, SCRIBBLE, call->elements * sizeof(uint32_t));
	memset(call->args.result, SCRIBBLE, call->elements * sizeof(uint32_t));
	member->last = *entry;
	member->ended++;
	return true;
}

static int join(struct member *member)
{
	const struct sim_group *group = member->group;
	fi_addr_t *indices = sim_keep(group->size * sizeof(*indices));
	int result;

	for (uint32_t rank = 0; rank < group->size; rank++)
		indices[rank] = group->members[rank].process->host->index;
	result = tern_group_join(member->process->engine,
				 &(struct tern_group_config){ indices, group->size, member->rank,
							      group->identity, on_joined, member },
				 &member->handle);
	member->has_joined = !result;
	return result;
}

/* With one element to spare, as a guard. */
static uint32_t *new_buffer(const struct member *member, size_t elements)
{
	uint32_t *buffer = sim_keep((elements + 1) * sizeof(*buffer));

	for (size_t i = 0; i <= elements; i++)
		buffer[i] = input(member->rank, member->posted, i);
	return buffer;
}

static int post(struct member *member)
{
	struct call *call = &member->calls[member->posted];
	struct tern_collective_args *args = &call->args;
	int result;

	*call = (struct call){ member, member->group->plans[member->posted], 0 };
	call->elements =
		args->count * (tern_collective_has_blocks(args->kind) ? member->group->size : 1);
	args->result = new_buffer(member, call->elements);
	args->buf = args->kind == FI_BROADCAST || sim_chance(0.2)
			    ? args->result
			    : new_buffer(member, call->elements);
	result = tern_group_post(member->handle, args, NULL, call, FI_COMPLETION);
	member->posted += !result;
	return result;
}

bool sim_group_step(struct sim_group *group, uint32_t rank)
{
	struct member *member = &group->members[rank];
	int result;

	if (!sim_process_awake(member->process) || member->closed ||
	    (member->has_joined && member->posted == group->planned))
		return false;
	SIM_TRACE("%u, rank %u of group %" PRIx64 ", takes step %u", member->process->host->index,
		  rank, group->identity, member->has_joined + member->posted);
	result = member->has_joined ? post(member) : join(member);
	SIM_CHECK(!result || sim_memory.failure_share > 0, "a collective call gives %d", result);
	for (uint32_t i = 0; i < group->size; i++)
		sim_ledger_draw_id(); /* so that its messages count as operations */
	sim_process_poll(member->process);
	return !result;
}

static void close_member(struct member *member)
{
	if (member->process->life != SIM_RUNNING || !member->has_joined || member->closed)
		return;
	SIM_TRACE("%u closes group %" PRIx64, member->process->host->index,
		  member->group->identity);
	member->closed = true;
	tern_group_close(member->handle);
	sim_process_poll(member->process);
	SIM_CHECK(member->ended == member->posted, "a collective outlives its group");
}

void sim_group_desert(struct sim_group *group, uint32_t rank)
{
	group->deserted = true;
	close_member(&group->members[rank]);
}

uint32_t sim_group_ended(const struct sim_group *group, uint32_t rank, struct tern_completion *last)
{
	*last = group->members[rank].last;
	return group->members[rank].ended;
}

static void draw_group(size_t largest)
{
	struct sim_host *hosts[DRAWN_SIZE_MAX];
	uint32_t size = 0, first = sim_below(sim_network.host_count);
	struct sim_group *group;

	for (uint32_t i = 0; i < sim_network.host_count && size < DRAWN_SIZE_MAX; i++) {
		struct sim_host *host = &sim_network.hosts[(first + i) % sim_network.host_count];

		if (sim_process_awake(sim_process_on(host)) && sim_chance(0.9))
			hosts[size++] = host;
	}
	if (!size)
		return;
	group = sim_group_new(hosts, size);
	for (uint64_t left = sim_between(0, 4); left; left--) {
		enum fi_collective_op kind = sim_below(FI_GATHER + 1);
		size_t count = sim_scale(0, tern_min(largest, 128 << 10)) / sizeof(uint32_t);

		sim_group_plan(group, kind, tern_collective_has_blocks(kind) ? count / size : count,
			       sim_below(size));
	}
}

static bool is_done(const void *argument)
{
	const struct member *member = argument;

	return member->process->life != SIM_RUNNING || member->closed ||
	       (member->join_ended && member->ended == member->group->planned);
}

void sim_collectives_act(size_t largest)
{
	struct sim_group *group;

	if (!groups || sim_chance(0.1))
		draw_group(largest);
	for (group = groups; group && group->next && sim_chance(0.3);)
		group = group->next;
	for (uint64_t left = group ? sim_scale(1, 3 * group->size) : 0; left; left--) {
		uint32_t rank = sim_below(group->size);

		if (sim_group_step(group, rank) || !sim_process_awake(group->members[rank].process))
			continue;
		if (is_done(&group->members[rank]))
			close_member(&group->members[rank]);
		else if (sim_chance(0.02))
			sim_group_desert(group, rank);
	}
}

static void audit_buffers(const struct member *member)
{
	for (const struct call *call = member->calls; call < member->calls + member->ended; call++)
		for (size_t i = 0; i < call->elements * sizeof(uint32_t); i++)
			SIM_CHECK(((const uint8_t *)call->args.result)[i] == SCRIBBLE,
				  "a collective's result is written after its end");
}

void sim_collectives_drain(void)
{
	for (struct sim_group *group = groups; group; group = group->next)
		for (uint32_t rank = 0; rank < group->size; rank++)
			while (sim_group_step(group, rank))
				;
	/* A dead member's successor at its address looks like a member that is slow to join. */
	for (struct sim_group *group = groups; group; group = group->next)
		for (uint32_t rank = 0; rank < group->size; rank++)
			if (has_lost_a_member(group) && !group->members[rank].join_ended)
				sim_group_desert(group, rank);
	for (; groups; groups = groups->next) {
		for (struct member *each = groups->members; each < groups->members + groups->size;
		     each++) {
			SIM_CHECK(sim_run_until(is_done, each, PATIENCE_NS),
				  "group %" PRIx64 " hangs on %u", groups->identity,
				  each->process->host->index);
			close_member(each);
			audit_buffers(each);
		}
	}
}
