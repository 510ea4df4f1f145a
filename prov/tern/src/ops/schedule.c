#include "ops/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "ops/atomic_table.h"
#include "ops/limits.h"

/* Up to these sizes, fewer rounds matter more than fewer bytes. */
#define DOUBLING_MAX_BYTES (16 << 10)
#define FORWARDED_BLOCK_MAX_BYTES 256

/* The members that an all-to-all of large blocks exchanges with at once. */
#define EXCHANGE_WIDTH 8

_Static_assert(TERN_GROUP_SIZE_LIMIT <= UINT32_C(1) << (TERN_ROUND_MAX - 2) &&
		       2 * EXCHANGE_WIDTH <= TERN_ROUND_MAX,
	       "a round holds all of a member's children, or an exchange");

struct builder {
	struct tern_schedule *schedule;
	size_t capacity;
	bool failed;
	uint32_t size, rank, root;
	uint8_t *buf, *result;
	size_t unit, len; /* of an element, and of count elements */
	/* A vector is cut into blocks of block_count elements; the first longer_blocks have one
	 * more. */
	size_t block_count, longer_blocks;
};

/* Up to two segments, since a run of blocks may wrap round. */
struct span {
	struct iovec iov[2];
};

static const struct span nothing;

size_t tern_collective_unit(enum fi_collective_op kind, unsigned int datatype, unsigned int op)
{
	if (kind == FI_BARRIER)
		return 1;
	if (kind > FI_GATHER || (tern_collective_reduces(kind) && op > FI_BXOR))
		return 0;
	return tern_atomic_size(TERN_ATOMIC_PLAIN, datatype,
				tern_collective_reduces(kind) ? op : FI_ATOMIC_WRITE);
}

static void add(struct builder *b, enum tern_step_kind kind, uint32_t rank, struct span span)
{
	struct tern_schedule *schedule = b->schedule;

	if (schedule->count == b->capacity) {
		size_t capacity = tern_max(2 * b->capacity, 16);
		struct tern_step *steps = realloc(schedule->steps, capacity * sizeof(*steps));

		b->failed |= !steps;
		if (!steps)
			return;
		schedule->steps = steps;
		b->capacity = capacity;
	}
	schedule->steps[schedule->count++] =
		(struct tern_step){ kind, rank % b->size, { span.iov[0], span.iov[1] } };
}

/* Ranks are taken modulo the size. */
static void send_to(struct builder *b, uint32_t rank, struct span span)
{
	add(b, TERN_STEP_SEND, rank, span);
}

static void receive_from(struct builder *b, uint32_t rank, struct span span)
{
	add(b, TERN_STEP_RECV, rank, span);
}

static void end_round(struct builder *b)
{
	add(b, TERN_STEP_WAIT, 0, nothing);
}

static void exchange(struct builder *b, uint32_t to, struct span out, uint32_t from, struct span in)
{
	receive_from(b, from, in);
	send_to(b, to, out);
	end_round(b);
}

static void compute(struct builder *b, enum tern_step_kind kind, void *to, void *from, size_t len)
{
	if (len && to != from)
		add(b, kind, 0, (struct span){ { { to, len }, { from, len } } });
}

static void copy(struct builder *b, void *to, void *from, size_t len)
{
	compute(b, TERN_STEP_COPY, to, from, len);
}

static void combine(struct builder *b, void *to, void *from, size_t len)
{
	compute(b, TERN_STEP_REDUCE, to, from, len);
}

/* Once for each schedule. NULL without memory. */
static uint8_t *scratch(struct builder *b, size_t len)
{
	b->schedule->scratch = malloc(tern_max(len, 1));
	b->failed |= !b->schedule->scratch;
	return b->schedule->scratch;
}

static struct span bytes(void *base, size_t len)
{
	return (struct span){ { { base, len } } };
}

static size_t offset_of(const struct builder *b, uint32_t block)
{
	return (block * b->block_count + tern_min(block, b->longer_blocks)) * b->unit;
}

static struct span blocks(const struct builder *b, uint8_t *vector, uint32_t first, uint32_t count)
{
	uint32_t start = first % b->size, end = tern_min(start + count, b->size);

