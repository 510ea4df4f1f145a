/*
 * The send and receive queues of the core and verbs links. Both post buffers (slots) of one
 * registered pool to a device, and get them back through completions. The transport builds its
 * datagrams directly in the ring of send slots.
 */
#pragma once
#include "link/device.h"
#include "link/routes.h"

/* The pool is pinned memory, so these keep an idle endpoint under 1 MiB. */
#define TERN_QUEUES_TX_BYTES (256 * 1024)
#define TERN_QUEUES_RX_BYTES (640 * 1024)
#define TERN_QUEUES_TX_SLOTS 256
#define TERN_QUEUES_RX_SLOTS 640

/* The most datagrams in one reservation, one post, or one receive call. */
#define TERN_QUEUES_BATCH 32

/* The time between attempts to recover a failed device. */
#define TERN_QUEUES_RECOVERY_NS (20 * TERN_MS)

struct tern_queues;

struct tern_queues_ops {
	struct tern_route_ops routes;

	/* Posts the sends from tx_posted on, in order, until the device is full. */
	void (*post)(struct tern_queues *queues);

	/* Calls tern_queues_complete for each send that has completed. */
	void (*poll_sends)(struct tern_queues *queues);
};

/* One direction's part of the pool. */
struct tern_queues_slots {
	uint8_t *base;
	uint32_t count, stride;
	uint32_t prefix; /* bytes at the start of each slot that belong to the device */
};

struct tern_queues_send {
	struct tern_route *route; /* NULL once the send has completed */
	uint32_t len;
};

struct tern_queues {
	struct tern_link link;
	const struct tern_queues_ops *ops;
	const struct tern_device *device;
	struct tern_routes routes;
	size_t pool_bytes; /* from tx.base on */
	struct tern_queues_slots tx, rx;

	/* Send n uses slot n % tx.count. tx_completed <= tx_posted <= tx_queued. */
	uint64_t tx_completed, tx_posted, tx_queued;
	uint64_t backlog_ns; /* since when a backlog has had no completion, or 0 */
	uint32_t reserved_size;
	struct tern_queues_send sends[TERN_QUEUES_TX_SLOTS];

	/* The receive slots that are not posted. */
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
 * Sets up a zeroed struct and maps its pool. The caller has set each direction's prefix, and its
 * count to the device's limit. Call tern_queues_destroy even after -FI_ENOMEM.
 */
int tern_queues_init(struct tern_queues *queues, const struct tern_device *device,
		     const struct tern_queues_ops *ops);

/* Waits up to 200 ms for the queued sends to complete. Call before closing the device. */
void tern_queues_drain(struct tern_queues *queues);

/* Call once the device has stopped using the pool, but while it can still destroy routes. */
void tern_queues_destroy(struct tern_queues *queues);

/* Polls and posts sends, and updates link.backlogged and link.stalled. */
void tern_queues_progress(struct tern_queues *queues, uint64_t now_ns);

/* Frees the slot of a send that has completed. Sends may complete in any order. */
void tern_queues_complete(struct tern_queues *queues, uint32_t slot, bool lost);

/* Marks every receive slot as not posted. */
void tern_queues_reclaim_receives(struct tern_queues *queues);

/*
 * Adds a completed receive to a batch, and marks its slot for reposting. len includes the prefix.
 * An oversized datagram is delivered as an empty one.
 */
void tern_queues_deliver(struct tern_queues *queues, uint32_t slot, size_t len,
			 struct tern_rx_batch *batch);

/* For tern_link_ops. */
bool tern_queues_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch);
void tern_queues_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		      uint32_t last_size);
bool tern_queues_import(struct tern_link *link, const void *name, size_t len,
			struct tern_addr *addr);
void tern_queues_forget(struct tern_link *link, struct tern_dest *dest);
