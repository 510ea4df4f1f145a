/* The simulator's clock, events and random numbers. There is one world at a time. */
#pragma once
#include <inttypes.h>

#include "util/heap.h"

struct sim_event {
	struct tern_heap_node node;
	void (*fire)(struct sim_event *event);
	bool queued;
};

extern uint64_t sim_now_ns;
extern bool sim_tracing;

void sim_world_open(uint64_t seed);

/* No event may be left. */
void sim_world_close(void);

/* Queues an event, or moves one that is queued. */
void sim_schedule(struct sim_event *event, uint64_t due_ns);
void sim_unschedule(struct sim_event *event);

/* Fires the next event. False, and the clock stays, if there is none by deadline_ns. */
bool sim_step(uint64_t deadline_ns);
void sim_run_for(uint64_t duration_ns);

/* False if done did not come true within limit_ns. */
bool sim_run_until(bool (*done)(const void *arg), const void *arg, uint64_t limit_ns);

/*
 * Draw at most once in an argument list or an expression: compilers order those differently, and a
 * seed must replay under any of them.
 */
uint64_t sim_random(void);
uint64_t sim_below(uint64_t limit);
uint64_t sim_between(uint64_t low, uint64_t high);
bool sim_chance(double share);

/* From low to high, with every order of magnitude about as likely. */
uint64_t sim_scale(uint64_t low, uint64_t high);

void sim_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void sim_abort(const char *file, int line);

#define SIM_TRACE(...) (tern_unlikely(sim_tracing) ? sim_print(__VA_ARGS__) : (void)0)
#define SIM_FAIL(...) (sim_print("FAILED: " __VA_ARGS__), sim_abort(__FILE__, __LINE__))
#define SIM_CHECK(condition, ...) (tern_likely(condition) ? (void)0 : SIM_FAIL(__VA_ARGS__))