	return (struct span){ { { vector + offset_of(b, start),
				  offset_of(b, end) - offset_of(b, start) },
				{ vector, offset_of(b, start + count - end) } } };
}

static uint32_t behind(const struct builder *b, uint32_t distance)
{
	return b->rank + b->size - distance;
}

static uint32_t power_of_two_up_to(uint32_t number)
{
	return number ? UINT32_C(1) << (31 - __builtin_clz(number)) : 0;
}

/* Dissemination. */
static void barrier(struct builder *b)
{
	for (uint32_t d = 1; d < b->size; d *= 2)
		exchange(b, b->rank + d, nothing, behind(b, d), nothing);
}

/*
 * The rooted collectives go up a binomial tree and down again, one way with no data. A member's
 * subtree is a run of ranks that starts with its own, and its children are at the powers of two.
 */
struct tree {
	bool is_root;
	uint32_t parent, members;
};

static struct tree tree_of(const struct builder *b)
{
	uint32_t place = behind(b, b->root) % b->size, reach = place & -place;

	return (struct tree){ !place, behind(b, reach),
			      place ? tern_min(reach, b->size - place) : b->size };
}

/* The blocks of the child at distance d. Only the root's vector starts with rank 0's. */
static struct span child_blocks(const struct builder *b, struct tree tree, uint8_t *vector,
				uint32_t d)
{
	return blocks(b, vector, (tree.is_root ? b->rank : 0) + d, tern_min(d, tree.members - d));
}

static void await_children(struct builder *b, struct tree tree)
{
	for (uint32_t d = 1; d < tree.members; d *= 2)
		receive_from(b, b->rank + d, nothing);
	end_round(b);
}

static void turn_at_parent(struct builder *b, struct tree tree, struct span up, struct span down)
{
	if (!tree.is_root)
		exchange(b, tree.parent, up, tree.parent, down);
}

static void tell_children(struct builder *b, struct tree tree, struct span span)
{
	for (uint32_t d = power_of_two_up_to(tree.members - 1); d; d /= 2)
		send_to(b, b->rank + d, span);
	end_round(b);
}

static void broadcast(struct builder *b)
{
	struct tree tree = tree_of(b);

	await_children(b, tree);
	turn_at_parent(b, tree, nothing, bytes(b->result, b->len));
	tell_children(b, tree, bytes(b->result, b->len));
}

static void reduce(struct builder *b)
{
	struct tree tree = tree_of(b);
	uint8_t *sum = tree.is_root ? b->result : b->buf, *theirs = NULL;

	if (tree.members > 1 && !(theirs = scratch(b, tree.is_root ? b->len : 2 * b->len)))
		return;
	if (theirs && !tree.is_root)
		sum = theirs + b->len;
	copy(b, sum, b->buf, b->len);
	for (uint32_t d = 1; d < tree.members; d *= 2) {
		receive_from(b, b->rank + d, bytes(theirs, b->len));
		end_round(b);
		combine(b, sum, theirs, b->len);
	}
	turn_at_parent(b, tree, bytes(sum, b->len), nothing);
	tell_children(b, tree, nothing);
}

/* Where a subtree's blocks are kept: the root and the leaves use the application's buffers. */
static uint8_t *subtree_vector(struct builder *b, struct tree tree, uint8_t *whole, uint8_t *own)
{
	if (tree.is_root)
		return whole;
	return tree.members == 1 ? own : scratch(b, tree.members * b->len);
}

static void scatter(struct builder *b)
{
	struct tree tree = tree_of(b);
	uint8_t *vector = subtree_vector(b, tree, b->buf, b->result);

	if (!vector)
		return;
	await_children(b, tree);
	turn_at_parent(b, tree, nothing, bytes(vector, tree.members * b->len));
	for (uint32_t d = power_of_two_up_to(tree.members - 1); d; d /= 2)
		send_to(b, b->rank + d, child_blocks(b, tree, vector, d));
	end_round(b);
	copy(b, b->result, vector + (tree.is_root ? b->rank * b->len : 0), b->len);
}

