#include "link/bundle.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "link/inet.h"
#include "util/log.h"

/* No link's receive call gives more. */
#define MEMBER_BATCH_MAX 32

struct bundle {
	struct tern_link link;
	struct tern_link *members[TERN_RAILS_MAX];
	struct tern_rail rails[TERN_RAILS_MAX];
	struct tern_rx items[TERN_RAILS_MAX * MEMBER_BATCH_MAX];
};

static struct bundle *bundle_of(struct tern_link *link)
{
	return tern_container_of(link, struct bundle, link);
}

static bool same_interface(const struct tern_device *a, const struct tern_device *b)
{
	return !strcmp(a->domain_name, b->domain_name);
}

/* A link-local address means nothing without its zone, which a name on the wire does not have. */
static bool can_be_rail(const struct tern_device *first, const struct tern_device *device)
{
	struct in6_addr host = tern_inet_host(&device->addr);

	return device->class == first->class && device->addr_format == first->addr_format &&
	       !device->loopback && !same_interface(device, first) &&
	       (device->class->names != &tern_inet_names || !tern_inet_is_link_local(&host));
}

size_t tern_bundle_choose(const struct tern_device *first, struct tern_device *devices,
			  size_t count, bool fastest_first)
{
	size_t chosen = 0;

	for (size_t i = 0; i < count; i++) {
		struct tern_device device = devices[i];
		bool fits = can_be_rail(first, &device);
		size_t place = chosen;

		for (size_t j = 0; j < chosen; j++)
			fits &= !same_interface(&device, &devices[j]);
		if (!fits)
			continue;
		for (; fastest_first && place &&
		       devices[place - 1].nic.speed_bps < device.nic.speed_bps;
		     place--)
			devices[place] = devices[place - 1];
		devices[place] = device;
		chosen++;
	}
	return tern_min(chosen, TERN_RAILS_MAX - 1);
}

static struct tern_link *member(struct tern_link *link, size_t rail)
{
	struct tern_link *found = bundle_of(link)->members[rail];

	found->unwatched = link->unwatched;
	return found;
}

static void sum_up(struct tern_link *link)
{
	uint64_t recovery_ns = TERN_NEVER;

	link->backlogged = false;
	link->stalled = link->fd_always_armed = link->gso = true;
	link->send_errors = 0;
	for (size_t i = 0; i < link->rail_count; i++) {
		const struct tern_link *each = bundle_of(link)->members[i];

		link->backlogged |= each->backlogged;
		link->stalled &= each->stalled || !each->backlogged;
		link->fd_always_armed &= each->fd_always_armed;
		link->gso &= each->gso;
		link->send_errors += each->send_errors;
		if (each->recovery_ns)
			recovery_ns = tern_min(recovery_ns, each->recovery_ns);
	}
	link->stalled &= link->backlogged;
	link->recovery_ns = recovery_ns == TERN_NEVER ? 0 : recovery_ns;
}

static bool bundle_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	struct tern_link *rail = member(link, link->tx_local);

	return rail->ops->reserve(rail, size, batch);
}

static void bundle_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
			uint32_t last_size)
{
	struct tern_link *rail = member(link, dest->local);

	rail->ops->send(rail, dest, count, last_size);
	sum_up(link);
}

static void take(struct bundle *bundle, size_t rail, const struct tern_rx_batch *from,
		 struct tern_rx_batch *batch)
{
	for (uint32_t i = 0; i < tern_min(from->count, MEMBER_BATCH_MAX); i++) {
		bundle->items[batch->count] = from->items[i];
		bundle->items[batch->count++].local = rail;
	}
}

