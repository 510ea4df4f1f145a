/* A received packet whose prefix has been checked. */
#pragma once
#include "transport/state.h"

struct tern_arrival {
	struct tern_prefix prefix;
	const uint8_t *bytes;
	const struct tern_rx *rx;
	bool sealed; /* for a packet with a header: its type had TERN_PKT_SEALED, now cleared */
};

static inline bool tern_arrival_by_further_rail(const struct tern_transport *transport,
						const struct tern_arrival *arrival)
{
	return transport->config.link->rail_count && arrival->rx->local;
}

/*
 * Where a packet came from: as the link says, or else by the name in it, which may be NULL. False
 * if neither tells.
 */
static inline bool tern_arrival_sender(struct tern_transport *transport,
				       const struct tern_arrival *arrival,
				       const struct tern_name *name, struct tern_addr *addr)
{
	struct tern_link *link = transport->config.link;

	if (arrival->rx->flags & TERN_RX_FROM) {
		*addr = arrival->rx->from;
		return true;
	}
	return name && name->len && link->ops->import(link, name->bytes, name->len, addr);
}
