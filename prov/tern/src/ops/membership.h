/* The engine's calls into its collective groups. */
#pragma once
#include "ops/state.h"

/* A collective record, which the peer's credit covers. Kept out of other records' path. */
__attribute__((noinline)) enum tern_verdict
tern_membership_on_record(struct tern_active_peer *active, const struct tern_record *record);

/* Call first of all when a connection is lost. */
void tern_membership_on_lost(struct tern_active_peer *active, const struct tern_cause *cause);

/* Fails the group of the unfinished collective with this context. False if there is none. */
bool tern_membership_cancel(struct tern_engine *engine, const void *context);

/* For closing: closes every group, and forgets past ones. */
void tern_membership_close_all(struct tern_engine *engine);
