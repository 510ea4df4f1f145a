/* Whether a peer is alive: how long it has been silent, and when that is too long. */
#pragma once
#include "transport/retry.h"

/* The peer's silence starts now. */
static inline void tern_liveness_heard(struct tern_active_conn *active)
{
	active->liveness.silent_since_ns = active->transport->now_ns;
	active->liveness.restarted = false;
	tern_retry_not_overdue(active);
}

/* The peer was heard by other means, at that time. */
static inline void tern_liveness_heard_at(struct tern_active_conn *active, uint64_t heard_ns)
{
	if (heard_ns <= active->liveness.silent_since_ns)
		return;
	tern_liveness_heard(active);
	active->liveness.silent_since_ns = heard_ns;
}

/* A packet of the connection has been admitted. */
static inline void tern_liveness_on_packet(struct tern_active_conn *active)
{
	active->liveness.checking_alive = false;
	active->liveness.port_reported = active->liveness.port_closed = false;
	tern_liveness_heard(active);
}

/* No answer was outstanding until now, so the peer timeout and the back-off start here. */
static inline void tern_liveness_expect_answer(struct tern_active_conn *active)
{
	tern_liveness_heard(active);
	tern_retry_reset(active);
}

/* Sends the probe that the connection's state calls for, and repeats it until it is answered. */
void tern_liveness_ask(struct tern_active_conn *active);

/* Pings a quiet, connected peer until it answers. If it never does, it times out as usual. */
void tern_liveness_check(struct tern_active_conn *active);

/* ICMP says that the peer's port is closed. The timer decides, unless the peer is heard first. */
void tern_liveness_on_port_closed(struct tern_active_conn *active);

static inline void tern_liveness_forget_port_closed(struct tern_active_conn *active)
{
	active->liveness.port_reported = active->liveness.port_closed = false;
}

struct tern_liveness_verdict {
	enum tern_cause_kind kind; /* TERN_CAUSE_NONE while the peer may be alive */
	uint32_t detail;
	uint64_t due_ns; /* when to judge again */
};

/* Call when the timer fires, while an answer is outstanding. */
struct tern_liveness_verdict tern_liveness_judge(struct tern_active_conn *active);
