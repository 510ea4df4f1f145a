#include "api/absence.h"

#include <criterion/criterion.h>

#define START_NS TERN_SECOND
#define TAKEOVER_NS (START_NS + 10 * TERN_MS)

/* The second absence of a process, given what it did in the 10 ms since its first. */
static uint64_t brief_until_ns(uint64_t used_ns, uint64_t preemptions, uint64_t noted_late_ns)
{
	struct tern_cpu_usage usage = { .now_ns = START_NS, .cpu_ns = TERN_MS, .preemptions = 7 };
	struct tern_absence absence = { 0 };

	tern_absence_begin(&absence, START_NS, usage);
	cr_assert_eq(absence.brief_until_ns, 0, "nothing is known at the first");
	usage.now_ns = TAKEOVER_NS + noted_late_ns;
	usage.cpu_ns += used_ns;
	usage.preemptions += preemptions;
	tern_absence_begin(&absence, TAKEOVER_NS, usage);
	return absence.brief_until_ns;
}

Test(absence, a_process_that_computes_is_served_at_each_arrival)
{
	cr_assert_eq(brief_until_ns(9 * TERN_MS, 3, 0), 0);
	cr_assert_eq(brief_until_ns(40 * TERN_MS, 3, 0), 0);
}

Test(absence, a_process_that_sleeps_is_served_at_each_arrival)
{
	cr_assert_eq(brief_until_ns(TERN_MS, 0, 0), 0);
}

Test(absence, a_process_that_shares_its_core_is_given_a_time_slice)
{
	cr_assert_eq(brief_until_ns(5 * TERN_MS, 1, 0), TAKEOVER_NS + 4 * TERN_MS);
}

Test(absence, a_thread_that_wakes_late_does_not_prolong_it)
{
	cr_assert_eq(brief_until_ns(0, 1, 20 * TERN_MS), TAKEOVER_NS + 4 * TERN_MS);
}
