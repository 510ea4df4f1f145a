/*
 * Datagrams are built in the wrapper's own buffer and copied to the inner link, since a held one
 * may have to leave while the caller has a reservation open.
 */
#include "link/faults.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

/* As much as the udp link takes at once, so that wrapping it does not change the batches. */
#define BATCH_DATAGRAMS 64
#define BATCH_BYTES 65507

/* While this many are held back, no further datagram is reordered. */
#define HELD_MAX 8

struct held {
	struct tern_dest to; /* without a route */
	uint32_t len;	     /* 0: the slot is free */
	bool overtaken;	     /* a later datagram has been queued */
	uint64_t due_ns;     /* 0 until the next receive call supplies the time */
};

struct faulty_link {
	struct tern_link link;
	struct tern_link *inner;
	struct tern_faults faults; /* seed is the generator's state */
	uint32_t reserved_size;

	/* What is left of the last batch after drops. Entries from next on are still unsent. */
	struct tern_dest to;
	struct {
		uint32_t offset, len;
	} queue[2 * BATCH_DATAGRAMS];
	uint32_t next, queued;

	uint32_t held_count;
	struct held held[HELD_MAX];

	uint8_t batch[BATCH_BYTES];
	uint8_t held_data[HELD_MAX][TERN_DATAGRAM_MAX];
};

static struct faulty_link *faulty_of(struct tern_link *link)
{
	return tern_container_of(link, struct faulty_link, link);
}

/* True with this probability. The generator is SplitMix64. */
static bool draw(struct faulty_link *faulty, double probability)
{
	uint64_t bits = faulty->faults.seed += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53 < probability;
}

static void copy_inner_state(struct faulty_link *faulty)
{
	const struct tern_link *inner = faulty->inner;

	faulty->link.backlogged =
		inner->backlogged || faulty->next < faulty->queued || faulty->held_count;
	faulty->link.stalled = inner->stalled;
	faulty->link.fd_always_armed = inner->fd_always_armed;
	faulty->link.gso = inner->gso;
	faulty->link.recovery_ns = inner->recovery_ns;
	faulty->link.send_errors = inner->send_errors;
}

static void send_queue(struct faulty_link *faulty, struct tern_dest *dest)
{
	struct tern_link *inner = faulty->inner;
	struct tern_tx_batch room;

	while (faulty->next < faulty->queued &&
	       inner->ops->reserve(inner, faulty->reserved_size, &room)) {
		uint32_t count = 0, len;

		/* A short datagram ends a batch. */
		do {
			len = faulty->queue[faulty->next].len;
			memcpy(room.buf + count++ * room.stride,
			       faulty->batch + faulty->queue[faulty->next++].offset, len);
		} while (len == faulty->reserved_size && count < room.count &&
			 faulty->next < faulty->queued);
		inner->ops->send(inner, dest, count, len);
	}
}

static void send_held(struct faulty_link *faulty, uint64_t now_ns)
{
	struct tern_link *inner = faulty->inner;
	struct tern_tx_batch room;

	for (size_t i = 0; i < HELD_MAX && faulty->held_count; i++) {
		struct held *held = &faulty->held[i];
		struct tern_dest dest = held->to;

		if (!held->len)
			continue;
		if (now_ns && !held->due_ns)
			held->due_ns = now_ns + TERN_FAULTS_HOLD_NS;
		if (!held->overtaken && now_ns != TERN_NEVER && (!now_ns || now_ns < held->due_ns))
			continue;
		if (!inner->ops->reserve(inner, held->len, &room))
			return;
		memcpy(room.buf, faulty->held_data[i], held->len);
		inner->ops->send(inner, &dest, 1, held->len);
		inner->ops->forget(inner, &dest);
		held->len = 0;
		faulty->held_count--;
	}
}

/*
 * Sends the rest of the last batch, and the held datagrams that are due. now_ns is 0 if the time is
 * unknown, and TERN_NEVER to send them all. The caller may have freed its tern_dest by now, so
 * temporary ones are used. True if the batch buffer is free again.
 */
static bool send_pending(struct faulty_link *faulty, uint64_t now_ns)
{
	faulty->inner->unwatched = faulty->link.unwatched;
	if (faulty->next < faulty->queued) {
		struct tern_dest dest = faulty->to;

		send_queue(faulty, &dest);
		faulty->inner->ops->forget(faulty->inner, &dest);
	}
	if (faulty->next == faulty->queued)
		send_held(faulty, now_ns);
	copy_inner_state(faulty);
	return faulty->next == faulty->queued;
}

