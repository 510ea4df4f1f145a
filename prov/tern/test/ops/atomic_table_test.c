/* The table of atomics, against values worked out from fi_atomic(3). */
#include "ops/atomic_table.h"

#include <complex.h>
#include <criterion/criterion.h>
#include <rdma/fi_domain.h>

#define DATATYPES (FI_UINT128 + 1)

enum family {
	INTEGER = 1,
	REAL = 2,
	COMPLEX = 4,
	ORDERED = INTEGER | REAL,
	ANY = ORDERED | COMPLEX,
};

#define DATATYPE_LIST(X)                                                                           \
	X(FI_INT8, int8_t, INTEGER)                                                                \
	X(FI_UINT8, uint8_t, INTEGER)                                                              \
	X(FI_INT16, int16_t, INTEGER)                                                              \
	X(FI_UINT16, uint16_t, INTEGER)                                                            \
	X(FI_INT32, int32_t, INTEGER)                                                              \
	X(FI_UINT32, uint32_t, INTEGER)                                                            \
	X(FI_INT64, int64_t, INTEGER)                                                              \
	X(FI_UINT64, uint64_t, INTEGER)                                                            \
	X(FI_INT128, __int128, INTEGER)                                                            \
	X(FI_UINT128, unsigned __int128, INTEGER)                                                  \
	X(FI_FLOAT, float, REAL)                                                                   \
	X(FI_DOUBLE, double, REAL)                                                                 \
	X(FI_LONG_DOUBLE, long double, REAL)                                                       \
	X(FI_FLOAT_COMPLEX, float complex, COMPLEX)                                                \
	X(FI_DOUBLE_COMPLEX, double complex, COMPLEX)                                              \
	X(FI_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX)

/* One element of any datatype, at an odd address. */
#define DEFINE_APPLY(name, type, family)                                                           \
	static long double complex apply_##name(unsigned int op, int target, int operand,          \
						int compare)                                       \
	{                                                                                          \
		type values[] = { (type)target, (type)operand, (type)compare };                    \
		uint8_t bytes[1 + sizeof(values)], *odd = bytes + 1;                               \
                                                                                                   \
		memcpy(odd, values, sizeof(values));                                               \
		tern_atomic_apply(name, op, odd, odd + sizeof(type), odd + 2 * sizeof(type), 1);   \
		memcpy(values, odd, sizeof(values));                                               \
		cr_assert(values[1] == (type)operand && values[2] == (type)compare);               \
		return values[0];                                                                  \
	}
DATATYPE_LIST(DEFINE_APPLY)

#define DESCRIBE(name, type, family) [name] = { sizeof(type), family, apply_##name },
static const struct {
	size_t size;
	enum family family;
	long double complex (*apply)(unsigned int op, int target, int operand, int compare);
} datatypes[DATATYPES] = { DATATYPE_LIST(DESCRIBE) };

static const struct {
	unsigned int op;
	enum family families;
	int results[5]; /* for the inputs below */
} ops[] = {
	{ FI_MIN, ORDERED, { 6, 6, 0, 0, 0 } },	      { FI_MAX, ORDERED, { 12, 12, 5, 9, 0 } },
	{ FI_SUM, ANY, { 18, 18, 5, 9, 0 } },	      { FI_PROD, ANY, { 72, 72, 0, 0, 0 } },
	{ FI_LOR, ANY, { 1, 1, 1, 1, 0 } },	      { FI_LAND, ANY, { 1, 1, 0, 0, 0 } },
	{ FI_BOR, INTEGER, { 14, 14, 5, 9, 0 } },     { FI_BAND, INTEGER, { 4, 4, 0, 0, 0 } },
	{ FI_LXOR, ANY, { 0, 0, 1, 1, 0 } },	      { FI_BXOR, INTEGER, { 10, 10, 5, 9, 0 } },
	{ FI_ATOMIC_READ, ANY, { 12, 6, 0, 9, 0 } },  { FI_ATOMIC_WRITE, ANY, { 6, 12, 5, 0, 0 } },
	{ FI_CSWAP, ANY, { 6, 6, 0, 9, 0 } },	      { FI_CSWAP_NE, ANY, { 12, 12, 5, 0, 0 } },
	{ FI_CSWAP_LE, ORDERED, { 6, 12, 0, 0, 0 } }, { FI_CSWAP_LT, ORDERED, { 12, 12, 0, 0, 0 } },
	{ FI_CSWAP_GE, ORDERED, { 6, 6, 5, 9, 0 } },  { FI_CSWAP_GT, ORDERED, { 12, 6, 5, 9, 0 } },
	{ FI_MSWAP, INTEGER, { 4, 4, 1, 8, 0 } },
};

