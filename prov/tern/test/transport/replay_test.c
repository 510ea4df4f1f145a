#include <criterion/criterion.h>

#include "sim/world.h"
#include "transport/replay.h"

#define FIRST 1000
#define COUNTERS 2000000

Test(replay, agrees_with_a_record_of_every_counter)
{
	static bool accepted[FIRST + COUNTERS + 4 * TERN_REPLAY_SPAN];
	static struct tern_replay replay;
	uint64_t next = FIRST, late = 0, refused = 0;

	tern_replay_init(&replay, next);
	while (next < COUNTERS) {
		uint64_t distance = sim_scale(0, sim_chance(0.002) ? 3 * TERN_REPLAY_SPAN : 40);
		uint64_t counter = sim_chance(0.3)
					   ? next + distance
					   : tern_excess(next, sim_scale(1, 2 * TERN_REPLAY_SPAN));
		bool fresh = counter >= FIRST && !accepted[counter] &&
			     counter + TERN_REPLAY_SPAN >= next;

		cr_assert_eq(tern_replay_is_fresh(&replay, next, counter), fresh);
		late += fresh && counter < next;
		refused += !fresh;
		if (fresh) {
			accepted[counter] = true;
			next = tern_replay_accept(&replay, next, counter);
		}
	}
	cr_assert(late > 1000 && refused > 1000);
}
