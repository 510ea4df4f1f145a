/* Numbered packets that the path has become too narrow for: sending in pieces, and reassembly. */
#pragma once
#include "transport/state.h"

/* Packets of one peer under reassembly. Past it, the one furthest ahead gives way. */
#define TERN_REASSEMBLIES_MAX 16

/* False if the link filled up; the next call goes on from there. */
bool tern_pieces_send(struct tern_flow *flow, struct tern_packet *packet, uint16_t flags);

void tern_pieces_receive(struct tern_flow *flow, const struct tern_header *header,
			 const struct tern_piece *piece, const struct tern_rx *rx);

void tern_pieces_clear(struct tern_flow *flow);