static const struct {
	int target, operand, compare;
} inputs[] = { { 12, 6, 12 }, { 6, 12, 3 }, { 0, 5, 3 }, { 9, 0, 1 }, { 0, 0, 0 } };

Test(atomic_table, each_form_offers_exactly_the_ops_that_suit_a_datatype)
{
	cr_assert_eq(TERN_COUNT_OF(ops), FI_MSWAP + 1);
	for (unsigned int type = 0; type < DATATYPES; type++) {
		for (size_t i = 0; i < TERN_COUNT_OF(ops); i++) {
			unsigned int op = ops[i].op;
			size_t size =
				ops[i].families & datatypes[type].family ? datatypes[type].size : 0;

			cr_expect_eq(tern_atomic_size(TERN_ATOMIC_PLAIN, type, op),
				     op < FI_CSWAP && op != FI_ATOMIC_READ ? size : 0, "%u, %u",
				     type, op);
			cr_expect_eq(tern_atomic_size(TERN_ATOMIC_FETCH, type, op),
				     op < FI_CSWAP ? size : 0, "%u, %u", type, op);
			cr_expect_eq(tern_atomic_size(TERN_ATOMIC_COMPARE, type, op),
				     op >= FI_CSWAP ? size : 0, "%u, %u", type, op);
		}
	}
}

Test(atomic_table, unknown_numbers_are_refused)
{
	cr_assert_eq(tern_atomic_size(TERN_ATOMIC_FETCH, DATATYPES, FI_SUM), 0);
	cr_assert_eq(tern_atomic_size(TERN_ATOMIC_COMPARE, FI_INT8, FI_MSWAP + 1), 0);
	cr_assert_eq(tern_atomic_size(TERN_ATOMIC_PLAIN, UINT32_MAX, UINT32_MAX), 0);
}

Test(atomic_table, every_op_computes_what_the_manual_says)
{
	for (unsigned int type = 0; type < DATATYPES; type++)
		for (size_t i = 0; i < TERN_COUNT_OF(ops); i++)
			for (size_t j = 0;
			     ops[i].families & datatypes[type].family && j < TERN_COUNT_OF(inputs);
			     j++)
				cr_expect(datatypes[type].apply(
						  ops[i].op, inputs[j].target, inputs[j].operand,
						  inputs[j].compare) == ops[i].results[j],
					  "datatype %u, op %u, input %zu", type, ops[i].op, j);
}

Test(atomic_table, signs_count_in_comparisons)
{
	for (unsigned int type = FI_INT8; type <= FI_UINT64; type++)
		cr_assert(datatypes[type].apply(FI_MIN, 1, -1, 0) == (type % 2 ? 1 : -1));
	cr_assert(apply_FI_INT128(FI_MIN, 1, -1, 0) == -1);
	cr_assert(apply_FI_UINT128(FI_MIN, 1, -1, 0) == 1);
}

Test(atomic_table, integers_wrap)
{
	int32_t signs[] = { INT32_MAX, INT32_MIN }, ones[] = { 1, -1 };
	uint16_t large = 0xffff, same = large;

	tern_atomic_apply(FI_INT32, FI_SUM, signs, ones, NULL, 2);
	cr_assert(signs[0] == INT32_MIN && signs[1] == INT32_MAX);
	tern_atomic_apply(FI_UINT16, FI_PROD, &large, &same, NULL, 1);
	cr_assert_eq(large, 1);
}

Test(atomic_table, complex_numbers_multiply_as_such)
{
	double complex target = 1 + 2 * I, operand = 3 + 4 * I;

	tern_atomic_apply(FI_DOUBLE_COMPLEX, FI_PROD, &target, &operand, NULL, 1);
	cr_assert(target == -5 + 10 * I);
}
