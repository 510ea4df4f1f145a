#include "harness/traffic.h"

#include "harness/memory.h"
#include "harness/pattern.h"

/* Tags of the messages that tests do not name. */
#define PRIVATE_TAGS (UINT64_C(0x7e57) << 40)

static struct message *new_message(void *buf, size_t len, uint64_t tag)
{
	struct message *message = zeroed(sizeof(*message));

	message->buf = buf;
	message->len = len;
	message->tag = tag;
	return message;
}

struct message *post_send_to(struct node *node, fi_addr_t dest, size_t len, uint64_t tag)
{
	struct message *message = new_message(patterned(len, tag), len, tag);

	POST(fi_tsend(node->ep, message->buf, len, NULL, dest, tag, &message->op));
	return message;
}

struct message *post_send(struct node *node, size_t len, uint64_t tag)
{
	return post_send_to(node, node->peer, len, tag);
}

struct message *post_receive_from(struct node *node, fi_addr_t source, size_t len, uint64_t tag)
{
	struct message *message = new_message(zeroed(len), len, tag);

	POST(fi_trecv(node->ep, message->buf, len, NULL, source, tag, 0, &message->op));
	return message;
}

struct message *post_receive(struct node *node, size_t len, uint64_t tag)
{
	return post_receive_from(node, FI_ADDR_UNSPEC, len, tag);
}

void await_message(const char *where, struct message *message)
{
	const struct fi_cq_err_entry *entry = &message->op.entry;

	await_result(where, &message->op, 0);
	if (entry->len != message->len || entry->tag != message->tag)
		fail_at(where, "expected %zu bytes with tag %#llx, got %zu with %#llx",
			message->len, (unsigned long long)message->tag, entry->len,
			(unsigned long long)entry->tag);
	pattern_check(where, message->buf, message->len, message->tag);
}

void transfer(struct node *from, struct node *to, size_t len)
{
	struct message *receive = post_receive(to, len, PRIVATE_TAGS + len);

	AWAIT(&post_send(from, len, receive->tag)->op);
	AWAIT_MESSAGE(receive);
}

void exchange(struct node *a, struct node *b)
{
	FOR_EACH_KIND_OF_SIZE(size) {
		transfer(a, b, size);
		transfer(b, a, size);
	}
}

void exchange_with_peer(struct node *node, size_t len)
{
	transfer(node, node, len);
}

void await_unexpected(const struct node *node, uint64_t count)
{
	WAIT_UNTIL(node_stats(node).unexpected_msgs == count);
}

static uint64_t bytes_moved(const struct node *node)
{
	struct fi_tern_ep_stats stats = node_stats(node);

	return stats.tx_bytes + stats.rx_bytes;
}

void await_bulk(const struct node *node)
{
	uint64_t enough = bytes_moved(node) + MIB;

	WAIT_UNTIL(bytes_moved(node) > enough);
}
