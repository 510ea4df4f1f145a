/* Checks each arriving packet, finds its connection, and passes it to the unit that deals with it.
 */
#pragma once
#include "transport/state.h"

/* A packet whose prefix has been checked. */
struct tern_arrival {
	struct tern_prefix prefix;
	const uint8_t *bytes;
	const struct tern_rx *rx;
};

void tern_dispatch(struct tern_transport *transport, const struct tern_rx *rx);

/*
 * Where a packet came from: as the link says, or else by the name in it, which may be NULL. False
 * if neither tells.
 */
bool tern_dispatch_sender(struct tern_transport *transport, const struct tern_arrival *arrival,
			  const struct tern_name *name, struct tern_addr *addr);
