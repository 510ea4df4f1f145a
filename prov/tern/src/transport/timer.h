/*
 * Each flow's one timer: probes, delayed acks, the peer's death, and the flow's own end. A timer is
 * only ever moved earlier; when it fires too soon it is set again, so steady traffic rarely touches
 * the heap. Timers fire only once the link has been read up to their time; see backlog.h.
 */
#pragma once
#include "transport/retry.h"

/* Runs a bounded number of the timers that are due. */
void tern_timer_run(struct tern_transport *transport);

/* How long a quiet flow is kept, in case its traffic resumes. */
uint64_t tern_timer_rest_ns(const struct tern_transport *transport, const struct tern_conn *conn);

/* Sends the probe that the peer's state calls for, and repeats it until it is answered. */
void tern_timer_ask(struct tern_flow *flow);

/* Call after sending something that needs an answer, and after an ack that shows progress. */
void tern_timer_restart_probe(struct tern_flow *flow);

static inline void tern_timer_at(struct tern_flow *flow, uint64_t due_ns)
{
	if (due_ns < flow->timer.due_ns)
		tern_heap_move(&flow->transport->timers, &flow->timer, due_ns);
}

static inline void tern_timer_heard(struct tern_flow *flow)
{
	flow->silent_since_ns = flow->transport->now_ns;
	flow->excused = false;
	tern_retry_not_overdue(flow);
}

/* The peer owed us nothing so far: its silence and our back-off start now. */
static inline void tern_timer_expect_answer(struct tern_flow *flow)
{
	tern_timer_heard(flow);
	flow->probes = 0;
	flow->probe_from_ns = flow->transport->now_ns;
}
