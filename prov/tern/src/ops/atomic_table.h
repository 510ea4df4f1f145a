/* Which atomic operations exist, and their arithmetic. Any number is safe as a datatype or op. */
#pragma once
#include "util/base.h"

enum tern_atomic_form {
	TERN_ATOMIC_PLAIN,   /* fi_atomic */
	TERN_ATOMIC_FETCH,   /* fi_fetch_atomic */
	TERN_ATOMIC_COMPARE, /* fi_compare_atomic */
};

/* The size of one element, or 0 if this form does not offer the op on the datatype. */
size_t tern_atomic_size(enum tern_atomic_form form, unsigned int datatype, unsigned int op);

/*
 * Applies an op that tern_atomic_size accepts to count elements, at any alignment. operand and
 * compare are read only by the ops that have them.
 */
void tern_atomic_apply(unsigned int datatype, unsigned int op, void *target, const void *operand,
		       const void *compare, size_t count);