/* The last item tells how far behind the reader is, so rails that have more to read come last. */
static void bundle_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct bundle *bundle = bundle_of(link);
	struct tern_rx_batch batches[TERN_RAILS_MAX];
	size_t count = link->rail_count;

	*batch = (struct tern_rx_batch){ .items = bundle->items, .drained = true };
	for (size_t i = 0; i < count; i++) {
		struct tern_link *rail = member(link, i);

		rail->ops->receive(rail, now_ns, &batches[i]);
		batch->drained &= batches[i].drained || !batches[i].count;
		if (batches[i].drained)
			take(bundle, i, &batches[i], batch);
	}
	for (size_t i = 0; i < count; i++)
		if (!batches[i].drained)
			take(bundle, i, &batches[i], batch);
	sum_up(link);
}

static bool bundle_import(struct tern_link *link, const void *name, size_t len,
			  struct tern_addr *addr)
{
	struct tern_link *first = member(link, 0);

	return first->ops->import(first, name, len, addr);
}

static void bundle_forget(struct tern_link *link, struct tern_dest *dest)
{
	struct tern_link *rail = member(link, dest->local);

	rail->ops->forget(rail, dest);
}

static bool bundle_arm(struct tern_link *link)
{
	bool armed = true;

	for (size_t i = 0; i < link->rail_count; i++) {
		struct tern_link *rail = member(link, i);

		armed &= rail->ops->arm(rail);
	}
	sum_up(link);
	return armed;
}

static void bundle_close(struct tern_link *link)
{
	for (size_t i = 0; i < link->rail_count; i++)
		member(link, i)->ops->close(member(link, i));
	if (link->fd >= 0)
		close(link->fd);
	free(bundle_of(link));
}

static void bundle_abandon(struct tern_link *link)
{
	for (size_t i = 0; i < link->rail_count; i++)
		if (member(link, i)->ops->abandon)
			member(link, i)->ops->abandon(member(link, i));
}

static const struct tern_link_ops bundle_ops = {
	.reserve = bundle_reserve,
	.send = bundle_send,
	.receive = bundle_receive,
	.import = bundle_import,
	.forget = bundle_forget,
	.arm = bundle_arm,
	.close = bundle_close,
	.abandon = bundle_abandon,
};

static bool add_member(struct bundle *bundle, const struct tern_bundle_member *added)
{
	struct tern_link *link = &bundle->link, *rail = added->link;
	struct epoll_event event = { .events = EPOLLIN };

	bundle->members[link->rail_count] = rail;
	bundle->rails[link->rail_count++] = (struct tern_rail){
		.name = rail->name,
		.network_mask = added->device->network_mask,
		.speed_mbps = tern_min(added->device->nic.speed_bps / 1000000, UINT32_MAX),
		.max_datagram = rail->max_datagram,
	};
	link->rx_capacity_bytes = tern_min(link->rx_capacity_bytes, rail->rx_capacity_bytes);
	link->rx_slots = tern_min(link->rx_slots, rail->rx_slots);
	return link->fd >= 0 && !epoll_ctl(link->fd, EPOLL_CTL_ADD, rail->fd, &event);
}

int tern_bundle_open(const struct tern_bundle_member *members, size_t count, bool spare_slow_rails,
		     struct tern_link **link)
{
	struct bundle *bundle = malloc(sizeof(*bundle));
	int error = 0;

	if (!bundle) {
		for (size_t i = 0; i < count; i++)
			members[i].link->ops->close(members[i].link);
		return -FI_ENOMEM;
	}
	bundle->link = *members[0].link;
	bundle->link.ops = &bundle_ops;
	bundle->link.rails = bundle->rails;
	bundle->link.spare_slow_rails = spare_slow_rails;
	bundle->link.fd = epoll_create1(EPOLL_CLOEXEC);
	for (size_t i = 0; i < count; i++)
		if (!add_member(bundle, &members[i]))
			error = errno;
	if (error) {
		TERN_WARN(FI_LOG_EP_CTRL, "cannot watch the rails: %s\n", strerror(error));
		bundle_close(&bundle->link);
		return -error;
	}
	*link = &bundle->link;
	return 0;
}
