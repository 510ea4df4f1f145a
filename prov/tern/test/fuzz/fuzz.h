/* What every fuzz target shares. */
#pragma once
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A copy to free, which ends at its first zero so that AddressSanitizer sees a read past that. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	assert(text);
	return text;
}
