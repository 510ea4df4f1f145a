/* Ending connections by agreement: the goodbye of a closing endpoint, and retiring idle ones. */
#pragma once
#include "transport/state.h"

#define TERN_GOODBYE_NS TERN_SECOND

/* Starts to drain to every peer, and then to say goodbye. */
void tern_close_start(struct tern_transport *transport);

static inline bool tern_close_done(const struct tern_transport *transport)
{
	return transport->closing && tern_transport_idle(transport);
}

/* Advances one connection of a closing endpoint, and returns when to call again. */
uint64_t tern_close_step(struct tern_active_conn *active);

/* A packet of one of the GOODBYE and RETIRE types, whose ack has been taken. */
void tern_close_receive(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
			const struct tern_header *header);

/* Makes sure that a sweep will come, now that there is a connection. */
void tern_close_plan_sweep(struct tern_transport *transport);

/* If a sweep is due, looks at a bounded number of peers and retires those long idle. */
void tern_close_sweep(struct tern_transport *transport);

/* Pings the idle connections that are kept alive, a bounded number at a time. */
void tern_close_sweep_keepalives(struct tern_transport *transport);
