/* Fragmentation and reassembly of packets that were numbered before the path's MTU shrank. */
#pragma once
#include "transport/state.h"

/* Packets of one peer under reassembly. Past it, the one furthest ahead gives way. */
#define TERN_REASSEMBLIES_MAX 16

/* False if the link filled up; the next call goes on from there. */
bool tern_fragment_send(struct tern_active_conn *active, struct tern_path *path,
			struct tern_packet *packet, uint16_t flags);

void tern_fragment_receive(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_fragment *fragment,
			   const struct tern_rx *rx);

void tern_fragment_clear(struct tern_active_conn *active);
