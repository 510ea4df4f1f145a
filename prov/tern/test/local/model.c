/*
 * The operational model of Kang et al., "A promising semantics for relaxed-memory concurrency",
 * without promises. A thread takes a step by running again from its start, replaying its log.
 */
#include "local/model.h"

#include <assert.h>
#include <setjmp.h>

#define PLACES 12
#define STORES 6
#define STEPS 24

/* For each place, the latest store that has been seen. */
struct view {
	uint8_t at[PLACES];
};

struct place {
	const volatile void *address;
	uint8_t latest;
	uint64_t values[STORES];
	struct view views[STORES]; /* what acquiring each store brings */
};

struct thread {
	struct view seen;
	struct view loaded;   /* seen at the next fence */
	struct view released; /* as of the last fence */
	uint64_t log[STEPS];
	uint32_t steps;
	bool finished;
};

struct world {
	struct place places[PLACES];
	struct thread threads[2];
	struct view fenced;
	bool wrong;
};

static struct world world;
static struct thread *thread; /* NULL while preparing */
static enum model_weakness weakened;
static uint32_t replayed, staleness;
static bool stepped, could_be_staler;
static jmp_buf pause_point;

static void join(struct view *into, const struct view *from)
{
	for (int i = 0; i < PLACES; i++)
		into->at[i] = tern_max(into->at[i], from->at[i]);
}

static int find(const volatile void *address)
{
	int i = 0;

	while (i < PLACES && world.places[i].address && world.places[i].address != address)
		i++;
	assert(i < PLACES);
	world.places[i].address = address;
	return i;
}

/* False if the operation is replayed from the log. Pauses the thread at its second new one. */
static bool begin_step(void)
{
	if (replayed++ < thread->steps)
		return false;
	if (stepped)
		longjmp(pause_point, 1);
	stepped = true;
	thread->steps++;
	assert(thread->steps < STEPS);
	return true;
}

static void read_store(int i, uint8_t store, memory_order order)
{
	const struct place *place = &world.places[i];
	bool acquires = order == memory_order_acquire && weakened != MODEL_NO_ACQUIRE;

	thread->seen.at[i] = store;
	thread->log[replayed] = place->values[store];
	join(acquires ? &thread->seen : &thread->loaded, &place->views[store]);
}

static struct view *add_store(int i, uint64_t value, memory_order order)
{
	struct place *place = &world.places[i];
	bool releases = order == memory_order_release && weakened != MODEL_NO_RELEASE;

	thread->seen.at[i] = ++place->latest;
	assert(place->latest < STORES);
	place->values[place->latest] = value;
	place->views[place->latest] = releases ? thread->seen : thread->released;
	return &place->views[place->latest];
}

uint64_t model_load(const volatile void *address, memory_order order)
{
	if (begin_step()) {
		int i = find(address);
		uint8_t store = world.places[i].latest - staleness;

		could_be_staler = store > thread->seen.at[i];
		read_store(i, store, order);
	}
	return thread->log[replayed];
}

void model_store(const volatile void *address, uint64_t value, memory_order order)
{
	if (!thread)
		world.places[find(address)].values[0] = value;
	else if (begin_step())
		add_store(find(address), value, order);
}

uint64_t model_modify(const volatile void *address, uint64_t keep, uint64_t set, memory_order order)
{
	if (begin_step()) {
		int i = find(address);
		uint8_t old = world.places[i].latest;

		read_store(i, old, order);
		join(add_store(i, (thread->log[replayed] & keep) | set, order),
		     &world.places[i].views[old]);
	}
	return thread->log[replayed];
}

void model_fence(memory_order order)
{
	assert(order == memory_order_seq_cst);
	if (!begin_step() || weakened == MODEL_NO_FENCE)
		return;
	join(&thread->seen, &thread->loaded);
	join(&thread->seen, &world.fenced);
	world.fenced = thread->released = thread->seen;
}

void model_touch(const void *address)
{
	if (begin_step()) {
		int i = find(address);

		model_require(thread->seen.at[i] == world.places[i].latest);
		add_store(i, 0, memory_order_relaxed);
	}
}

void model_require(bool condition)
{
	world.wrong |= !condition;
}

static void step(const struct model_case *test, int index)
{
	thread = &world.threads[index];
	replayed = 0;
	stepped = could_be_staler = false;
	if (!setjmp(pause_point)) {
		test->threads[index]();
		thread->finished = true;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as an execution is long */
static bool explore(const struct model_case *test)
{
	const struct world before = world;

	if (world.wrong)
		return false;
	if (world.threads[0].finished && world.threads[1].finished) {
		/* Replays restore this execution's results. */
		step(test, 0);
		step(test, 1);
		return !test->holds || test->holds();
	}
	for (int index = 0; index < 2; index++) {
		bool more = !before.threads[index].finished;

		for (uint32_t stale = 0; more; stale++) {
			world = before;
			staleness = stale;
			step(test, index);
			more = could_be_staler;
			if (!explore(test))
				return false;
		}
	}
	return true;
}

bool model_check(const struct model_case *test, enum model_weakness weakness)
{
	world = (struct world){ 0 };
	thread = NULL;
	weakened = weakness;
	if (test->prepare)
		test->prepare();
	return explore(test);
}
