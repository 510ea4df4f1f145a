/*
 * Tag matching: the oldest posted receive for a message, and the oldest message for a receive.
 *
 * Both queues are searched in order, and what a search passes over is hashed, so that the next
 * search need not look at it again. Traffic that matches in order is never hashed.
 *
 * A receive's shape is its ignored bits and whether it names a source. Within one shape, matching
 * is equality of a key. MPI uses about five shapes; more than fit here are searched in order.
 */
#pragma once
#include "util/hash.h"
#include "util/pool.h"

#define TERN_POSTED_SHAPES 16
#define TERN_ARRIVED_SHAPES 8 /* each can cost every waiting message an index entry */

struct tern_partner;

struct tern_shape {
	uint64_t ignore;
	bool directed;
};

struct tern_posted {
	struct tern_list in_order;
	struct tern_hash_node node; /* once passed over: in the table, or on the overflow list */
	uint64_t tag, ignore;
	struct tern_partner *source; /* NULL: any */
	uint64_t number;
	uint8_t slot; /* of its shape, once passed over */
};

struct tern_arrived {
	struct tern_list in_order;
	struct tern_index_entry *entries; /* one for each index that has it */
	uint64_t tag;
	struct tern_partner *source;
};

/* The waiting messages, as receives of one shape see them. */
struct tern_arrived_index {
	struct tern_shape shape;
	struct tern_list *last; /* it has the messages up to this one; the list's head if none */
	uint64_t used_at;
};

struct tern_matcher {
	struct tern_list posted, arrived;
	struct tern_list *last_indexed; /* among the receives; the list's head if none */
	uint64_t next_number, seed;
	uint64_t comparisons; /* of a receive with a message: the measure of work */

	uint32_t slots_in_use; /* a bit for each */
	uint32_t slot_users[TERN_POSTED_SHAPES];
	struct tern_shape slots[TERN_POSTED_SHAPES];
	struct tern_list overflow; /* passed receives whose shape found no slot */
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
					   const struct tern_partner *source, uint64_t tag);

void tern_match_add_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
void tern_match_remove_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
struct tern_arrived *tern_match_find_arrived(struct tern_matcher *matcher,
					     const struct tern_posted *wanted);
