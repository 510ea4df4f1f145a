/* Atomic operations, against the definitions of fi_atomic(3). */
#include <complex.h>

#include "harness/test.h"

#define KEY 3
#define ELEMENTS 3

/* Holds every test value of every datatype exactly. */
typedef long double complex value_t;

#define EACH_DATATYPE(X)                                                                           \
	X(FI_INT8, int8_t)                                                                         \
	X(FI_UINT8, uint8_t)                                                                       \
	X(FI_INT16, int16_t)                                                                       \
	X(FI_UINT16, uint16_t)                                                                     \
	X(FI_INT32, int32_t)                                                                       \
	X(FI_UINT32, uint32_t)                                                                     \
	X(FI_INT64, int64_t)                                                                       \
	X(FI_UINT64, uint64_t)                                                                     \
	X(FI_FLOAT, float)                                                                         \
	X(FI_DOUBLE, double)                                                                       \
	X(FI_FLOAT_COMPLEX, float complex)                                                         \
	X(FI_DOUBLE_COMPLEX, double complex)                                                       \
	X(FI_LONG_DOUBLE, long double)                                                             \
	X(FI_LONG_DOUBLE_COMPLEX, long double complex)                                             \
	X(FI_INT128, __int128)                                                                     \
	X(FI_UINT128, unsigned __int128)

enum form {
	PLAIN,
	FETCH,
	COMPARE
};

static void store(enum fi_datatype datatype, void *array, size_t index, value_t value)
{
#define STORE(name, type)                                                                          \
	if (datatype == (name))                                                                    \
		((type *)array)[index] = (type)value;
	EACH_DATATYPE(STORE)
}

static value_t load(enum fi_datatype datatype, const void *array, size_t index)
{
#define LOAD(name, type)                                                                           \
	if (datatype == (name))                                                                    \
		return ((const type *)array)[index];
	EACH_DATATYPE(LOAD)
	FAIL("no datatype %d", datatype);
}

static bool is_complex(enum fi_datatype type)
{
	return type == FI_FLOAT_COMPLEX || type == FI_DOUBLE_COMPLEX ||
	       type == FI_LONG_DOUBLE_COMPLEX;
}

static bool is_defined(enum form form, enum fi_datatype type, enum fi_op op)
{
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool ordering = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if ((form == COMPARE) != (op >= FI_CSWAP) || (form == PLAIN && op == FI_ATOMIC_READ))
		return false;
	if (bitwise)
		return type <= FI_UINT64 || type >= FI_INT128;
	return !ordering || !is_complex(type);
}

static value_t outcome(enum fi_op op, value_t target, value_t operand, value_t compare)
{
	long t = (long)creall(target), o = (long)creall(operand), c = (long)creall(compare);
	const value_t outcomes[] = {
		[FI_MIN] = o < t ? o : t,
		[FI_MAX] = o > t ? o : t,
		[FI_SUM] = target + operand,
		[FI_PROD] = target * operand,
		[FI_LOR] = target || operand,
		[FI_LAND] = target && operand,
		[FI_BOR] = t | o,
		[FI_BAND] = t & o,
		[FI_LXOR] = !target != !operand,
		[FI_BXOR] = t ^ o,
		[FI_ATOMIC_READ] = target,
		[FI_ATOMIC_WRITE] = operand,
		[FI_CSWAP] = compare == target ? operand : target,
		[FI_CSWAP_NE] = compare != target ? operand : target,
		[FI_CSWAP_LE] = c <= t ? o : t,
		[FI_CSWAP_LT] = c < t ? o : t,
		[FI_CSWAP_GE] = c >= t ? o : t,
		[FI_CSWAP_GT] = c > t ? o : t,
		[FI_MSWAP] = (o & c) | (t & ~c),
	};

	return outcomes[op];
}

static int valid(struct node *node, enum form form, enum fi_datatype type, enum fi_op op,
		 size_t *count)
{
	if (form == PLAIN)
		return fi_atomicvalid(node->ep, type, op, count);
	if (form == FETCH)
		return fi_fetch_atomicvalid(node->ep, type, op, count);
	return fi_compare_atomicvalid(node->ep, type, op, count);
}

struct arrays {
	value_t target[ELEMENTS + 1], operand[ELEMENTS], compare[ELEMENTS], result[ELEMENTS];
};

