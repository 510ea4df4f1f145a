/* Posting operations and collecting their completions. What runs for each message is inline. */
#pragma once
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "common/fabric.h"

/* The context and buffer of one operation at a time. */
struct slot {
	struct fi_context2 context; /* first, so that a completion's context is its slot */
	struct slot *next;
	struct slots *set;
	char *buffer;
	uint64_t number; /* the caller's */
	uint64_t tag;	 /* of the message received */
	size_t length;	 /* likewise */
};

enum slots_flags {
	SLOTS_COLLECT = 1 << 0,	    /* finished slots wait for slots_collect */
	SLOTS_OWN_BUFFERS = 1 << 1, /* otherwise all share one, and so stay in the cache */
};

struct slots {
	struct slot *idle, *finished;
	struct slot **landing; /* which of those two lists a completion joins */
	size_t in_flight;
	void *descriptor;
	struct fabric *fabric;
	struct fid_mr *mr;
	struct slot *all;
	char *memory;
};

void slots_open(struct slots *set, struct fabric *fabric, size_t count, size_t size,
		unsigned flags);

/* Waits for the operations in flight first. */
void slots_close(struct slots *set);

/* Reads one batch of completions, sleeping at most `sleep_ms` if the fabric sleeps at all. */
size_t transfer_poll(struct fabric *fabric, int sleep_ms);

/* One step of a wait for completions. Fails once the fabric's patience has run out. */
void transfer_wait(struct fabric *fabric);

/* Called with a post's error: makes room after -FI_EAGAIN, and fails on any other. */
void transfer_retry(struct fabric *fabric, ssize_t error, const char *what);

static inline void slot_push(struct slot **list, struct slot *slot)
{
	slot->next = *list;
	*list = slot;
}

static inline struct slot *slot_pop(struct fabric *fabric, struct slot **list)
{
	struct slot *slot;

	while (!*list)
		transfer_wait(fabric);
	slot = *list;
	*list = slot->next;
	return slot;
}

/* Waits for an idle slot. */
static inline struct slot *slots_take(struct slots *set)
{
	return slot_pop(set->fabric, &set->idle);
}

/* Waits for a finished slot. The caller posts it again, or releases it. */
static inline struct slot *slots_collect(struct slots *set)
{
	return slot_pop(set->fabric, &set->finished);
}

static inline void slot_release(struct slot *slot)
{
	slot_push(&slot->set->idle, slot);
}

/* Returns 0 or the provider's error. A message that can be injected finishes at once. */
static inline ssize_t slot_try_send(struct slot *slot, size_t size, fi_addr_t peer, uint64_t tag)
{
	struct slots *set = slot->set;
	ssize_t ret;

	if (size <= set->fabric->inject_size) {
		ret = fi_tinject(set->fabric->ep, slot->buffer, size, peer, tag);
		if (!ret)
			slot_push(set->landing, slot);
	} else {
		ret = fi_tsend(set->fabric->ep, slot->buffer, size, set->descriptor, peer, tag,
			       slot);
		set->in_flight += !ret;
	}
	return ret;
}

static inline void slot_send(struct slot *slot, size_t size, fi_addr_t peer, uint64_t tag)
{
	ssize_t ret;

	while ((ret = slot_try_send(slot, size, peer, tag)))
		transfer_retry(slot->set->fabric, ret, "sending");
}

static inline void slot_receive(struct slot *slot, size_t size, uint64_t tag, uint64_t ignore)
{
	struct slots *set = slot->set;
	ssize_t ret;

	while ((ret = fi_trecv(set->fabric->ep, slot->buffer, size, set->descriptor, FI_ADDR_UNSPEC,
			       tag, ignore, slot)))
		transfer_retry(set->fabric, ret, "posting a receive");
	set->in_flight++;
}
