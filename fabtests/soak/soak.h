/* What the supervisor and its workers share. */
#pragma once
#include <stdatomic.h>

#include "harness/node.h"

#define WORKERS 8

/* In memory that all the processes map. A worker's slot outlives it. */
struct slot {
	struct name name;	  /* set by its first life, and taken again by later ones */
	_Atomic uint32_t life;	  /* rises before each kill */
	_Atomic bool ready;	  /* this life has its endpoint and regions */
	_Atomic int64_t ready_ms; /* since when */
	_Atomic int64_t alive_ms; /* when it last showed that it is running */
	_Atomic uint64_t heap_bytes, resident_bytes;
	_Atomic uint64_t succeeded, failed, bytes;
};

struct board {
	struct slot slots[WORKERS];
	_Atomic int named;	/* workers that have set their name */
	_Atomic bool finishing; /* start no more operations */
	_Atomic int drained;	/* workers with none left */
};

/* Runs worker index until the board says to finish. */
void work(struct board *board, int index);
