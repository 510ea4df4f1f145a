/*
 * Assertions, for our own mistakes only: nothing from the wire may trip one. They are compiled into
 * the simulator, the fuzzers and builds with -Db_ndebug=false. Any other build never aborts.
 */
#pragma once
#ifdef TERN_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define TERN_ASSERTING 1
#define TERN_ASSERT(condition) assert(condition)
#else
#define TERN_ASSERTING 0
#define TERN_ASSERT(condition) ((void)sizeof(!(condition)))
#endif
