/*
 * The receiver's side of sequencing. Each packet is taken once. Records are delivered in the order
 * they were sent; bulk is placed on arrival if its transfer is known.
 */
#pragma once
#include "transport/state.h"

/* Copies of early packets, for one endpoint. Past it they are dropped, and later resent. */
#define TERN_HELD_BYTES_MAX (UINT64_C(32) << 20)

/* Memory within that limit, unless it is for the next packet in line. NULL if there is none. */
void *tern_sequence_alloc(struct tern_transport *transport, size_t size, bool next_in_line);
void tern_sequence_free(struct tern_transport *transport, void *memory, size_t size);

/* A packet was dropped for lack of room before it got here. */
void tern_sequence_refuse(struct tern_active_conn *active, const struct tern_header *header);

bool tern_sequence_seen(const struct tern_active_conn *active, uint32_t seq);

/* body has passed tern_wire_check_frames. */
void tern_sequence_receive(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const uint8_t *body, size_t len,
			   const struct tern_rx *rx);

/* Delivers the held packets whose turn has come, and moves the cumulative ack. */
void tern_sequence_deliver_held(struct tern_active_conn *active);

void tern_sequence_clear(struct tern_active_conn *active);

/*
 * packet has just been admitted and received, and is not sealed. Up to limit more of its length lie
 * behind it. Takes those that only continue its payload in order, and returns how many. Acking them
 * is left to a later packet.
 */
uint32_t tern_sequence_receive_followers(struct tern_active_conn *active,
					 const struct tern_header *header, const uint8_t *packet,
					 size_t len, uint32_t limit);
