#include "sim/rma.h"

#include <rdma/fi_errno.h>

#include "sim/history.h"
#include "sim/memory.h"

#define MARGIN_MAX 24

static struct sim_transfer *announcing; /* the writes with CQ data, newest first */

void sim_rma_open(void)
{
	announcing = NULL;
}

static struct sim_transfer *transfer_of(const struct sim_op *op)
{
	return tern_container_of(op, struct sim_transfer, op);
}

static bool is_write(const struct sim_op *op)
{
	return op->request.flags & FI_WRITE;
}

static void inspect(struct sim_region *region)
{
	const struct sim_transfer *transfer = region->user;
	struct sim_range *range = tern_container_of(region, struct sim_range, region);
	const struct sim_buffer *buffer = &region->buffer;
	size_t end = range->offset + range->len;

	SIM_CHECK(sim_buffer_untouched(buffer, 0, range->offset) &&
			  sim_buffer_untouched(buffer, end, buffer->len - end),
		  "#%u wrote outside its range", transfer->op.id);
	range->untouched = sim_buffer_untouched(buffer, range->offset, range->len);
	range->placed =
		sim_buffer_holds(buffer, range->offset, range->len, transfer->op.id, range->start);
}

static void check_placed(struct sim_transfer *transfer)
{
	for (size_t i = 0; i < transfer->range_count; i++) {
		struct sim_range *range = &transfer->ranges[i];

		if (range->region.process)
			inspect(&range->region);
		SIM_CHECK(range->placed || !range->len,
			  "write #%u is reported, but range %zu lacks it", transfer->op.id, i);
	}
}

void sim_rma_announced(struct sim_process *target, const struct tern_completion *entry)
{
	struct sim_transfer *transfer = announcing;

	while (transfer && transfer->op.request.data != entry->data)
		transfer = transfer->earlier;
	SIM_CHECK(transfer && transfer->op.peer == target->host &&
			  (!entry->err || (entry->err == FI_EADDRNOTAVAIL &&
					   target->config.caps & FI_SOURCE_ERR)) &&
			  entry->flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA) &&
			  entry->len == transfer->op.buffer.len,
		  "%u reports a write that nobody made", target->host->index);
	SIM_CHECK(!transfer->announced, "write #%u is reported twice", transfer->op.id);
	transfer->announced = true;
	sim_op_check_fence(&transfer->op);
	check_placed(transfer);
}

static bool explains(const struct sim_op *op, const struct tern_completion *entry)
{
	const struct sim_transfer *transfer = transfer_of(op);
	uint32_t kind = entry->cause.kind;
	bool closed = false;

	for (size_t i = 0; i < transfer->range_count; i++)
		closed |= !transfer->ranges[i].region.process;
	return (kind != TERN_CAUSE_NONE && kind == transfer->violation) ||
	       (closed && (kind == TERN_CAUSE_BAD_KEY || kind == TERN_CAUSE_WITHDRAWN));
}

/* The target's application now uses the memory, so a late duplicate would do harm. */
static void wipe(struct sim_transfer *transfer)
{
	for (size_t i = 0; i < transfer->range_count; i++) {
		struct sim_range *range = &transfer->ranges[i];

		if (range->region.process)
			sim_buffer_refill(&range->region.buffer);
		range->untouched = true;
	}
	transfer->wiped = true;
}

static bool complete(struct sim_op *op, const struct tern_completion *entry)
{
	struct sim_transfer *transfer = transfer_of(op);
	uint64_t flags = op->request.flags;

	SIM_CHECK(!entry || (entry->flags & ~FI_REMOTE_CQ_DATA) ==
				    (FI_RMA | (flags & (FI_READ | FI_WRITE))),
		  "#%u ends with flags %" PRIx64, op->id, entry->flags);
	if (op->err)
		return false;
	SIM_CHECK(!transfer->violation, "#%u succeeds against the rules", op->id);
	SIM_CHECK(!sim_history_keys_differ(op->process, op->peer), "#%u reached a stranger",
		  op->id);
	if (is_write(op)) {
		SIM_CHECK(transfer->announced == !!(flags & FI_REMOTE_CQ_DATA),
			  "write #%u succeeds without its CQ data", op->id);
		check_placed(transfer);
		wipe(transfer);
		return false;
	}
	for (size_t i = 0; i < transfer->range_count; i++) {
		const struct sim_range *range = &transfer->ranges[i];

		SIM_CHECK(sim_buffer_holds(&op->buffer, range->start, range->len,
					   range->region.pattern, range->offset),
			  "read #%u has wrong bytes from range %zu", op->id, i);
	}
	return false;
}

