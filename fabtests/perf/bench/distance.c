#include "bench/distance.h"

#include <sched.h>

#include "common/clock.h"

#define MEASURE_NS 200000
#define BURST_TRIPS 32	      /* enough to hide the cost of reading the clock */
#define SPINS_PER_YIELD 32768 /* the other process may be waiting for this very core */

enum {
	ANSWERED,
	ASKED,
	FINISHED
};

static int await_change(struct distance *distance, int from)
{
	int turn;

	for (unsigned spins = 1; (turn = distance->turn) == from; spins++)
		if (spins % SPINS_PER_YIELD == 0)
			sched_yield();
	return turn;
}

static void ask(struct distance *distance, int turn)
{
	distance->turn = turn;
	await_change(distance, turn);
}

/* The fastest burst counts, since an interruption can only add time. */
double distance_measure_ns(struct distance *distance)
{
	uint64_t least_ns = UINT64_MAX, from_ns, end_ns;

	ask(distance, ASKED);
	from_ns = now_ns();
	for (end_ns = from_ns + MEASURE_NS; from_ns < end_ns;) {
		uint64_t to_ns;

		for (int i = 0; i < BURST_TRIPS; i++)
			ask(distance, ASKED);
		to_ns = now_ns();
		if (to_ns - from_ns < least_ns)
			least_ns = to_ns - from_ns;
		from_ns = to_ns;
	}
	ask(distance, FINISHED);
	return (double)least_ns / (2 * BURST_TRIPS);
}

void distance_answer(struct distance *distance)
{
	int turn;

	do {
		turn = await_change(distance, ANSWERED);
		distance->turn = ANSWERED;
	} while (turn != FINISHED);
}
