/* Packing: which queued frames go into the next packet, and the bytes that they make. */
#pragma once
#include "transport/transport.h"

/* Takes frames off the flow's queues, which are not all empty, for a body of at most room bytes. */
void tern_pack_fill(struct tern_flow *flow, struct tern_packet *packet, size_t room);

/* Writes the packet's body, for its first sending or a later one. Returns at most its body_len. */
size_t tern_pack_write(const struct tern_packet *packet, uint8_t *body);
