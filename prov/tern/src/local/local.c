/* The channel set. The channels are the transport's, so most calls are passed on to that. */
#include <stdlib.h>
#include <unistd.h>

#include "local/rounds.h"
#include "local/segment.h"
#include "local/setup.h"

static struct tern_local *local_of(const struct tern_channel_set *set)
{
	return tern_container_of(set, struct tern_local, set);
}

static struct tern_channel_set *network_of(const struct tern_channel_set *set)
{
	return local_of(set)->network;
}

static void attach(struct tern_channel_set *set, const struct tern_channel_upcalls *upcalls,
		   void *context)
{
	local_of(set)->upcalls = upcalls;
	network_of(set)->ops->attach(network_of(set), upcalls, context);
}

static void detach(struct tern_channel_set *set)
{
	network_of(set)->ops->detach(network_of(set));
	tern_setup_drop_idle(local_of(set));
}

static struct tern_channel *get(struct tern_channel_set *set, const struct tern_addr *addr)
{
	return network_of(set)->ops->get(network_of(set), addr);
}

static uint32_t slot_count(const struct tern_channel_set *set)
{
	return network_of(set)->ops->slot_count(network_of(set));
}

static struct tern_channel *at(const struct tern_channel_set *set, uint32_t slot)
{
	return network_of(set)->ops->at(network_of(set), slot);
}

static struct tern_active_channel *activate(struct tern_channel_set *set,
					    struct tern_channel *channel)
{
	return network_of(set)->ops->activate(network_of(set), channel);
}

static void unreferenced(struct tern_channel_set *set, struct tern_channel *channel)
{
	network_of(set)->ops->unreferenced(network_of(set), channel);
}

static bool reserve(struct tern_channel_set *set, uint32_t records)
{
	return network_of(set)->ops->reserve(network_of(set), records);
}

static uint64_t now_ns(const struct tern_channel_set *set)
{
	return tern_max(local_of(set)->now_ns, network_of(set)->ops->now_ns(network_of(set)));
}

static bool progress(struct tern_channel_set *set)
{
	return tern_rounds_progress(local_of(set));
}

static void flush(struct tern_channel_set *set)
{
	tern_rounds_flush(local_of(set));
}

/* Local acks are never delayed. */
static void send_acks(struct tern_channel_set *set)
{
	network_of(set)->ops->send_acks(network_of(set));
}

static bool arm(struct tern_channel_set *set)
{
	return tern_rounds_arm(local_of(set));
}

static uint64_t due_ns(const struct tern_channel_set *set)
{
	return tern_rounds_due_ns(local_of(set));
}

static void start_shutdown(struct tern_channel_set *set)
{
	local_of(set)->closing = true;
	network_of(set)->ops->shutdown(network_of(set));
}

static bool closed(const struct tern_channel_set *set)
{
	return network_of(set)->ops->closed(network_of(set));
}

static const struct tern_channel_set_ops set_ops = {
	.attach = attach,
	.detach = detach,
	.get = get,
	.slot_count = slot_count,
	.at = at,
	.address = tern_transport_address,
	.status = tern_transport_status,
	.activate = activate,
	.unreferenced = unreferenced,
	.reserve = reserve,
	.now_ns = now_ns,
	.progress = progress,
	.flush = flush,
	.send_acks = send_acks,
	.arm = arm,
	.due_ns = due_ns,
	.shutdown = start_shutdown,
	.closed = closed,
};

struct tern_local *tern_local_open(const struct tern_local_config *config,
				   struct tern_transport *transport)
{
	uint64_t place = tern_place();
	struct tern_local *local = place ? malloc(sizeof(*local)) : NULL;

	if (!local)
		return NULL;
	*local = (struct tern_local){
		.set.ops = &set_ops,
		.shortcut = { &tern_setup_shortcut_ops, (uint16_t)place },
		.config = *config,
		.transport = transport,
		.network = tern_transport_channels(transport),
		.place = place,
	};
	tern_list_init(&local->watched);
	tern_list_init(&local->pending);
	tern_list_init(&local->paused);
	tern_transport_set_shortcut(transport, &local->shortcut);
	return local;
}

void tern_local_close(struct tern_local *local)
{
	tern_setup_fini(local);
	free(local);
}

struct tern_channel_set *tern_local_channels(struct tern_local *local)
{
	return &local->set;
}

void tern_local_stats(const struct tern_local *local, struct tern_local_stats *stats)
{
	*stats = local->stats;
	stats->peers = local->open_count;
	stats->shared_bytes = local->ring_count * sizeof(struct tern_ring) +
			      (local->doorbell ? sysconf(_SC_PAGESIZE) : 0) +
			      (local->blocks.memory ? TERN_BLOCKS_BYTES : 0);
}
