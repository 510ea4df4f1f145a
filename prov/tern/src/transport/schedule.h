/* How any unit gets a connection a turn to send, or a look at its deadlines. */
#pragma once
#include "transport/state.h"

/* Control packets that go out with the connection's next turn. */
enum tern_pending_control {
	TERN_PENDING_ACK = 1 << 0,
	TERN_PENDING_PROBE =
		1 << 1, /* by the connection's state: request, ping, retire or goodbye */
	TERN_PENDING_CONFIRM = 1 << 2,
	TERN_PENDING_SIZE_PROBE = 1 << 3,
	TERN_PENDING_QUERY = 1 << 4,
	TERN_PENDING_ALL = UINT8_MAX,
};

/* The next flush gives the connection a turn. */
static inline void tern_schedule_send(struct tern_active_conn *active)
{
	if (tern_list_empty(&active->schedule.link))
		tern_list_append(&active->transport->ready, &active->schedule.link);
}

/* With more to send, the connection goes to the back of the ready list. */
static inline void tern_schedule_end_turn(struct tern_active_conn *active, bool has_more)
{
	tern_list_remove(&active->schedule.link);
	if (has_more)
		tern_schedule_send(active);
}

static inline void tern_schedule_control(struct tern_active_conn *active, uint8_t pending)
{
	active->schedule.pending |= pending;
	tern_schedule_send(active);
}

static inline void tern_schedule_cancel(struct tern_active_conn *active, uint8_t pending)
{
	active->schedule.pending &= ~pending;
}

/* Sets the timer anew, once it has fired. */
static inline void tern_schedule_rearm(struct tern_active_conn *active, uint64_t due_ns)
{
	tern_heap_move(&active->transport->timers, &active->schedule.timer, due_ns);
}

/* Only ever moves the timer earlier, so steady traffic rarely touches the heap. */
static inline void tern_schedule_timer(struct tern_active_conn *active, uint64_t due_ns)
{
	if (due_ns < active->schedule.timer.due_ns)
		tern_schedule_rearm(active, due_ns);
}

static inline void tern_schedule_housekeeping(struct tern_transport *transport, uint64_t due_ns)
{
	transport->housekeeping_due_ns = tern_min(transport->housekeeping_due_ns, due_ns);
}
