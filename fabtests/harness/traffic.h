/* Everyday traffic between a node and its peer. The data of each message is its tag's pattern. */
#pragma once
#include "harness/op.h"

/* The three ways in which a message travels: copied, eager, and after a match. */
#define SMALL ((size_t)100)
#define MEDIUM ((size_t)10000)
#define LARGE ((size_t)300000)

#define FOR_EACH_KIND_OF_SIZE(size)                                                                \
	for (size_t(size) = SMALL; (size); (size) = next_kind_of_size(size))

#define AWAIT_MESSAGE(message) await_message(HERE, message)

struct message {
	struct op op;
	void *buf;
	size_t len;
	uint64_t tag;
};

static inline size_t next_kind_of_size(size_t size)
{
	return size == SMALL ? MEDIUM : size == MEDIUM ? LARGE : 0;
}

/* What these return lasts until the test ends. */
struct message *post_send_to(struct node *node, fi_addr_t dest, size_t len, uint64_t tag);
struct message *post_send(struct node *node, size_t len, uint64_t tag);
struct message *post_receive_from(struct node *node, fi_addr_t source, size_t len, uint64_t tag);
struct message *post_receive(struct node *node, size_t len, uint64_t tag);

/* Waits for a receive, and checks its length, tag and data. */
void await_message(const char *where, struct message *message);

/* One checked message. */
void transfer(struct node *from, struct node *to, size_t len);

/* A checked message of each kind of size, each way. */
void exchange(struct node *a, struct node *b);

/* One side of an exchange with another process, which makes the same call. */
void exchange_with_peer(struct node *node, size_t len);

/* Until this many messages lie unmatched at the node. */
void await_unexpected(const struct node *node, uint64_t count);

/* Until an ENDLESS transfer to or from the node is well under way. */
void await_bulk(const struct node *node);
