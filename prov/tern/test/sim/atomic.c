#include "sim/atomic.h"

#include <string.h>

#include "sim/history.h"
#include "sim/memory.h"
#include "sim/region.h"
#include "util/iov.h"

#define CELLS (TERN_ATOMIC_SIZE / sizeof(uint64_t))
#define STREAM_OPS 10 /* the audit may try two to this power of histories */

struct cells {
	uint64_t at[CELLS];
};

struct atomic {
	struct sim_op op;
	struct sim_stream *stream;
	struct tern_atomic_request request;
	size_t first, count;
	struct cells operand, compare, fetched;
};

struct sim_stream {
	struct sim_region region;
	struct sim_host *target;
	bool existed;
	struct cells initial, final;
	struct cells expected; /* if nothing fails: lets comparisons hit */
	struct atomic *ops[STREAM_OPS];
	size_t count;
};

static struct atomic *atomic_of(const struct sim_op *op)
{
	return tern_container_of(op, struct atomic, op);
}

static void read_cells(struct cells *cells, const struct sim_buffer *buffer)
{
	tern_iov_read(cells->at, buffer->iov, buffer->count, 0, buffer->len);
}

static void apply(const struct atomic *atomic, struct cells *cells)
{
	for (size_t i = 0; i < atomic->count; i++) {
		uint64_t *cell = &cells->at[atomic->first + i], operand = atomic->operand.at[i];

		switch (atomic->request.op) {
		case FI_SUM:
			*cell += operand;
			break;
		case FI_PROD:
			*cell *= operand;
			break;
		case FI_BXOR:
			*cell ^= operand;
			break;
		case FI_ATOMIC_WRITE:
			*cell = operand;
			break;
		case FI_CSWAP:
			*cell = *cell == atomic->compare.at[i] ? operand : *cell;
			break;
		default:
			break;
		}
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than STREAM_OPS */
static bool explicable(const struct sim_stream *stream, size_t next, const struct cells *before)
{
	if (next == stream->count)
		return !memcmp(before, &stream->final, sizeof(*before));

	const struct atomic *atomic = stream->ops[next];
	const struct sim_op *op = &atomic->op;
	struct cells after = *before;

	if (op->outcome != SIM_SUCCEEDED) {
		if (explicable(stream, next + 1, before))
			return true;
		if (sim_history_keys_differ(op->process, op->peer) || op->fenced_off ||
		    (op->outcome == SIM_FAILED && op->cause.kind == TERN_CAUSE_BAD_KEY))
			return false;
	} else if (atomic->request.form != TERN_ATOMIC_PLAIN &&
		   memcmp(&before->at[atomic->first], &atomic->fetched,
			  atomic->count * sizeof(uint64_t)) != 0) {
		return false;
	}
	apply(atomic, &after);
	return explicable(stream, next + 1, &after);
}

static void audit(const struct sim_op *op)
{
	const struct sim_stream *stream = atomic_of(op)->stream;

	SIM_CHECK(stream->existed || op->outcome != SIM_SUCCEEDED, "#%u had no target", op->id);
	SIM_CHECK(op != &stream->ops[0]->op || explicable(stream, 0, &stream->initial),
		  "the atomics from #%u on were not applied once each and in order", op->id);
}

static bool explains(const struct sim_op *op, const struct tern_completion *entry)
{
	return entry->cause.kind == TERN_CAUSE_BAD_KEY && !atomic_of(op)->stream->region.process;
}

static bool complete(struct sim_op *op, const struct tern_completion *entry)
{
	struct atomic *atomic = atomic_of(op);
	bool fetches = atomic->request.form != TERN_ATOMIC_PLAIN;

	SIM_CHECK(!entry || entry->flags == (FI_ATOMIC | (fetches ? FI_READ : FI_WRITE)),
		  "#%u ends with flags %" PRIx64, op->id, entry->flags);
	if (fetches)
		read_cells(&atomic->fetched, &op->result);
	return false;
}

static const struct sim_op_class atomic_class = { "atomic", explains, complete, audit };

static void on_close(struct sim_region *region)
{
	read_cells(&tern_container_of(region, struct sim_stream, region)->final, &region->buffer);
}

static struct sim_stream *stream_to(struct sim_process *process, struct sim_host *target)
{
	struct sim_stream *stream = process->stream;

	if (stream && stream->target == target && stream->count < STREAM_OPS)
		return stream;
	stream = process->stream = sim_keep(sizeof(*stream));
	stream->target = target;
	stream->region.on_close = on_close;
	sim_region_open(&stream->region, target, sizeof(struct cells),
			FI_REMOTE_READ | FI_REMOTE_WRITE);
	stream->existed = stream->region.process;
	read_cells(&stream->initial, &stream->region.buffer);
	stream->expected = stream->initial;
	return stream;
}

static void draw_operation(struct tern_atomic_request *request, bool may_fetch)
{
	static const unsigned int ops[] = { FI_SUM,	     FI_PROD,	     FI_BXOR,
					    FI_ATOMIC_WRITE, FI_ATOMIC_READ, FI_CSWAP };

	request->datatype = FI_UINT64;
	request->op = ops[sim_below(TERN_COUNT_OF(ops) - (may_fetch ? 0 : 2))];
	if (request->op == FI_CSWAP)
		request->form = TERN_ATOMIC_COMPARE;
	else if (request->op == FI_ATOMIC_READ || (may_fetch && sim_chance(0.5)))
		request->form = TERN_ATOMIC_FETCH;
}

static size_t draw_ranges(const struct atomic *atomic, struct fi_rma_iov *ranges)
{
	const struct tern_region *region = &atomic->stream->region.base;
	size_t count = sim_scale(1, TERN_RMA_IOV_LIMIT), cells[TERN_RMA_IOV_LIMIT];

	sim_split(atomic->count, count, cells);
	for (size_t i = 0, at = atomic->first; i < count; at += cells[i++])
		ranges[i] = (struct fi_rma_iov){ region->base + at * sizeof(uint64_t),
						 cells[i] * sizeof(uint64_t), region->key };
	return count;
}

struct sim_op *sim_atomic(struct sim_process *process, struct sim_post post)
{
	struct atomic *atomic = sim_keep(sizeof(*atomic));
	struct sim_stream *stream = atomic->stream = stream_to(process, post.peer);
	struct tern_atomic_request *request = &atomic->request;
	struct sim_op *op = &atomic->op;
	struct fi_rma_iov ranges[TERN_RMA_IOV_LIMIT];

	draw_operation(request, !(post.flags & FI_INJECT));
	atomic->count = tern_max(1, tern_min(post.len / sizeof(uint64_t), CELLS));
	atomic->first = sim_scale(0, CELLS - atomic->count);
	post.len = atomic->count * sizeof(uint64_t);

	bool fetches = request->form != TERN_ATOMIC_PLAIN;
	struct iovec compare = { atomic->compare.at, post.len };
	size_t range_count = draw_ranges(atomic, ranges);

	sim_op_init(op, &atomic_class, process, fetches ? TERN_COUNT_READ : TERN_COUNT_WRITE,
		    &post);
	read_cells(&atomic->operand, &op->buffer);
	for (size_t i = 0; i < atomic->count; i++)
		atomic->compare.at[i] = stream->expected.at[atomic->first + i] + sim_chance(0.3);
	if (fetches)
		sim_buffer_open(&op->result, post.len, sim_scale(1, TERN_IOV_LIMIT), op->id);
	request->compare = &compare;
	request->compare_count = request->form == TERN_ATOMIC_COMPARE;
	request->result = op->result.iov;
	request->result_count = op->result.count;

	int result =
		tern_engine_atomic(process->engine, &op->request, ranges, range_count, request);

	request->compare = NULL;
	if (!result) {
		stream->ops[stream->count++] = atomic;
		apply(atomic, &stream->expected);
	}
	return sim_op_posted(op, result) ? op : NULL;
}