static void gather(struct builder *b)
{
	struct tree tree = tree_of(b);
	uint8_t *vector = subtree_vector(b, tree, b->result, b->buf);

	if (!vector)
		return;
	copy(b, vector + (tree.is_root ? b->rank * b->len : 0), b->buf, b->len);
	for (uint32_t d = 1; d < tree.members; d *= 2)
		receive_from(b, b->rank + d, child_blocks(b, tree, vector, d));
	end_round(b);
	turn_at_parent(b, tree, bytes(vector, tree.members * b->len), nothing);
	tell_children(b, tree, nothing);
}

/* Bruck's all-gather, in place: each round doubles the run of blocks that a member has. */
static void spread_blocks(struct builder *b, uint8_t *vector)
{
	for (uint32_t d = 1; d < b->size; d *= 2) {
		uint32_t count = tern_min(d, b->size - d);

		exchange(b, behind(b, d), blocks(b, vector, b->rank, count), b->rank + d,
			 blocks(b, vector, b->rank + d, count));
	}
}

/* The same backwards, which leaves each member with the sum of its own block. */
static void sum_blocks(struct builder *b, uint8_t *vector, uint8_t *theirs)
{
	for (uint32_t d = power_of_two_up_to(b->size - 1); d; d /= 2) {
		uint32_t count = tern_min(d, b->size - d);
		struct span kept = blocks(b, vector, b->rank, count);
		size_t first = kept.iov[0].iov_len, second = kept.iov[1].iov_len;

		exchange(b, b->rank + d, blocks(b, vector, b->rank + d, count), behind(b, d),
			 bytes(theirs, first + second));
		combine(b, kept.iov[0].iov_base, theirs, first);
		combine(b, kept.iov[1].iov_base, theirs + first, second);
	}
}

static void allgather(struct builder *b)
{
	copy(b, b->result + b->rank * b->len, b->buf, b->len);
	spread_blocks(b, b->result);
}

static void reduce_scatter(struct builder *b)
{
	size_t whole = b->size * b->len;
	uint8_t *vector = scratch(b, whole + whole / 2);

	if (!vector)
		return;
	copy(b, vector, b->buf, whole);
	sum_blocks(b, vector, vector + whole);
	copy(b, b->result, vector + b->rank * b->len, b->len);
}

/* Recursive doubling. The members past a power of two each have a partner stand in for them. */
static void allreduce_small(struct builder *b, uint8_t *theirs)
{
	uint32_t core = power_of_two_up_to(b->size);
	struct span ours = bytes(b->result, b->len), in = bytes(theirs, b->len);
	bool stands_in = b->rank + core < b->size;

	if (b->rank >= core) {
		exchange(b, b->rank - core, ours, b->rank - core, in);
		copy(b, b->result, theirs, b->len);
		return;
	}
	if (stands_in) {
		receive_from(b, b->rank + core, in);
		end_round(b);
		combine(b, b->result, theirs, b->len);
	}
	for (uint32_t d = 1; d < core; d *= 2) {
		exchange(b, b->rank ^ d, ours, b->rank ^ d, in);
		/* Both partners put the operands in one order, or a NaN could give two results. */
		if (b->rank & d) {
			combine(b, theirs, b->result, b->len);
			copy(b, b->result, theirs, b->len);
		} else {
			combine(b, b->result, theirs, b->len);
		}
	}
	if (stands_in)
		send_to(b, b->rank + core, ours);
}

static void allreduce(struct builder *b)
{
	bool small = b->len <= DOUBLING_MAX_BYTES;
	uint8_t *theirs;

	b->longer_blocks = b->block_count % b->size;
	b->block_count /= b->size;
	theirs = scratch(b, small ? b->len : offset_of(b, b->size / 2));
	if (!theirs)
		return;
	copy(b, b->result, b->buf, b->len);
	if (small) {
		allreduce_small(b, theirs);
	} else {
		sum_blocks(b, b->result, theirs);
		spread_blocks(b, b->result);
	}
}

