/*
 * Proving addresses. One that a peer names, or sends from, carries data only once it has echoed a
 * fresh value that was sent there alone (as in RFC 9000, 8.2). Until then it gets a challenge now
 * and then, and an answer to each of its own. Both also list their sender's rails.
 */
#pragma once
#include "transport/state.h"

/* Asks for an answer on a path: by a challenge if there is anything to learn, or else a ping. */
void tern_validation_probe(struct tern_active_conn *active, struct tern_path *path);

/* Data has come by a rail that we do not know, or our own rails have no partners yet. */
void tern_validation_ask_for_rails(struct tern_active_conn *active);

/* Call before looking for the packet's path. */
void tern_validation_learn(struct tern_active_conn *active, uint8_t type,
			   const struct tern_challenge *challenge);

void tern_validation_answer(struct tern_active_conn *active, struct tern_path *path,
			    const struct tern_challenge *challenge);

/*
 * A packet of the first path has come from another address: a NAT's new mapping, or somebody's
 * copy. The connection follows if that address answers and the old one does not.
 */
void tern_validation_on_new_address(struct tern_active_conn *active, const struct tern_addr *addr);

/* There is a path set. Returns when to call again. */
uint64_t tern_validation_on_timer(struct tern_active_conn *active);
