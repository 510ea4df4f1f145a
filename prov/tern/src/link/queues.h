/*
 * What the core and verbs links share. Both lend buffers of one registered pool to a device, and
 * get them back through completions. Datagrams are built straight into a ring of send slots.
 */
#pragma once
#include "link/device.h"
#include "link/routes.h"

/* The pool is pinned, and an idle endpoint is to stay under 1 MiB. */
#define TERN_QUEUES_TX_BYTES (256 * 1024)
#define TERN_QUEUES_RX_BYTES (640 * 1024)
#define TERN_QUEUES_TX_SLOTS 256
#define TERN_QUEUES_RX_SLOTS 640

/* The most datagrams in one reservation, one post, or one receive call. */
#define TERN_QUEUES_BATCH 32

/* Between attempts to revive a device, which fail for as long as it is gone. */
#define TERN_QUEUES_RECOVERY_NS (20 * TERN_MS)

struct tern_queues;

struct tern_queues_ops {
	struct tern_route_ops routes;

	/* Hands the sends from tx_posted on to the device, in order, until that is full. */
	void (*post)(struct tern_queues *queues);

	/* Calls tern_queues_finish for the sends that have completed. */
	void (*reap)(struct tern_queues *queues);
};

/* One direction's part of the pool. */
struct tern_queues_slots {
	uint8_t *base;
	uint32_t count, stride;
	uint32_t prefix; /* the device's own bytes, at the start of each slot */
};

struct tern_queues_send {
	struct tern_route *route; /* NULL once finished */
	uint32_t len;
};

struct tern_queues {
	struct tern_link link;
	const struct tern_queues_ops *ops;
	const struct tern_device *device;
	struct tern_routes routes;
	size_t pool_bytes; /* from tx.base on */
	struct tern_queues_slots tx, rx;

	/* Send n uses slot n % tx.count. tx_finished <= tx_posted <= tx_queued. */
	uint64_t tx_finished, tx_posted, tx_queued;
	uint64_t backlog_ns; /* when a backlog was first seen since a send last finished, or 0 */
	uint32_t reserved_size;
	struct tern_queues_send sends[TERN_QUEUES_TX_SLOTS];

	/* The receive slots that the device does not have. */
	uint32_t rx_idle_count;
	uint16_t rx_idle[TERN_QUEUES_RX_SLOTS];
	struct tern_rx items[TERN_QUEUES_BATCH];
};

static inline struct tern_queues *tern_queues_of(struct tern_link *link)
{
	return tern_container_of(link, struct tern_queues, link);
}

static inline uint8_t *tern_queues_slot(const struct tern_queues_slots *slots, uint32_t index)
{
	return slots->base + (size_t)index * slots->stride;
}

/*
 * Sets up a zeroed link and maps its pool. The caller has set each direction's prefix, and its
 * count to the most that the device takes. Call tern_queues_destroy even after -FI_ENOMEM.
 */
int tern_queues_init(struct tern_queues *queues, const struct tern_device *device,
		     const struct tern_queues_ops *ops);

/* Gives the queued sends a moment to leave, before the device's queue is closed. */
void tern_queues_drain(struct tern_queues *queues);

/* The device no longer uses the pool, but can still destroy routes. */
void tern_queues_destroy(struct tern_queues *queues);

/* Moves the sends along, and brings link.backlogged and link.stalled up to date. */
void tern_queues_progress(struct tern_queues *queues, uint64_t now_ns);

/* The device is done with a send slot. Slots may finish in any order. */
void tern_queues_finish(struct tern_queues *queues, uint32_t slot, bool lost);

/* Counts every receive slot as idle. */
void tern_queues_reclaim_receives(struct tern_queues *queues);

/* Adds a receive slot that holds len bytes, prefix included, to a batch, and counts it as idle. */
void tern_queues_deliver(struct tern_queues *queues, uint32_t slot, size_t len,
			 struct tern_rx_batch *batch);

/* For tern_link_ops. */
bool tern_queues_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch);
void tern_queues_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		      uint32_t last_size);
bool tern_queues_import(struct tern_link *link, const void *name, size_t len,
			struct tern_addr *addr);
void tern_queues_forget(struct tern_link *link, struct tern_dest *dest);
