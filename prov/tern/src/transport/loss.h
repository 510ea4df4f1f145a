/*
 * The sender's side of acknowledging: what has arrived, and what is lost. A packet is lost once the
 * peer has seen a later one and a reordering window has passed, as in RACK-TLP (RFC 8985).
 */
#pragma once
#include "transport/state.h"

/* False for an ack of what we never sent. control may be NULL, here and below. */
static inline bool tern_loss_ack_possible(const struct tern_conn *conn,
					  const struct tern_header *header,
					  const struct tern_control *control)
{
	uint32_t outstanding = conn->tx_seq - header->ack;

	return outstanding <= INT32_MAX &&
	       (!control || !control->range_count ||
		control->ranges[control->range_count - 1].end - header->ack <= outstanding);
}

/* waited_ns is how long the packet lay in this host. */
void tern_loss_on_ack(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, const struct tern_control *control,
		      uint64_t waited_ns);

/* Marks as lost what has been missing for long enough. */
void tern_loss_detect(struct tern_active_conn *active, struct tern_path *path);

/* Queues the packet that a stalled peer waits for to go again, if the peer does not hold it. */
void tern_loss_probe_stall(struct tern_active_conn *active);

/* Queues the last packet sent to go again, whatever the window. False if none is in flight. */
bool tern_loss_probe_tail(struct tern_active_conn *active, struct tern_path *path);
