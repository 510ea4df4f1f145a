/* How long a cache line takes between the cores of two processes. */
#pragma once
#include <stdatomic.h>

/* In memory that both share. All zeroes is the initial state. */
struct distance {
	_Alignas(128) atomic_int turn; /* alone in a pair of lines, which are fetched together */
};

/* Takes about 0.2 ms, and never returns unless the other process calls distance_answer. */
double distance_measure_ns(struct distance *distance);
void distance_answer(struct distance *distance);
