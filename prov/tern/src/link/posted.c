#include "link/posted.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <sys/mman.h>

#include "link/ib_name.h"
#include "util/clock.h"

#define CACHE_LINE 64

/* A working device needs microseconds; a stuck one must not hold up a close. */
#define DRAIN_LIMIT_NS (200 * TERN_MS)

static size_t size_slots(struct tern_posted_slots *slots, uint32_t room, uint32_t max_bytes,
			 uint32_t max_count)
{
	slots->stride = (slots->prefix + room + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	slots->count = tern_min(slots->count, tern_min(max_bytes / slots->stride, max_count));
	return (size_t)slots->count * slots->stride;
}

int tern_posted_init(struct tern_posted *posted, const struct tern_port *port,
		     const struct tern_posted_ops *ops)
{
	size_t tx_bytes = size_slots(&posted->tx, port->max_datagram, TERN_POSTED_TX_BYTES,
				     TERN_POSTED_TX_SLOTS);
	/* The spare byte shows up an oversized datagram that the device cut short in silence. */
	size_t rx_bytes = size_slots(&posted->rx, port->max_datagram + 1, TERN_POSTED_RX_BYTES,
				     TERN_POSTED_RX_SLOTS);
	uint32_t lent = tern_min(TERN_POSTED_BATCH, posted->rx.count / 2);
	void *pool;

	posted->ops = ops;
	posted->port = port;
	posted->link.name_len = port->name_len;
	posted->link.max_datagram = port->max_datagram;
	posted->link.hides_waits = true;
	posted->link.rx_capacity_bytes = (posted->rx.count - lent) * port->max_datagram;
	tern_routes_init(&posted->routes, &ops->routes,
			 port->addr_format == FI_ADDR_IB_UD ? TERN_IB_GID_BYTES : TERN_ADDR_MAX);
	tern_posted_reclaim_receives(posted);

	pool = mmap(NULL, tx_bytes + rx_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
	if (pool == MAP_FAILED)
		return -FI_ENOMEM;
	posted->pool_bytes = tx_bytes + rx_bytes;
	posted->tx.base = pool;
	posted->rx.base = posted->tx.base + tx_bytes;
	return 0;
}

void tern_posted_drain(struct tern_posted *posted)
{
	uint64_t now_ns = tern_clock_ns(), deadline_ns = now_ns + DRAIN_LIMIT_NS;

	for (; posted->tx_finished != posted->tx_queued && now_ns < deadline_ns;
	     now_ns = tern_clock_ns()) {
		tern_posted_progress(posted, now_ns);
		sched_yield();
	}
}

void tern_posted_destroy(struct tern_posted *posted)
{
	tern_routes_clear(&posted->routes);
	if (posted->pool_bytes)
		munmap(posted->tx.base, posted->pool_bytes);
}

static uint32_t free_send_slots(const struct tern_posted *posted)
{
	return posted->tx.count - (posted->tx_queued - posted->tx_finished);
}

static void post_queued(struct tern_posted *posted)
{
	if (posted->tx_posted != posted->tx_queued)
		posted->ops->post(posted);
	posted->link.backlogged =
		posted->tx_posted != posted->tx_queued || !free_send_slots(posted);
}

static void move_sends(struct tern_posted *posted)
{
	if (posted->tx_finished != posted->tx_posted)
		posted->ops->reap(posted);
	post_queued(posted);
}

static void end_stall(struct tern_posted *posted)
{
	posted->link.stalled = false;
	posted->backlog_ns = 0;
}

void tern_posted_progress(struct tern_posted *posted, uint64_t now_ns)
{
	if (tern_unlikely(posted->link.backlogged)) {
		if (!posted->backlog_ns)
			posted->backlog_ns = now_ns;
		posted->link.stalled = now_ns >= posted->backlog_ns + TERN_POSTED_RECOVERY_NS;
	} else if (posted->tx_finished == posted->tx_queued) {
		end_stall(posted);
	}
	move_sends(posted);
}

void tern_posted_finish(struct tern_posted *posted, uint32_t slot, bool lost)
{
	tern_routes_release(&posted->routes, posted->sends[slot].route);
	posted->sends[slot].route = NULL;
	posted->link.send_errors += lost;
	end_stall(posted);
	while (posted->tx_finished != posted->tx_posted &&
	       !posted->sends[posted->tx_finished % posted->tx.count].route)
		posted->tx_finished++;
}

void tern_posted_reclaim_receives(struct tern_posted *posted)
{
	for (uint32_t slot = 0; slot < posted->rx.count; slot++)
		posted->rx_idle[slot] = slot;
	posted->rx_idle_count = posted->rx.count;
}

void tern_posted_deliver(struct tern_posted *posted, uint32_t slot, size_t len,
			 struct tern_rx_batch *batch)
{
	struct tern_rx *item = &posted->items[batch->count++];

	len = tern_excess(len, posted->rx.prefix);
	item->data = tern_posted_slot(&posted->rx, slot) + posted->rx.prefix;
	item->len = len > posted->link.max_datagram ? 0 : len;
	posted->rx_idle[posted->rx_idle_count++] = slot;
}

bool tern_posted_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	struct tern_posted *posted = tern_posted_of(link);
	uint32_t first;

	if (link->backlogged || free_send_slots(posted) < TERN_POSTED_BATCH) {
		move_sends(posted);
		if (link->backlogged)
			return false;
	}
	/* An empty ring starts over, in slots that are still in the cache. */
	if (posted->tx_finished == posted->tx_queued)
		posted->tx_finished = posted->tx_posted = posted->tx_queued = 0;

	first = posted->tx_queued % posted->tx.count;
	posted->reserved_size = size;
	batch->buf = tern_posted_slot(&posted->tx, first) + posted->tx.prefix;
	batch->stride = posted->tx.stride;
	batch->count = tern_min(tern_min(free_send_slots(posted), posted->tx.count - first),
				TERN_POSTED_BATCH);
	return true;
}

void tern_posted_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		      uint32_t last_size)
{
	struct tern_posted *posted = tern_posted_of(link);
	struct tern_posted_send *sends = &posted->sends[posted->tx_queued % posted->tx.count];
	struct tern_route *route = tern_routes_find(&posted->routes, dest);

	if (tern_unlikely(!route)) {
		link->send_errors += count;
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		sends[i].route = route;
		sends[i].len = i + 1 < count ? posted->reserved_size : last_size;
	}
	route->refs += count;
	posted->tx_queued += count;
	post_queued(posted);
}

bool tern_posted_import(struct tern_link *link, const void *name, size_t len,
			struct tern_addr *addr)
{
	return !tern_port_import(tern_posted_of(link)->port, name, len, addr);
}

void tern_posted_forget(struct tern_link *link, struct tern_dest *dest)
{
	tern_routes_forget(&tern_posted_of(link)->routes, dest);
}