static ssize_t post(struct node *node, enum form form, enum fi_datatype type, enum fi_op op,
		    struct arrays *data, struct op *done)
{
	if (form == PLAIN)
		return fi_atomic(node->ep, data->operand, ELEMENTS, NULL, node->peer, 0, KEY, type,
				 op, done);
	if (form == FETCH)
		return fi_fetch_atomic(node->ep, data->operand, ELEMENTS, NULL, data->result, NULL,
				       node->peer, 0, KEY, type, op, done);
	return fi_compare_atomic(node->ep, data->operand, ELEMENTS, NULL, data->compare, NULL,
				 data->result, NULL, node->peer, 0, KEY, type, op, done);
}

static void apply(struct node *node, enum form form, enum fi_datatype type, enum fi_op op,
		  struct arrays *data)
{
	/* The compare values lie above, at and below the targets. */
	static const int targets[] = { 0, 6, 9 }, operands[] = { 5, 3, 0 },
			 compares[] = { 4, 6, 3 };
	value_t scale = is_complex(type) ? 1 + 2 * I : 1;
	struct op done = { 0 };

	memset(data, 0, sizeof(*data));
	for (size_t i = 0; i < ELEMENTS; i++) {
		store(type, data->target, i, targets[i] * scale);
		store(type, data->operand, i, operands[i] * scale);
		store(type, data->compare, i, compares[i] * scale);
	}
	POST(post(node, form, type, op, data, &done));
	AWAIT(&done);
	CHECK_EQ(done.entry.flags & (FI_ATOMIC | FI_READ | FI_WRITE),
		 FI_ATOMIC | (form == PLAIN ? FI_WRITE : FI_READ));
	for (size_t i = 0; i < ELEMENTS; i++) {
		value_t before = targets[i] * scale;

		if (load(type, data->target, i) !=
			    outcome(op, before, operands[i] * scale, compares[i] * scale) ||
		    (form != PLAIN && load(type, data->result, i) != before))
			FAIL("element %zu is wrong after op %d on datatype %d", i, op, type);
	}
	CHECK(load(type, data->target, ELEMENTS) == 0);
}

static void try_every_operation(enum form form)
{
	struct arrays *data = zeroed(sizeof(*data));
	PAIR(a, b);

	node_expose(b, data->target, sizeof(data->target), REMOTE_ACCESS, KEY);
	for (enum fi_datatype type = FI_INT8; type <= FI_UINT128; type++) {
		for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {
			bool defined = is_defined(form, type, op);
			size_t count = 0;

			if (valid(a, form, type, op, &count) != (defined ? 0 : -FI_EOPNOTSUPP))
				FAIL("wrong about whether op %d suits datatype %d", op, type);
			if (defined)
				apply(a, form, type, op, data);
			else
				CHECK_EQ(post(a, form, type, op, data, NULL), -FI_EOPNOTSUPP);
		}
	}
}

TEST(every_plain_operation_works_on_every_datatype)
{
	try_every_operation(PLAIN);
}

TEST_WITH(SHORT, every_fetching_operation_works_on_every_datatype)
{
	try_every_operation(FETCH);
}

TEST(every_comparing_operation_works_on_every_datatype)
{
	try_every_operation(COMPARE);
}

TEST(the_advertised_count_is_the_limit)
{
	struct op op = { 0 };
	size_t count;
	PAIR(a, b);

	OK(valid(a, COMPARE, FI_UINT8, FI_CSWAP, &count));
	void *target = patterned(count + 1, 1), *operand = patterned(count + 1, 2);
	void *compare = patterned(count + 1, 1), *result = zeroed(count + 1);

	node_expose(b, target, count + 1, REMOTE_ACCESS, KEY);
	CHECK_EQ(fi_compare_atomic(a->ep, operand, count + 1, NULL, compare, NULL, result, NULL,
				   a->peer, 0, KEY, FI_UINT8, FI_CSWAP, &op),
		 -FI_EMSGSIZE);
	POST(fi_compare_atomic(a->ep, operand, count, NULL, compare, NULL, result, NULL, a->peer, 0,
			       KEY, FI_UINT8, FI_CSWAP, &op));
	AWAIT(&op);
	CHECK_PATTERN(target, count, 2);
	CHECK_PATTERN(result, count, 1);
}

