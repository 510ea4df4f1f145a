#include <criterion/criterion.h>

#include "local/script.h"

#define SCRIPTS 150

static struct script_result run_drawn_scripts(bool may_scribble)
{
	struct script_result result = { 0 };
	uint64_t state = 1;
	uint8_t steps[1024];

	for (int script = 0; script < SCRIPTS; script++) {
		for (size_t i = 0; i < sizeof(steps); i++) {
			state = state * UINT64_C(6364136223846793005) + 1;
			steps[i] = state >> 48;
		}
		script_run(steps, sizeof(steps), may_scribble, &result);
	}
	return result;
}

Test(script, all_arrives_once_and_in_order_through_refusals_and_withdrawals)
{
	struct script_result result = run_drawn_scripts(false);

	cr_assert(result.records && result.refusals && !result.losses);
	cr_assert(result.stopped_copies || !result.copies);
}

Test(script, after_a_scribble_every_item_settles_or_is_lost)
{
	cr_assert(run_drawn_scripts(true).losses);
}

Test(script, a_post_to_a_silent_peer_does_not_restart_its_timeout)
{
	uint32_t percent = script_time_out(80);

	cr_assert(percent >= 100 && percent <= 105, "lost at %u%%", percent);
}
