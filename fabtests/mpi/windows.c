/* Every kind of window under every kind of synchronisation. Each rank works on its right's. */
#include <stdlib.h>
#include <string.h>

#include "mpi/cases.h"

#define WORLD MPI_COMM_WORLD
#define BULK 200000
#define STRIDED 64
#define TICKETS 10

struct exposed {
	long sum, tickets, owner;
	long strided[2 * STRIDED];
	char written[BULK], readable[BULK];
};

#define AT(window, field) ((window)->base + (MPI_Aint)offsetof(struct exposed, field))

enum synchronisation {
	FENCE,
	POST_AND_START,
	LOCK,
	LOCK_ALL,
	SYNCHRONISATIONS
};

struct window {
	MPI_Win win;
	struct exposed *memory;
	MPI_Aint base; /* of the right neighbour's memory */
};

static MPI_Group group_of(int member)
{
	MPI_Group world, group;

	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &member, &group);
	MPI_Group_free(&world);
	return group;
}

static void begin_epoch(MPI_Win win, enum synchronisation way)
{
	if (way == FENCE) {
		MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
	} else if (way == POST_AND_START) {
		MPI_Group origin = group_of(left), target = group_of(right);

		MPI_Win_post(origin, 0, win);
		MPI_Win_start(target, 0, win);
		MPI_Group_free(&origin);
		MPI_Group_free(&target);
	} else if (way == LOCK) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
	} else {
		MPI_Win_lock_all(0, win);
	}
}

static void end_epoch(MPI_Win win, enum synchronisation way)
{
	if (way == FENCE) {
		MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
	} else if (way == POST_AND_START) {
		MPI_Win_complete(win);
		MPI_Win_wait(win);
	} else if (way == LOCK) {
		MPI_Win_unlock(right, win);
	} else {
		MPI_Win_unlock_all(win);
	}
	MPI_Barrier(WORLD);
}

static void reset(const struct window *window)
{
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window->win);
	memset(window->memory, 0, sizeof(*window->memory));
	pattern_fill(window->memory->readable, BULK, ranks + rank);
	MPI_Win_unlock(rank, window->win);
	MPI_Barrier(WORLD);
}

static void put_get_and_accumulate(const struct window *window, enum synchronisation way)
{
	void *out = allocate_pattern(BULK, rank), *in = allocate(BULK);
	long term = rank + 1, values[STRIDED];
	const struct exposed *mine = window->memory;
	MPI_Datatype every_second;
	MPI_Win win = window->win;

	for (int i = 0; i < STRIDED; i++)
		values[i] = i + term;
	MPI_Type_vector(STRIDED, 1, 2, MPI_LONG, &every_second);
	MPI_Type_commit(&every_second);

	reset(window);
	begin_epoch(win, way);
	MPI_Put(out, BULK, MPI_BYTE, right, AT(window, written), BULK, MPI_BYTE, win);
	MPI_Put(values, STRIDED, MPI_LONG, right, AT(window, strided), 1, every_second, win);
	MPI_Get(in, BULK, MPI_BYTE, right, AT(window, readable), BULK, MPI_BYTE, win);
	for (int i = 0; i < 3; i++)
		MPI_Accumulate(&term, 1, MPI_LONG, right, AT(window, sum), 1, MPI_LONG, MPI_SUM,
			       win);
	end_epoch(win, way);

	CHECK_PATTERN(in, BULK, ranks + right);
	MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
	CHECK_PATTERN(mine->written, BULK, left);
	CHECK_EQ(mine->sum, 3 * (left + 1));
	for (int i = 0; i < 2 * STRIDED; i++)
		CHECK_EQ(mine->strided[i], i % 2 ? 0 : i / 2 + left + 1);
	MPI_Win_unlock(rank, win);
	MPI_Type_free(&every_second);
	free(out);
	free(in);
}

/* All ranks compete for words in the window of rank 0's right neighbour. */
static void compete(struct window window)
{
	const long one = 1, nobody = 0, me = rank + 1, all_tickets = (long)TICKETS * ranks;
	long ticket, owner, totals[2] = { 0 };
	MPI_Request request;
	MPI_Win win = window.win;

	MPI_Bcast(&window.base, 1, MPI_AINT, 0, WORLD);
	reset(&window);
	begin_epoch(win, LOCK_ALL);
	for (int i = 0; i < TICKETS; i++) {
		if (i % 2) {
			MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 1, AT(&window, tickets), MPI_SUM,
					 win);
			MPI_Win_flush_local(1, win);
		} else {
			MPI_Rget_accumulate(&one, 1, MPI_LONG, &ticket, 1, MPI_LONG, 1,
					    AT(&window, tickets), 1, MPI_LONG, MPI_SUM, win,
					    &request);
			MPI_Wait(&request, MPI_STATUS_IGNORE);
		}
		totals[0] += ticket;
	}
	MPI_Compare_and_swap(&me, &nobody, &owner, MPI_LONG, 1, AT(&window, owner), win);
	MPI_Win_flush(1, win);
	totals[1] = owner == nobody;
	end_epoch(win, LOCK_ALL);

	MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_LONG, MPI_SUM, WORLD);
	CHECK_EQ(totals[0], all_tickets * (all_tickets - 1) / 2);
	CHECK_EQ(totals[1], 1);
}

static void exercise(const struct window *window)
{
	for (enum synchronisation way = FENCE; way < SYNCHRONISATIONS; way++)
		put_get_and_accumulate(window, way);
	compete(*window);
}

static void created_windows(void)
{
	struct window window = { .memory = allocate(sizeof(struct exposed)) };

	MPI_Win_create(window.memory, sizeof(struct exposed), 1, MPI_INFO_NULL, WORLD, &window.win);
	exercise(&window);
	MPI_Win_free(&window.win);
	free(window.memory);
}

static void allocated_windows(void)
{
	struct window window = { 0 };

	MPI_Win_allocate(sizeof(struct exposed), 1, MPI_INFO_NULL, WORLD, &window.memory,
			 &window.win);
	exercise(&window);
	MPI_Win_free(&window.win);
}

static void dynamic_windows(void)
{
	struct window window = { .memory = allocate(sizeof(struct exposed)) };
	MPI_Aint address;

	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
	MPI_Win_attach(window.win, window.memory, sizeof(struct exposed));
	MPI_Get_address(window.memory, &address);
	MPI_Sendrecv(&address, 1, MPI_AINT, left, 1, &window.base, 1, MPI_AINT, right, 1, WORLD,
		     MPI_STATUS_IGNORE);
	exercise(&window);
	MPI_Win_detach(window.win, window.memory);
	MPI_Win_free(&window.win);
	free(window.memory);
}

/* Its data goes through memory, but setting it up and synchronising take messages. */
static void shared_windows(void)
{
	int *mine, *first, unit, leader = rank;
	MPI_Comm neighbours;
	MPI_Aint len;
	MPI_Win win;

	MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
	MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, neighbours, &mine, &win);
	MPI_Win_shared_query(win, 0, &len, &unit, &first);
	MPI_Win_fence(0, win);
	*mine = rank + 1;
	MPI_Win_fence(0, win);
	MPI_Bcast(&leader, 1, MPI_INT, 0, neighbours);
	CHECK_EQ(*first, leader + 1);
	MPI_Win_free(&win);
	MPI_Comm_free(&neighbours);
}

const struct test_case window_cases[] = {
	CASE(created_windows),
	CASE(allocated_windows),
	CASE(dynamic_windows),
	CASE(shared_windows),
	{ 0 },
};
