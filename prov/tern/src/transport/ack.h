/* The receiver's side of acknowledging: when an ack is due, and what it says. */
#pragma once
#include "transport/state.h"

/* In the middle of a burst, in case the packet that would ask for an ack is lost. */
#define TERN_BURST_ACK_DELAY_NS (150 * TERN_US)

/* A data packet was taken. unexpected: it opened or narrowed a gap, which the sender must learn. */
void tern_ack_on_data(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, const struct tern_rx *rx, bool unexpected);
void tern_ack_on_duplicate(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_rx *rx);
void tern_ack_on_ping(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, uint16_t size, const struct tern_rx *rx);
/* A challenge is echoed like a ping, but by its answer. */
void tern_ack_on_challenge(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_rx *rx);
void tern_ack_soon(struct tern_active_conn *active, struct tern_path *path);
void tern_ack_on_timer(struct tern_active_conn *active);

/* Makes every delayed ack pending. */
void tern_ack_stop_delaying(struct tern_transport *transport);

/* Fills in what every packet says of the other direction, and zeroes the other fields. */
void tern_ack_fill(const struct tern_active_conn *active, const struct tern_path *path,
		   struct tern_header *header);

/* Whether there is more to say than a data packet's header can. */
static inline bool tern_ack_needs_control(const struct tern_active_conn *active,
					  const struct tern_path *path)
{
	const struct tern_control *counts = &path->ack.counts;

	return active->sequence.ranges.count | counts->marked_pkts | counts->spurious_resends |
	       counts->spurious_probes | counts->probed_size;
}

/* Data packets have just carried our ack. */
void tern_ack_on_data_sent(struct tern_active_conn *active, struct tern_path *path);

/* Sends a packet with a control body, padded to size if that is more. False if the link is full. */
bool tern_ack_send(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
		   uint16_t flags, uint16_t order, uint16_t size);

/* Acks on each path that is owed it, or else on the best. False if the link is full. */
bool tern_ack_send_owed(struct tern_active_conn *active);

/* Sends a CHALLENGE or an ANSWER for a path, to dest. It is lost if the link is full. */
void tern_ack_send_challenge(struct tern_active_conn *active, struct tern_path *path,
			     struct tern_dest *dest, uint8_t type,
			     const struct tern_challenge *challenge);
