/* Telling a peer of our rails, and pairing them with its own. */
#pragma once
#include "transport/state.h"

void tern_rails_list(const struct tern_link *link, struct tern_challenge *challenge);

/* Takes the peer's first list, and adds a wanted path for each pair. There is a path set. */
void tern_rails_learn(struct tern_active_conn *active, const struct tern_challenge *challenge);

/* A rail of ours on the address's network, or else the one given. */
uint8_t tern_rails_towards(const struct tern_link *link, const struct tern_addr *addr,
			   uint8_t otherwise);

/* Makes a wanted path for each pair of rails. The peer has listed its own. */
void tern_rails_pair(struct tern_active_conn *active);