/* Moves the blocks whose place has bit d to or from a packed buffer, and returns their length. */
static size_t repack(struct builder *b, uint8_t *vector, uint8_t *packed, uint32_t d, bool packs)
{
	size_t at = 0;

	for (uint32_t place = d; place < b->size; place += 2 * d) {
		size_t len = tern_min(d, b->size - place) * b->len;
		uint8_t *run = vector + place * b->len;

		copy(b, packs ? packed + at : run, packs ? run : packed + at, len);
		at += len;
	}
	return at;
}

/* Bruck's all-to-all: a block travels the distance to its owner one bit at a time. */
static void alltoall_small(struct builder *b)
{
	size_t whole = b->size * b->len, own = b->rank * b->len;
	uint8_t *vector = scratch(b, 2 * whole), *out, *in;

	if (!vector)
		return;
	out = vector + whole;
	in = out + whole / 2;
	copy(b, vector, b->buf + own, whole - own);
	copy(b, vector + whole - own, b->buf, own);
	for (uint32_t d = 1; d < b->size; d *= 2) {
		size_t len = repack(b, vector, out, d, true);

		exchange(b, b->rank + d, bytes(out, len), behind(b, d), bytes(in, len));
		repack(b, vector, in, d, false);
	}
	for (uint32_t d = 0; d < b->size; d++)
		copy(b, b->result + behind(b, d) % b->size * b->len, vector + d * b->len, b->len);
}

static void alltoall_large(struct builder *b)
{
	size_t whole = b->size * b->len, own = b->rank * b->len;
	uint8_t *source = b->buf == b->result ? scratch(b, whole) : b->buf;

	if (!source)
		return;
	copy(b, source, b->buf, whole);
	copy(b, b->result + own, source + own, b->len);
	for (uint32_t d = 1; d < b->size; d++) {
		receive_from(b, behind(b, d), blocks(b, b->result, behind(b, d), 1));
		send_to(b, b->rank + d, blocks(b, source, b->rank + d, 1));
		if (d % EXCHANGE_WIDTH == 0)
			end_round(b);
	}
}

static void alltoall(struct builder *b)
{
	(b->len <= FORWARDED_BLOCK_MAX_BYTES && b->size > 3 ? alltoall_small : alltoall_large)(b);
}

bool tern_schedule_init(struct tern_schedule *schedule, const struct tern_collective_args *args,
			uint32_t size, uint32_t rank)
{
	static void (*const algorithms[])(struct builder *) = {
		[FI_BARRIER] = barrier,	    [FI_BROADCAST] = broadcast,
		[FI_ALLTOALL] = alltoall,   [FI_ALLREDUCE] = allreduce,
		[FI_ALLGATHER] = allgather, [FI_REDUCE_SCATTER] = reduce_scatter,
		[FI_REDUCE] = reduce,	    [FI_SCATTER] = scatter,
		[FI_GATHER] = gather,
	};
	static uint8_t empty; /* stands for buffers of no length, which may be NULL */
	size_t unit = tern_collective_unit(args->kind, args->datatype, args->op);
	struct builder b = {
		.schedule = schedule,
		.size = size,
		.rank = rank,
		.root = args->root,
		.buf = args->count ? (void *)args->buf : &empty,
		.result = args->count ? args->result : &empty,
		.unit = unit,
		.len = args->count * unit,
		.block_count = args->count,
	};

	*schedule = (struct tern_schedule){ 0 };
	algorithms[args->kind](&b);
	end_round(&b);
	if (b.failed)
		tern_schedule_fini(schedule);
	return !b.failed;
}

void tern_schedule_fini(struct tern_schedule *schedule)
{
	free(schedule->steps);
	free(schedule->scratch);
}

void tern_step_compute(const struct tern_step *step, const struct tern_collective_args *args)
{
	const struct iovec *to = &step->iov[0], *from = &step->iov[1];
	size_t unit = tern_collective_unit(args->kind, args->datatype, args->op);

	if (step->kind == TERN_STEP_COPY)
		memmove(to->iov_base, from->iov_base, to->iov_len);
	else if (unit)
		tern_atomic_apply(args->datatype, args->op, to->iov_base, from->iov_base, NULL,
				  to->iov_len / unit);
}
