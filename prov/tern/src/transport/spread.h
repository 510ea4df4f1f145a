/*
 * Finding more bandwidth through other source ports, which switches hash onto other routes. While
 * the network holds a connection back, a few ports are pinged. One that does not seem to wait in
 * any of the connection's queues gets data on trial, and stays if the total rate has risen.
 */
#pragma once
#include "transport/state.h"

void tern_spread_tick(struct tern_active_conn *active);

/* There is data that no path may take now. */
static inline void tern_spread_on_held_back(struct tern_active_conn *active)
{
	if (active->transport->now_ns >= active->spread.due_ns)
		tern_spread_tick(active);
}
