/* Finds the largest datagram that a path carries, with padded probes (RFC 8899). */
#pragma once
#include "transport/state.h"

void tern_mtu_start(struct tern_path *path, uint16_t limit);

/* There is enough to send that larger datagrams would help. */
void tern_mtu_search(struct tern_active_conn *active, struct tern_path *path);

void tern_mtu_on_answer(struct tern_active_conn *active, struct tern_path *path, uint16_t size);

static inline void tern_mtu_on_probe_sent(struct tern_path *path)
{
	path->mtu.unsent = false;
}

/* Returns when to call again. */
uint64_t tern_mtu_on_timer(struct tern_active_conn *active, struct tern_path *path);

#define TERN_RESENDS_BEFORE_SHRINKING 4

/* A packet that keeps getting lost may be too large for the path by now. */
static inline bool tern_mtu_suspects(const struct tern_active_conn *active,
				     const struct tern_packet *packet)
{
	return packet->resends >= TERN_RESENDS_BEFORE_SHRINKING &&
	       tern_conn_overhead(active->conn) + packet->body_len > TERN_DATAGRAM_MIN;
}

/* Call before resending: a suspect takes the path back to the smallest size. */
void tern_mtu_on_resend(struct tern_active_conn *active, struct tern_path *path,
			const struct tern_packet *packet);
