/*
 * A connection's paths: making and removing them, choosing among them, and keeping them while the
 * connection is idle.
 *
 * A path is named by our rail, the peer's rail and a port number that both ends use. Each packet
 * has its sender's half of that as a label, and is acked on the path that it came by. So a receiver
 * can make its end of a path from any packet, and may forget it at any time.
 */
#pragma once
#include "transport/state.h"

/* Idle connections whose paths are kept. One that has moved is kept besides. */
#define TERN_PARKED_MAX 1024

/* Gives a connection that has just become active, or been lost, its first path alone. */
void tern_multipath_start(struct tern_active_conn *active);

/* Makes the set if there is none. NULL without memory. */
struct tern_path_set *tern_multipath_set(struct tern_active_conn *active);

struct tern_path *tern_multipath_find(struct tern_active_conn *active, uint8_t label,
				      uint8_t far_rail);

/* Finds a path, or adds one that is not wanted. NULL without memory, or at the limit. */
struct tern_path *tern_multipath_get(struct tern_active_conn *active, uint8_t label,
				     uint8_t far_rail);

/* Not for the first path. What is in flight on it is resent. */
void tern_multipath_remove(struct tern_active_conn *active, struct tern_path *path);

void tern_multipath_set_role(struct tern_active_conn *active, struct tern_path *path, bool wanted,
			     bool works);

/* Decides again which paths are usable, and which is best. */
void tern_multipath_choose(struct tern_active_conn *active);

/* Whether one path loses far more than the other. */
bool tern_multipath_lossier(const struct tern_path *path, const struct tern_path *other);

/* The connection's own address has yet to be validated. There is a set. */
void tern_multipath_doubt_name(struct tern_active_conn *active);

/* The first path goes to another address from now on. There is a set. */
void tern_multipath_move(struct tern_active_conn *active, const struct tern_addr *addr);

/* Whether the peer understands labels, and we may send to it from other ports. */
bool tern_multipath_may_use_ports(const struct tern_active_conn *active);

/* Frees all but the first path. No packet is in flight. */
void tern_multipath_clear(struct tern_active_conn *active);

/* The connection goes idle, or is active again. */
void tern_multipath_park(struct tern_active_conn *active);
void tern_multipath_unpark(struct tern_active_conn *active);

/* Frees whatever an idle connection has parked. */
void tern_multipath_forget(struct tern_transport *transport, const struct tern_conn *conn);

/* Sets the counts of paths. */
void tern_multipath_stats(const struct tern_transport *transport, const struct tern_conn *conn,
			  struct tern_peer_stats *stats);
