#include "sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/memory.h"

uint64_t sim_now_ns;
bool sim_tracing;

static struct tern_heap events;
static uint64_t random_state;

void sim_world_open(uint64_t seed)
{
	sim_now_ns = 0;
	random_state = seed;
	random_state = sim_random();
	sim_memory = (struct sim_memory){ 0 };
}

void sim_world_close(void)
{
	SIM_CHECK(!events.count, "%u events outlive the world", events.count);
	SIM_CHECK(!sim_memory.blocks, "%zu blocks of %zu bytes leaked", sim_memory.blocks,
		  sim_memory.bytes);
	sim_free_kept();
}

void sim_schedule(struct sim_event *event, uint64_t due_ns)
{
	if (event->queued) {
		tern_heap_move(&events, &event->node, due_ns);
		return;
	}
	sim_memory.bypassed = true;
	event->queued = tern_heap_insert(&events, &event->node, due_ns);
	sim_memory.bypassed = false;
	SIM_CHECK(event->queued, "out of memory");
}

void sim_unschedule(struct sim_event *event)
{
	if (!event->queued)
		return;
	sim_memory.bypassed = true;
	tern_heap_remove(&events, &event->node);
	sim_memory.bypassed = false;
	event->queued = false;
}

bool sim_step(uint64_t deadline_ns)
{
	if (!events.count || tern_heap_due_ns(&events) > deadline_ns)
		return false;

	struct sim_event *event = tern_container_of(events.nodes[0], struct sim_event, node);

	sim_now_ns = tern_max(sim_now_ns, event->node.due_ns);
	sim_unschedule(event);
	event->fire(event);
	return true;
}

void sim_run_for(uint64_t duration_ns)
{
	uint64_t deadline_ns = sim_now_ns + duration_ns;

	while (sim_step(deadline_ns))
		;
	sim_now_ns = deadline_ns;
}

bool sim_run_until(bool (*done)(const void *arg), const void *arg, uint64_t limit_ns)
{
	uint64_t deadline_ns = sim_now_ns + limit_ns;

	while (!done(arg)) {
		if (!sim_step(deadline_ns)) {
			sim_now_ns = deadline_ns;
			return false;
		}
	}
	return true;
}

/* SplitMix64. */
uint64_t sim_random(void)
{
	uint64_t value = random_state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

uint64_t sim_below(uint64_t limit)
{
	return limit > 1 ? sim_random() % limit : 0;
}

uint64_t sim_between(uint64_t low, uint64_t high)
{
	return low + sim_below(high - low + 1);
}

bool sim_chance(double share)
{
	return share > 0 && (double)(sim_random() >> 11) * 0x1p-53 < share;
}

uint64_t sim_scale(uint64_t low, uint64_t high)
{
	uint64_t halvings = __builtin_clzll(low | 1) - __builtin_clzll(high | 1);
	uint64_t top = tern_max(low, high >> sim_between(0, halvings));

	return sim_between(tern_max(low, top / 2), top);
}

void sim_print(const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%4" PRIu64 ".%09" PRIu64 " ", sim_now_ns / TERN_SECOND,
		sim_now_ns % TERN_SECOND);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void sim_abort(const char *file, int line)
{
	fprintf(stderr, "at %s:%d\n", file, line);
	abort();
}
