/*
 * The receiver's side of sequencing. Each packet is taken once. Records are handed up in the order
 * they were sent; bulk is placed on arrival if its transfer is known.
 */
#pragma once
#include "transport/state.h"

/* Copies of early packets, for one endpoint. Past it they are dropped, and later resent. */
#define TERN_HELD_BYTES_MAX (UINT64_C(32) << 20)

bool tern_sequence_seen(const struct tern_flow *flow, uint32_t seq);

/* body has passed tern_wire_check_frames. */
void tern_sequence_receive(struct tern_flow *flow, const struct tern_header *header,
			   const uint8_t *body, size_t len, const struct tern_rx *rx);

/* Hands up the held packets whose turn has come, and moves the cumulative ack. */
void tern_sequence_hand_up_held(struct tern_flow *flow);

void tern_sequence_clear(struct tern_flow *flow);
