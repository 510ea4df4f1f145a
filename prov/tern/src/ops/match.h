/*
 * Tag matching: the oldest posted receive for a message, and the oldest message for a receive.
 *
 * Both queues are searched in order. Entries that a search skips are added to a hash index, so that
 * later searches need not walk them again. Traffic that matches in order is never hashed.
 *
 * A receive's shape is its ignore mask and whether it names a source. Among receives of one shape,
 * matching is a comparison of keys, which a hash table can do. MPI uses about five shapes; any
 * beyond the limits below are searched linearly.
 */
#pragma once
#include "util/hash.h"
#include "util/pool.h"

#define TERN_POSTED_SHAPES 16
#define TERN_ARRIVED_SHAPES 8 /* each can cost every waiting message an index entry */

struct tern_peer;

struct tern_shape {
	uint64_t ignore;
	bool directed;
};

struct tern_posted {
	struct tern_list in_order;
	struct tern_hash_node node; /* once indexed: in posted_table or on the overflow list */
	uint64_t tag, ignore;
	struct tern_peer *source; /* NULL: any */
	uint64_t number;
	uint8_t slot; /* its shape's slot, once indexed */
};

struct tern_arrived {
	struct tern_list in_order;
	struct tern_index_entry *entries; /* one for each index that has it */
	uint64_t tag;
	struct tern_peer *source;
};

/* A hash index of the unexpected messages, keyed for receives of one shape. */
struct tern_arrived_index {
	struct tern_shape shape;
	struct tern_list *last; /* the newest indexed message; the list's head if none */
	uint64_t used_at;
};

struct tern_matcher {
	struct tern_list posted, arrived;
	struct tern_list *last_indexed; /* the newest indexed receive; the list's head if none */
	uint64_t next_number, seed;
	uint64_t comparisons; /* made so far; tests check its growth */

	uint32_t slots_in_use; /* a bit for each */
	uint32_t slot_users[TERN_POSTED_SHAPES];
	struct tern_shape slots[TERN_POSTED_SHAPES];
	struct tern_list overflow; /* indexed receives whose shape found no free slot */
	struct tern_hash posted_table;

	struct tern_arrived_index indexes[TERN_ARRIVED_SHAPES];
	struct tern_pool entries;
	struct tern_hash arrived_table;
};

void tern_match_init(struct tern_matcher *matcher, uint64_t seed);

/* Frees the tables that have emptied. An empty matcher then owns no memory. */
void tern_match_trim(struct tern_matcher *matcher);

/*
 * The caller has set tag, ignore and source. Finding removes nothing. No call can fail: without
 * memory, searches only get slower.
 */
void tern_match_add_posted(struct tern_matcher *matcher, struct tern_posted *posted);
void tern_match_remove_posted(struct tern_matcher *matcher, struct tern_posted *posted);
struct tern_posted *tern_match_find_posted(struct tern_matcher *matcher,
					   const struct tern_peer *source, uint64_t tag);

void tern_match_add_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
void tern_match_remove_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
struct tern_arrived *tern_match_find_arrived(struct tern_matcher *matcher,
					     const struct tern_posted *wanted);