static void audit(const struct sim_op *op)
{
	const struct sim_transfer *transfer = transfer_of(op);
	bool may_write = is_write(op) && !transfer->violation && !op->fenced_off &&
			 !sim_history_keys_differ(op->process, op->peer);

	for (size_t i = 0; i < transfer->range_count; i++) {
		const struct sim_range *range = &transfer->ranges[i];
		uint64_t counted = range->region.counter.value;

		SIM_CHECK(range->untouched || (may_write && !transfer->wiped),
			  "#%u changed range %zu when it must not", op->id, i);
		SIM_CHECK(counted <= may_write && (counted || !transfer->wiped || !range->len ||
						   range->closed_early),
			  "the region of range %zu counts #%u %" PRIu64 " times", i, op->id,
			  counted);
	}
}

static const struct sim_op_class rma_class = { "RMA", explains, complete, audit };

static void on_close(struct sim_region *region)
{
	const struct sim_transfer *transfer = region->user;

	tern_container_of(region, struct sim_range, region)->closed_early = !transfer->wiped;
	inspect(region);
}

static struct fi_rma_iov open_range(struct sim_transfer *transfer, struct sim_range *range,
				    enum tern_cause_kind violation)
{
	uint64_t needed = is_write(&transfer->op) ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	uint64_t other = (FI_REMOTE_WRITE | FI_REMOTE_READ) & ~needed;
	uint64_t access =
		violation == TERN_CAUSE_BAD_ACCESS ? other : needed | (sim_chance(0.5) ? other : 0);
	size_t tail = sim_scale(0, MARGIN_MAX);
	struct sim_region *region = &range->region;

	range->offset = sim_scale(0, MARGIN_MAX);
	range->untouched = true;
	region->on_close = on_close;
	region->user = transfer;
	sim_region_open(region, transfer->op.peer, range->offset + range->len + tail, access);

	struct fi_rma_iov iov = { region->base.base + range->offset, range->len, region->base.key };

	if (violation == TERN_CAUSE_BAD_KEY)
		iov.key |= UINT64_C(1) << 63;
	if (violation == TERN_CAUSE_BAD_RANGE) {
		const uint64_t outside[] = { iov.addr + tail + 1, region->base.base - 1,
					     UINT64_MAX };

		iov.addr = outside[sim_below(TERN_COUNT_OF(outside))];
	}
	return iov;
}

struct sim_transfer *sim_rma(struct sim_process *process, struct sim_post post, size_t range_count,
			     enum tern_cause_kind violation)
{
	struct sim_transfer *transfer = sim_keep(sizeof(*transfer));
	struct sim_op *op = &transfer->op;
	struct fi_rma_iov iov[TERN_RMA_IOV_LIMIT];
	size_t lens[TERN_RMA_IOV_LIMIT], culprit = sim_below(range_count), start = 0;

	sim_op_init(op, &rma_class, process,
		    post.flags & FI_WRITE ? TERN_COUNT_WRITE : TERN_COUNT_READ, &post);
	sim_split(post.len, range_count, lens);
	transfer->range_count = range_count;
	/* Whether an empty range can break a rule is left open. */
	transfer->violation = lens[culprit] ? violation : TERN_CAUSE_NONE;
	for (size_t i = 0; i < range_count; start += lens[i++]) {
		transfer->ranges[i].start = start;
		transfer->ranges[i].len = lens[i];
		iov[i] = open_range(transfer, &transfer->ranges[i],
				    i == culprit ? transfer->violation : TERN_CAUSE_NONE);
	}
	if (post.flags & FI_REMOTE_CQ_DATA) {
		transfer->earlier = announcing;
		announcing = transfer;
	}
	return sim_op_posted(op, tern_engine_rma(process->engine, &op->request, iov, range_count))
		       ? transfer
		       : NULL;
}
