/*
 * Each active connection has one timer, for probes, delayed acks, the peer timeout and its own end.
 * A timer fires only once the link has been read up to its time; see backlog.h.
 */
#pragma once
#include "transport/state.h"

/* Runs a bounded number of the timers that are due. */
void tern_timer_run(struct tern_transport *transport);
