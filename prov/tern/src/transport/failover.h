/*
 * Leaving a path that has fallen silent, and coming back to it. A slow peer is silent too, so a
 * path has failed only if another is answered meanwhile.
 */
#pragma once
#include "transport/state.h"

/* A packet has come by a path of a connection that has a path set. new_echo: it was an answer. */
void tern_failover_on_packet(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
			     bool new_echo);

/* There is a path set. Probes, gives up and removes paths. Returns when to call again. */
uint64_t tern_failover_on_timer(struct tern_active_conn *active);

/* The connection's own probe is due. If the peer has long been silent, tries new ways to it. */
void tern_failover_search(struct tern_active_conn *active);

/* Adds a path beside this one, from a port that it does not use yet. NULL if there is none. */
struct tern_path *tern_failover_new_port(struct tern_active_conn *active,
					 const struct tern_path *sibling);
