#include "ops/atomic_table.h"

#include <rdma/fi_domain.h>

/*
 * Each entry of these lists gives an op, the condition under which it stores, and the value stored,
 * in terms of the target's value, the operand and the compare value. Each datatype picks the lists
 * for its class, and both its arithmetic and its set of valid ops are generated from them.
 */
#define OPS_OF_ALL(X, wide)                                                                        \
	X(FI_SUM, true, (wide)value + (wide)operand)                                               \
	X(FI_PROD, true, (wide)value *(wide)operand)                                               \
	X(FI_LOR, true, value != 0 || operand != 0)                                                \
	X(FI_LAND, true, value != 0 && operand != 0)                                               \
	X(FI_LXOR, true, (value != 0) != (operand != 0))                                           \
	X(FI_ATOMIC_READ, false, value)                                                            \
	X(FI_ATOMIC_WRITE, true, operand)                                                          \
	X(FI_CSWAP, compare == value, operand)                                                     \
	X(FI_CSWAP_NE, compare != value, operand)

#define OPS_OF_ORDERED(X)                                                                          \
	X(FI_MIN, operand < value, operand)                                                        \
	X(FI_MAX, operand > value, operand)                                                        \
	X(FI_CSWAP_LE, compare <= value, operand)                                                  \
	X(FI_CSWAP_LT, compare < value, operand)                                                   \
	X(FI_CSWAP_GE, compare >= value, operand)                                                  \
	X(FI_CSWAP_GT, compare > value, operand)

#define OPS_OF_BITS(X)                                                                             \
	X(FI_BOR, true, (value | operand))                                                         \
	X(FI_BAND, true, (value & operand))                                                        \
	X(FI_BXOR, true, (value ^ operand))                                                        \
	X(FI_MSWAP, true, (operand & compare) | (value & ~compare))

/* Integers add and multiply unsigned, which wraps where signed would be undefined. */
#define INTEGER(X, type) OPS_OF_ALL(X, unsigned __int128) OPS_OF_ORDERED(X) OPS_OF_BITS(X)
#define REAL(X, type) OPS_OF_ALL(X, type) OPS_OF_ORDERED(X)
#define COMPLEX(X, type) OPS_OF_ALL(X, type)

#define DATATYPES(X)                                                                               \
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
	X(FI_FLOAT_COMPLEX, float _Complex, COMPLEX)                                               \
	X(FI_DOUBLE_COMPLEX, double _Complex, COMPLEX)                                             \
	X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX)

#define OP_CASE(op, stores, result)                                                                \
	case op:                                                                                   \
		if (!(stores))                                                                     \
			return;                                                                    \
		value = (result);                                                                  \
		break;

/* An element that does not change is not stored, so as not to undo the owner's own write. */
#define DEFINE_APPLY(datatype, type, class)                                                        \
	static void apply_##datatype(unsigned int op, void *target, const void *operand_at,        \
				     const void *compare_at)                                       \
	{                                                                                          \
		type value, operand, compare = 0;                                                  \
                                                                                                   \
		memcpy(&value, target, sizeof(value));                                             \
		memcpy(&operand, operand_at, sizeof(operand));                                     \
		if (compare_at)                                                                    \
			memcpy(&compare, compare_at, sizeof(compare));                             \
		switch (op) {                                                                      \
			class(OP_CASE, type) default : return;                                     \
		}                                                                                  \
		memcpy(target, &value, sizeof(value));                                             \
	}

DATATYPES(DEFINE_APPLY) /* NOLINT(bugprone-branch-clone): the compare ops differ in their test */

#define OP_BIT(op, stores, result) | 1u << (op)
#define DESCRIBE(datatype, type, class)                                                            \
	[datatype] = { sizeof(type), 0 class(OP_BIT, type), apply_##datatype },

static const struct {
	size_t size;
	uint32_t ops;
	void (*apply)(unsigned int op, void *target, const void *operand, const void *compare);
} datatypes[] = { DATATYPES(DESCRIBE) };

static bool compares(unsigned int op)
{
	return op >= FI_CSWAP && op <= FI_MSWAP;
}

size_t tern_atomic_size(enum tern_atomic_form form, unsigned int datatype, unsigned int op)
{
	if (form > TERN_ATOMIC_COMPARE || datatype >= TERN_COUNT_OF(datatypes) || op > FI_MSWAP ||
	    compares(op) != (form == TERN_ATOMIC_COMPARE) ||
	    (op == FI_ATOMIC_READ && form != TERN_ATOMIC_FETCH))
		return 0;
	return datatypes[datatype].ops >> op & 1 ? datatypes[datatype].size : 0;
}

void tern_atomic_apply(unsigned int datatype, unsigned int op, void *target, const void *operand,
		       const void *compare, size_t count)
{
	size_t size = datatypes[datatype].size;

	for (size_t at = 0; op != FI_ATOMIC_READ && at < count * size; at += size)
		datatypes[datatype].apply(op, (char *)target + at, (const char *)operand + at,
					  compares(op) ? (const char *)compare + at : NULL);
}