TEST(vectors_and_ranges_are_counted_in_elements)
{
	uint32_t *target = zeroed(4 * sizeof(*target)), in[3] = { 1, 2, 3 }, out[3];
	uint32_t guesses[3] = { 9, 5, 0 };
	struct fi_ioc operands[] = { { in, 1 }, { in + 1, 2 } }, compare = { guesses, 3 };
	struct fi_ioc results[] = { { out, 2 }, { out + 2, 1 } };
	struct fi_rma_ioc ranges[] = { { 2 * sizeof(*target), 2, KEY }, { 0, 1, KEY } };
	struct op op = { 0 };
	PAIR(a, b);
	struct fi_msg_atomic msg = { operands, NULL,	  2,	  a->peer, ranges,
				     2,	       FI_UINT32, FI_SUM, &op,	   0 };

#define STEP(call, ...)                                                                            \
	op.done = false;                                                                           \
	POST(call);                                                                                \
	AWAIT(&op);                                                                                \
	OK(memcmp(target, (uint32_t[]){ __VA_ARGS__ }, 4 * sizeof(*target)))
#define CHECK_FETCHED(...) OK(memcmp(out, (uint32_t[]){ __VA_ARGS__ }, sizeof(out)))

	node_expose(b, target, 4 * sizeof(*target), REMOTE_ACCESS, KEY);
	STEP(fi_atomicv(a->ep, operands, NULL, 2, a->peer, 0, KEY, FI_UINT32, FI_SUM, &op), 1, 2, 3,
	     0);
	STEP(fi_atomicmsg(a->ep, &msg, 0), 4, 2, 4, 2);
	STEP(fi_fetch_atomicv(a->ep, operands, NULL, 2, results, NULL, 2, a->peer, 0, KEY,
			      FI_UINT32, FI_SUM, &op),
	     5, 4, 7, 2);
	CHECK_FETCHED(4, 2, 4);
	STEP(fi_fetch_atomicmsg(a->ep, &msg, results, NULL, 2, 0), 8, 4, 8, 4);
	CHECK_FETCHED(7, 2, 5);
	STEP(fi_compare_atomicv(a->ep, operands, NULL, 2, &compare, NULL, 1, results, NULL, 2,
				a->peer, 0, KEY, FI_UINT32, FI_CSWAP_GT, &op),
	     1, 2, 8, 4);
	CHECK_FETCHED(8, 4, 8);
	msg.op = FI_CSWAP_GT;
	STEP(fi_compare_atomicmsg(a->ep, &msg, &compare, NULL, 1, results, NULL, 2, 0), 1, 2, 1, 2);
	CHECK_FETCHED(8, 4, 1);
}

static struct op *fetch_add(struct node *node, uint64_t at, uint64_t key, uint64_t *before)
{
	static const uint64_t one = 1;
	struct op *op = zeroed(sizeof(*op));

	POST(fi_fetch_atomic(node->ep, &one, 1, NULL, before, NULL, node->peer, at, key, FI_UINT64,
			     FI_SUM, op));
	return op;
}

TEST(a_wrong_key_range_or_access_changes_nothing)
{
	uint64_t *target = zeroed(2 * sizeof(*target)), before = 7;
	PAIR(a, b);

	node_expose(b, target, sizeof(*target), REMOTE_ACCESS, KEY);
	node_expose(b, target, sizeof(*target), FI_REMOTE_READ, KEY + 1);
	node_expose(b, target, sizeof(*target), FI_REMOTE_WRITE, KEY + 2);
	for (uint64_t key = KEY + 1; key <= KEY + 3; key++)
		AWAIT_ERROR(fetch_add(a, 0, key, &before), FI_EACCES);
	AWAIT_ERROR(fetch_add(a, 1, KEY, &before), FI_EACCES);
	AWAIT_ERROR(fetch_add(a, -sizeof(*target), KEY, &before), FI_EACCES);
	CHECK(before == 7 && target[0] == 0 && target[1] == 0);
	AWAIT(fetch_add(a, 0, KEY, &before));
	CHECK(before == 0 && target[0] == 1);
}

TEST_WITH(SHORT | NETWORK_PATH, each_is_applied_once_and_in_order_through_loss)
{
	enum {
		COUNT = 1000
	};
	uint64_t *target = zeroed(sizeof(*target)), before[COUNT], ten = 10;
	struct op *ops[COUNT];

	set("FI_TERN_FAULTS", "drop=15%%,dup=15%%,reorder=15%%,seed=3");
	PAIR(a, b);

	node_expose(b, target, sizeof(*target), REMOTE_ACCESS, KEY);
	for (size_t i = 0; i < COUNT; i++) {
		POST(fi_inject_atomic(a->ep, &ten, 1, a->peer, 0, KEY, FI_UINT64, FI_SUM));
		ops[i] = fetch_add(a, 0, KEY, &before[i]);
		if (i % 10 == 0)
			fi_cq_read(a->cq, NULL, 0);
	}
	for (size_t i = 0; i < COUNT; i++) {
		AWAIT(ops[i]);
		CHECK_EQ(before[i], 11 * i + 10);
	}
	CHECK_EQ(*target, 11 * COUNT);
}
