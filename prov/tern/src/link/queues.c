#include "link/queues.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <sys/mman.h>

#include "link/ib_name.h"
#include "util/clock.h"

#define CACHE_LINE 64

/* A working device needs microseconds; a stuck one must not hold up a close. */
#define DRAIN_LIMIT_NS (200 * TERN_MS)

static size_t size_slots(struct tern_queues_slots *slots, uint32_t room, uint32_t max_bytes,
			 uint32_t max_count)
{
	slots->stride = (slots->prefix + room + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	slots->count = tern_min(slots->count, tern_min(max_bytes / slots->stride, max_count));
	return (size_t)slots->count * slots->stride;
}

int tern_queues_init(struct tern_queues *queues, const struct tern_device *device,
		     const struct tern_queues_ops *ops)
{
	size_t tx_bytes = size_slots(&queues->tx, device->max_datagram, TERN_QUEUES_TX_BYTES,
				     TERN_QUEUES_TX_SLOTS);
	/* One spare byte reveals an oversized datagram that the device has silently truncated. */
	size_t rx_bytes = size_slots(&queues->rx, device->max_datagram + 1, TERN_QUEUES_RX_BYTES,
				     TERN_QUEUES_RX_SLOTS);
	uint32_t held_by_caller = tern_min(TERN_QUEUES_BATCH, queues->rx.count / 2);
	void *pool;

	queues->ops = ops;
	queues->device = device;
	queues->link.name_len = device->name_len;
	queues->link.max_datagram = device->max_datagram;
	queues->link.hides_waits = true;
	queues->link.rx_slots = queues->rx.count - held_by_caller;
	queues->link.rx_capacity_bytes = queues->link.rx_slots * device->max_datagram;
	tern_routes_init(&queues->routes, &ops->routes,
			 device->addr_format == FI_ADDR_IB_UD ? TERN_IB_GID_BYTES : TERN_ADDR_MAX);
	tern_queues_reclaim_receives(queues);

	pool = mmap(NULL, tx_bytes + rx_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
	if (pool == MAP_FAILED)
		return -FI_ENOMEM;
	queues->pool_bytes = tx_bytes + rx_bytes;
	queues->tx.base = pool;
	queues->rx.base = queues->tx.base + tx_bytes;
	return 0;
}

void tern_queues_drain(struct tern_queues *queues)
{
	uint64_t now_ns = tern_clock_ns(), deadline_ns = now_ns + DRAIN_LIMIT_NS;

	for (; queues->tx_completed != queues->tx_queued && now_ns < deadline_ns;
	     now_ns = tern_clock_ns()) {
		tern_queues_progress(queues, now_ns);
		sched_yield();
	}
}

void tern_queues_destroy(struct tern_queues *queues)
{
	tern_routes_clear(&queues->routes);
	if (queues->pool_bytes)
		munmap(queues->tx.base, queues->pool_bytes);
}

static uint32_t free_send_slots(const struct tern_queues *queues)
{
	return queues->tx.count - (queues->tx_queued - queues->tx_completed);
}

static void post_queued(struct tern_queues *queues)
{
	if (queues->tx_posted != queues->tx_queued)
		queues->ops->post(queues);
	queues->link.backlogged =
		queues->tx_posted != queues->tx_queued || !free_send_slots(queues);
}

static void progress_sends(struct tern_queues *queues)
{
	if (queues->tx_completed != queues->tx_posted)
		queues->ops->poll_sends(queues);
	post_queued(queues);
}

static void clear_stall(struct tern_queues *queues)
{
	queues->link.stalled = false;
	queues->backlog_ns = 0;
}

void tern_queues_progress(struct tern_queues *queues, uint64_t now_ns)
{
	if (tern_unlikely(queues->link.backlogged)) {
		if (!queues->backlog_ns)
			queues->backlog_ns = now_ns;
		queues->link.stalled = now_ns >= queues->backlog_ns + TERN_QUEUES_RECOVERY_NS;
	} else if (queues->tx_completed == queues->tx_queued) {
		clear_stall(queues);
	}
	progress_sends(queues);
}

void tern_queues_complete(struct tern_queues *queues, uint32_t slot, bool lost)
{
	tern_routes_release(&queues->routes, queues->sends[slot].route);
	queues->sends[slot].route = NULL;
	queues->link.send_errors += lost;
	clear_stall(queues);
	while (queues->tx_completed != queues->tx_posted &&
	       !queues->sends[queues->tx_completed % queues->tx.count].route)
		queues->tx_completed++;
}

void tern_queues_reclaim_receives(struct tern_queues *queues)
{
	for (uint32_t slot = 0; slot < queues->rx.count; slot++)
		queues->rx_idle[slot] = slot;
	queues->rx_idle_count = queues->rx.count;
}

void tern_queues_deliver(struct tern_queues *queues, uint32_t slot, size_t len,
			 struct tern_rx_batch *batch)
{
	struct tern_rx *item = &queues->items[batch->count++];

	len = tern_excess(len, queues->rx.prefix);
	item->data = tern_queues_slot(&queues->rx, slot) + queues->rx.prefix;
	item->len = len > queues->link.max_datagram ? 0 : len;
	queues->rx_idle[queues->rx_idle_count++] = slot;
}

bool tern_queues_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	struct tern_queues *queues = tern_queues_of(link);
	uint32_t first;

	if (link->backlogged || free_send_slots(queues) < TERN_QUEUES_BATCH) {
		progress_sends(queues);
		if (link->backlogged)
			return false;
	}
	/* Restart an empty ring at slot 0, which is likely to be in the cache. */
	if (queues->tx_completed == queues->tx_queued)
		queues->tx_completed = queues->tx_posted = queues->tx_queued = 0;

	first = queues->tx_queued % queues->tx.count;
	queues->reserved_size = size;
	batch->buf = tern_queues_slot(&queues->tx, first) + queues->tx.prefix;
	batch->stride = queues->tx.stride;
	batch->count = tern_min(tern_min(free_send_slots(queues), queues->tx.count - first),
				TERN_QUEUES_BATCH);
	return true;
}

void tern_queues_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		      uint32_t last_size)
{
	struct tern_queues *queues = tern_queues_of(link);
	struct tern_queues_send *sends = &queues->sends[queues->tx_queued % queues->tx.count];
	struct tern_route *route = tern_routes_find(&queues->routes, dest);

	if (tern_unlikely(!route)) {
		link->send_errors += count;
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		sends[i].route = route;
		sends[i].len = i + 1 < count ? queues->reserved_size : last_size;
	}
	route->refs += count;
	queues->tx_queued += count;
	post_queued(queues);
}

bool tern_queues_import(struct tern_link *link, const void *name, size_t len,
			struct tern_addr *addr)
{
	return !tern_device_import(tern_queues_of(link)->device, name, len, addr);
}

void tern_queues_forget(struct tern_link *link, struct tern_dest *dest)
{
	tern_routes_forget(&tern_queues_of(link)->routes, dest);
}
