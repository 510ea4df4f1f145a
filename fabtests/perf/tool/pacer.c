#include "tool/pacer.h"

#include "common/clock.h"

#define FIRST_WINDOW_BYTES (UINT64_C(1) << 20)
#define QUICK_SHARE 8 /* a refill within this fraction of the run's length is quick */

static void set_window(struct pacer *pacer, uint64_t window)
{
	if (window > pacer->test->window)
		window = pacer->test->window;
	pacer->window = window ? window : 1;
}

void pacer_init(struct pacer *pacer, const struct test *test)
{
	*pacer = (struct pacer){ .test = test };
	set_window(pacer, FIRST_WINDOW_BYTES / test->size);
}

void pacer_start(struct pacer *pacer, uint64_t duration_ns)
{
	pacer->allowed = pacer->finished = pacer->refill_at = 0;
	pacer->started_ns = now_ns();
	pacer->deadline_ns = pacer->started_ns + duration_ns;
}

uint64_t pacer_refill(struct pacer *pacer)
{
	uint64_t now = now_ns(), before = pacer->allowed;

	if (before && now >= pacer->deadline_ns)
		return 0;
	if (before && now - pacer->refilled_ns < pacer->test->duration_ns / QUICK_SHARE)
		set_window(pacer, 2 * pacer->window);
	pacer->refilled_ns = now;
	pacer->allowed = pacer->finished + pacer->window;
	pacer->refill_at = pacer->allowed - (pacer->test->sliding ? pacer->window / 2 : 0);
	return pacer->allowed - before;
}

void pacer_result(const struct pacer *pacer, struct result *result)
{
	result->count = pacer->finished;
	result->elapsed_ns = now_ns() - pacer->started_ns;
	result->window = pacer->window;
}
