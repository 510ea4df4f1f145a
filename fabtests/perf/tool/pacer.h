/*
 * Decides how many operations of a timed run may start. A window of large messages could take a
 * slow path minutes to drain, so the window starts small and grows only while it drains quickly.
 */
#pragma once
#include "tool/test.h"

struct pacer {
	const struct test *test;
	uint64_t window;
	uint64_t allowed, finished; /* operations of this run */
	uint64_t refill_at;	    /* the value of `finished` at which to allow more */
	uint64_t started_ns, refilled_ns, deadline_ns;
};

void pacer_init(struct pacer *pacer, const struct test *test);

/* Begins a run, keeping the window that earlier runs reached. */
void pacer_start(struct pacer *pacer, uint64_t duration_ns);

/* Call once `finished` has reached `refill_at`. Returns how many more to start; 0 if time is up. */
uint64_t pacer_refill(struct pacer *pacer);

/* Call once all that was allowed has finished. */
void pacer_result(const struct pacer *pacer, struct result *result);
