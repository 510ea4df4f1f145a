/* The invariants of an active connection, for builds with assertions. */
#pragma once
#include "transport/state.h"

/* Asserts that the counts agree with the queues. */
#if TERN_ASSERTING
void tern_audit(struct tern_active_conn *active);
#else
#define tern_audit(active) ((void)(active))
#endif
