/*
 * The monitor: one thread for the whole process, which answers tern-stat and writes the periodic
 * statistics. It sleeps until either is due, and nothing is prepared for it meanwhile.
 *
 * It takes a lane's lock while it holds its own, so call these without any lane's.
 */
#pragma once
#include "util/list.h"

struct tern_domain;
struct tern_ep;

/* Part of an endpoint. All zeroes is one that the monitor does not know. */
struct tern_monitored {
	struct tern_list node;
	uint64_t next_write_ns;
};

/*
 * Adds an enabled endpoint, if its settings ask for either service. Its domain then keeps the
 * thread running. A failure is only logged: the endpoint works without.
 */
void tern_monitor_add(struct tern_ep *ep);
void tern_monitor_remove(struct tern_ep *ep);

/* For closing a domain. The last one stops the thread. Needs cancellation disabled. */
void tern_monitor_release(struct tern_domain *domain);
