/*
 * When to ask a silent peer again. Each flow backs off by itself, but hundreds that do so together
 * would bury receivers that are only slow. So an endpoint's retries also share one rate.
 */
#pragma once
#include "transport/state.h"

/* The longest wait between probes, unless they are held back by a crowd. */
uint64_t tern_retry_longest_ns(const struct tern_transport *transport);

/* Whether our share of the peer's receive queue has room for another probe with data. */
bool tern_retry_within_share(const struct tern_flow *flow);

/* When the answer to what was last sent is overdue. */
uint64_t tern_retry_due_ns(const struct tern_flow *flow);

/* Counts the flow as overdue, and returns when its probe may leave, given the others that are. */
uint64_t tern_retry_turn_ns(struct tern_flow *flow);

static inline void tern_retry_not_overdue(struct tern_flow *flow)
{
	if (tern_unlikely(flow->overdue)) {
		flow->transport->overdue_flows[flow->overdue]--;
		flow->overdue = TERN_NOT_OVERDUE;
	}
}
