/*
 * The probe timeout: when to ask a silent peer again. Each connection backs off by itself, but
 * hundreds together would flood receivers that are only slow. So they also share one rate limit.
 */
#pragma once
#include "transport/schedule.h"

/* The longest wait between probes, unless the shared rate limit delays them. */
uint64_t tern_retry_longest_ns(const struct tern_transport *transport);

/* Whether our share of the peer's receive queue has room for another probe with data. */
bool tern_retry_within_share(const struct tern_active_conn *active);

/* When the answer to what was last sent is overdue. */
uint64_t tern_retry_due_ns(const struct tern_active_conn *active);

/* Counts the connection as overdue, and returns when its probe may leave, given the others that
 * are. */
uint64_t tern_retry_turn_ns(struct tern_active_conn *active);

static inline void tern_retry_not_overdue(struct tern_active_conn *active)
{
	if (tern_unlikely(active->retry.overdue)) {
		active->transport->overdue_conns[active->retry.overdue]--;
		active->retry.overdue = TERN_NOT_OVERDUE;
	}
}

/* Whether so many peers are overdue that their probes are rationed. */
bool tern_retry_crowded(const struct tern_transport *transport);

/* Call after sending something that needs an answer, and after an ack that shows progress. */
void tern_retry_restart(struct tern_active_conn *active);

/* Makes these control packets pending, with any CONFIRM that is due, and restarts the timeout. */
void tern_retry_probe(struct tern_active_conn *active, uint8_t pending);

/* The timeout becomes what it would be after so many unanswered probes. */
static inline void tern_retry_set_back_off(struct tern_active_conn *active, uint64_t probes)
{
	active->retry.probes = tern_min(probes, UINT32_MAX);
}

/* Ends the back-off and starts the timeout now, but sets no timer. */
static inline void tern_retry_reset(struct tern_active_conn *active)
{
	active->retry.probes = 0;
	active->retry.probe_from_ns = active->transport->now_ns;
}
