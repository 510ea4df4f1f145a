/* Finds the largest datagram that a path carries, with padded probes (RFC 8899). */
#pragma once
#include "transport/state.h"

void tern_mtu_start(struct tern_conn *conn, uint16_t limit);

/* There is enough to send that larger datagrams would help. */
void tern_mtu_search(struct tern_flow *flow);

void tern_mtu_on_answer(struct tern_flow *flow, uint16_t size);

/* Returns when to call again. */
uint64_t tern_mtu_on_timer(struct tern_flow *flow);

#define TERN_RESENDS_BEFORE_SHRINKING 4

/* A packet that keeps getting lost may be too large for the path by now. */
static inline bool tern_mtu_suspects(const struct tern_packet *packet)
{
	return packet->resends >= TERN_RESENDS_BEFORE_SHRINKING &&
	       TERN_HEADER_SIZE + packet->body_len > TERN_DATAGRAM_MIN;
}

/* Call before resending: a suspect takes the peer back to the smallest size. */
void tern_mtu_on_resend(struct tern_flow *flow, const struct tern_packet *packet);
