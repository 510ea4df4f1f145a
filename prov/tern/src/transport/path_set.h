/* What a connection needs once it has more than its first path. multipath makes and frees it. */
#pragma once
#include "transport/path.h"
#include "util/hash.h"

/* A further path is not made: what arrives on it is dropped, as if it did not work. */
#define TERN_PATHS_MAX 32

/* One of the peer's addresses. The first is the connection's own. */
struct tern_far_rail {
	struct tern_addr addr; /* unused in the first */
	uint64_t nonce;	       /* sent to that address alone */
	uint32_t speed_mbps;
	uint16_t max_datagram;
	bool validated; /* the nonce has come back */
};

/* A packet has come from another address than the connection's. */
struct tern_move {
	struct tern_addr to;
	uint64_t old_nonce, new_nonce;
	uint64_t due_ns; /* of the next try; with none under way, when one may start */
	uint8_t tries;	 /* 0 if none is under way */
	bool heard;	 /* from the new address, since it was last challenged */
	bool answered;
};

struct tern_path_set {
	struct tern_path *by_index[TERN_PATHS_MAX]; /* without the first path */

	struct tern_far_rail far[TERN_RAILS_MAX];
	uint8_t far_count; /* 0 until the peer has listed its rails */
	bool lacks_pairs;  /* the path for some pair of rails could not be made */
	uint8_t list_requests;
	uint64_t list_due_ns;

	struct tern_move move;
	bool moved;
	struct tern_path_info moved_info; /* the first path's: the connection keeps its name */

	/* While the connection is idle. */
	struct tern_hash_node node;
	struct tern_list link; /* on the transport's evictable list, or on none */
	uint32_t slot;
	uint64_t parked_ns;
	struct tern_path_role first_role;
};
