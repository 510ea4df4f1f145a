/*
 * Tag matching: the oldest posted receive for a message, and the oldest message for a receive.
 *
 * Tags are hashed without their loose bits. MPI ignores a protocol bit or two in every receive, so
 * such bits become loose, and only real wildcards are searched for in order.
 */
#pragma once
#include "util/hash.h"

struct tern_partner;

struct tern_posted {
	struct tern_list in_order;
	struct tern_hash_node node; /* in the table, or on the list of wildcards */
	uint64_t tag, ignore;
	struct tern_partner *source; /* NULL: any */
	uint64_t number;
};

struct tern_arrived {
	struct tern_list in_order;
	struct tern_hash_node by_tag, by_source;
	uint64_t tag;
	struct tern_partner *source;
};

struct tern_matcher {
	struct tern_list posted, wildcards, arrived;
	uint64_t loose_bits, next_number, seed;
	uint32_t directed_count; /* of the hashed receives */
	struct tern_hash posted_table, by_tag, by_source;
};

void tern_match_init(struct tern_matcher *matcher, uint64_t seed);

/* Frees the tables that have emptied. An empty matcher then owns no memory. */
void tern_match_trim(struct tern_matcher *matcher);

/* The caller has set tag, ignore and source. Adding cannot fail, and finding removes nothing. */
void tern_match_add_posted(struct tern_matcher *matcher, struct tern_posted *posted);
void tern_match_remove_posted(struct tern_matcher *matcher, struct tern_posted *posted);
struct tern_posted *tern_match_find_posted(struct tern_matcher *matcher,
					   const struct tern_partner *source, uint64_t tag);

void tern_match_add_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
void tern_match_remove_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived);
struct tern_arrived *tern_match_find_arrived(struct tern_matcher *matcher,
					     const struct tern_posted *wanted);