static void hold(struct faulty_link *faulty, uint32_t offset, uint32_t len)
{
	size_t slot = 0;

	while (faulty->held[slot].len)
		slot++;
	faulty->held[slot] = (struct held){ .to = faulty->to, .len = len };
	memcpy(faulty->held_data[slot], faulty->batch + offset, len);
	faulty->held_count++;
}

static void enqueue(struct faulty_link *faulty, uint32_t offset, uint32_t len)
{
	faulty->queue[faulty->queued].offset = offset;
	faulty->queue[faulty->queued++].len = len;
	for (size_t i = 0; i < HELD_MAX && faulty->held_count; i++)
		faulty->held[i].overtaken = true;
}

static bool faulty_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	struct faulty_link *faulty = faulty_of(link);

	if (!send_pending(faulty, 0))
		return false;
	faulty->reserved_size = size;
	*batch = (struct tern_tx_batch){
		.buf = faulty->batch,
		.stride = size,
		.count = tern_min(BATCH_DATAGRAMS, BATCH_BYTES / size),
	};
	return true;
}

static void faulty_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
			uint32_t last_size)
{
	struct faulty_link *faulty = faulty_of(link);

	faulty->to = *dest;
	faulty->to.route = 0;
	faulty->next = faulty->queued = 0;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t offset = i * faulty->reserved_size;
		uint32_t len = i + 1 < count ? faulty->reserved_size : last_size;
		/* Always draw three times, so that a datagram's fate depends only on its number. */
		bool drop = draw(faulty, faulty->faults.drop);
		bool dup = draw(faulty, faulty->faults.dup);
		bool reorder = draw(faulty, faulty->faults.reorder);

		if (drop)
			continue;
		if (dup)
			enqueue(faulty, offset, len);
		if (reorder && len && faulty->held_count < HELD_MAX)
			hold(faulty, offset, len);
		else
			enqueue(faulty, offset, len);
	}
	send_queue(faulty, dest);
	send_pending(faulty, 0);
}

static void faulty_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct faulty_link *faulty = faulty_of(link);

	send_pending(faulty, now_ns);
	faulty->inner->ops->receive(faulty->inner, now_ns, batch);
	copy_inner_state(faulty);
}

static bool faulty_import(struct tern_link *link, const void *name, size_t len,
			  struct tern_addr *addr)
{
	struct tern_link *inner = faulty_of(link)->inner;

	return inner->ops->import(inner, name, len, addr);
}

static void faulty_forget(struct tern_link *link, struct tern_dest *dest)
{
	struct tern_link *inner = faulty_of(link)->inner;

	inner->ops->forget(inner, dest);
}

static bool faulty_arm(struct tern_link *link)
{
	struct faulty_link *faulty = faulty_of(link);
	bool armed = faulty->inner->ops->arm(faulty->inner);

	copy_inner_state(faulty);
	return armed;
}

static void faulty_close(struct tern_link *link)
{
	struct faulty_link *faulty = faulty_of(link);

	send_pending(faulty, TERN_NEVER);
	faulty->inner->ops->close(faulty->inner);
	free(faulty);
}

static void faulty_abandon(struct tern_link *link)
{
	struct tern_link *inner = faulty_of(link)->inner;

	if (inner->ops->abandon)
		inner->ops->abandon(inner);
}

static const struct tern_link_ops faulty_ops = {
	.reserve = faulty_reserve,
	.send = faulty_send,
	.receive = faulty_receive,
	.import = faulty_import,
	.forget = faulty_forget,
	.arm = faulty_arm,
	.close = faulty_close,
	.abandon = faulty_abandon,
};

int tern_faults_wrap(struct tern_link *inner, const struct tern_faults *faults,
		     struct tern_link **link)
{
	struct faulty_link *faulty = calloc(1, sizeof(*faulty));

	if (!faulty)
		return -FI_ENOMEM;
	faulty->link = *inner;
	faulty->link.ops = &faulty_ops;
	faulty->inner = inner;
	faulty->faults = *faults;
	*link = &faulty->link;
	return 0;
}
