/*
 * Deferred work, outside the ledger: a write that waits for one of the process's counters, and a
 * read of the same bytes that waits for the write.
 */
#pragma once
#include "sim/process.h"

void sim_deferred_open(void);

/* Its failure would fail what is fenced behind it, which the ledger could not explain. */
void sim_defer(struct sim_process *process, struct sim_host *peer, size_t len);

/* Checks an entry and returns true, if it is one of deferred work. */
bool sim_deferred_take(const struct sim_process *process, const struct tern_completion *entry);

/* The process is about to close its transmit context, after which its work must count nothing. */
void sim_deferred_abandon(const struct sim_process *process);

/* Cancels the work that still waits, and checks that all the rest ends well. */
void sim_deferred_drain(void);
