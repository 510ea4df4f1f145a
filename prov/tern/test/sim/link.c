#include "sim/link.h"

#include <stdio.h>
#include <string.h>

#include "sim/memory.h"

#define OFFLOAD_BYTES 65507 /* the most that one GSO or GRO buffer holds */

/* The kernel's bookkeeping makes a small datagram cost a socket buffer this much. */
#define LEAST_CHARGE_BYTES 400

/* How long Linux tries to resolve a neighbour. */
#define RESOLUTION_NS (3 * TERN_SECOND)

static struct sim_link *link_of(struct tern_link *base)
{
	return tern_container_of(base, struct sim_link, base);
}

static struct sim_datagram *shift(struct tern_list *list)
{
	return tern_container_of(tern_list_shift(list), struct sim_datagram, link);
}

static void free_all(struct tern_list *list)
{
	while (!tern_list_empty(list))
		sim_free(shift(list));
}

static void trace(const char *verb, const struct sim_datagram *datagram)
{
	char text[3 * 64 + 1] = "";

	if (!sim_tracing)
		return;
	for (size_t i = 0; i < tern_min(datagram->len, sizeof(text) / 3); i++)
		snprintf(&text[3 * i], 4, " %02x", datagram->data[i]);
	sim_print("  %u>%u %s %u%s:%s", datagram->from->index, datagram->to->index, verb,
		  datagram->len, datagram->flags & TERN_RX_PORT_CLOSED ? " (port closed)" : "",
		  text);
}

static uint32_t charge(const struct sim_datagram *datagram)
{
	if (datagram->to->rx_has_slots)
		return datagram->to->max_datagram;
	return tern_max(datagram->len, LEAST_CHARGE_BYTES);
}

static bool send_buffer_has_room(struct sim_link *link)
{
	while (!tern_list_empty(&link->unresolved)) {
		struct sim_datagram *oldest =
			tern_list_first(&link->unresolved, struct sim_datagram, link);

		if (sim_now_ns < oldest->arrival.node.due_ns)
			return link->unresolved_bytes < link->traits.send_buffer_bytes;
		link->unresolved_bytes -= charge(oldest);
		sim_free(shift(&link->unresolved));
	}
	return true;
}

static void await_neighbour(struct sim_link *link, const struct sim_datagram *datagram)
{
	struct sim_datagram *waiting = sim_datagram_copy(datagram);

	waiting->arrival.node.due_ns = sim_now_ns + RESOLUTION_NS;
	link->unresolved_bytes += charge(waiting);
	tern_list_append(&link->unresolved, &waiting->link);
}

static void drain_backlog(struct sim_link *link)
{
	while (sim_now_ns >= link->full_until_ns && !tern_list_empty(&link->backlog) &&
	       send_buffer_has_room(link)) {
		struct sim_datagram *datagram = shift(&link->backlog);

		trace("sends", datagram);
		if (sim_now_ns < datagram->to->off_until_ns && link->traits.send_buffer_bytes)
			await_neighbour(link, datagram);
		sim_network_send(datagram, sim_cpu_handle_packet(&link->cpu));
	}
	link->base.backlogged = !tern_list_empty(&link->backlog);
}

static bool link_reserve(struct tern_link *base, uint32_t size, struct tern_tx_batch *batch)
{
	struct sim_link *link = link_of(base);
	uint32_t stride = size + link->traits.stride_padding;

	SIM_CHECK(size && size <= sim_rail_max_datagram(link->host, base->tx_local),
		  "reserving %u bytes", size);
	link->reserved.count = 0;
	drain_backlog(link);
	if (base->backlogged)
		return false;

	uint32_t count = tern_min(link->traits.tx_batch, OFFLOAD_BYTES / size);

	if (link->room_bytes < count * stride) {
		link->room_bytes = count * stride;
		sim_free(link->room);
		link->room = sim_alloc(link->room_bytes);
	}
	/* At the block's end, where AddressSanitizer sees an overrun. */
	link->reserved = (struct tern_tx_batch){ link->room + link->room_bytes - count * stride,
						 stride, count };
	link->reserved_size = size;
	*batch = link->reserved;
	return true;
}

static void link_send(struct tern_link *base, struct tern_dest *dest, uint32_t count,
		      uint32_t last_size)
{
	struct sim_link *link = link_of(base);
	struct sim_host *to = sim_host_named(&dest->addr);

	SIM_CHECK(to, "sending to a name that was never imported");
	SIM_CHECK(count && count <= link->reserved.count && last_size &&
			  last_size <= link->reserved_size,
		  "sending %u datagrams, the last of %u bytes; %u of %u were reserved", count,
		  last_size, link->reserved.count, link->reserved_size);
	SIM_CHECK(!dest->route || dest->route == to->index + 1, "sending on another's route");
	SIM_CHECK(dest->local == base->tx_local && dest->local < tern_max(base->rail_count, 1) &&
			  (!dest->port || base->has_ports),
		  "sending from rail %u and port %u", dest->local, dest->port);
	link->routes += !dest->route;
	dest->route = to->index + 1;

	for (uint32_t i = 0; i < count; i++) {
		struct sim_datagram *datagram = sim_datagram_new(
			link->host, to, link->reserved.buf + i * link->reserved.stride,
			i + 1 < count ? link->reserved_size : last_size);

		datagram->from_rail = dest->local;
		datagram->from_port = dest->port ? dest->port : link->host->mapping;
		datagram->to_rail = dest->addr.bytes[SIM_RAIL_BYTE];
		datagram->to_port = dest->addr.bytes[SIM_PORT_BYTE];
		datagram->marked = !dest->unmarked;
		datagram->batched = count > 1 && !dest->unbatched;
		tern_list_append(&link->backlog, &datagram->link);
	}
	link->reserved.count = 0;
	if (sim_chance(link->traits.refusal))
		link->full_until_ns = sim_now_ns + sim_scale(1, link->traits.refusal_ns);
	drain_backlog(link);
}

/* As the kernel does: one sender's datagrams of one size, and perhaps a shorter one to end. */
static uint32_t coalescible_bytes(const struct sim_link *link)
{
	const struct sim_datagram *first = tern_list_first(&link->queue, struct sim_datagram, link);
	uint32_t bytes = 0;

	if (!link->traits.coalesces || first->flags & TERN_RX_PORT_CLOSED)
		return 0;
	tern_list_for_each(node, &link->queue) {
		const struct sim_datagram *next =
			tern_container_of(node, struct sim_datagram, link);

		if (next->forged || next->from != first->from ||
		    next->from_rail != first->from_rail || next->to_rail != first->to_rail ||
		    next->from_port != first->from_port || next->flags != first->flags ||
		    next->len > first->len || bytes + next->len > OFFLOAD_BYTES ||
		    next->arrival.node.due_ns > first->arrival.node.due_ns + 20 * TERN_US)
			break;
		bytes += next->len;
		if (next->len < first->len)
			break;
	}
	return bytes;
}

static struct sim_datagram *dequeue(struct sim_link *link)
{
	struct sim_datagram *datagram = shift(&link->queue);

	trace("arrives", datagram);
	link->queued_bytes -= charge(datagram);
	return datagram;
}

static struct sim_datagram *take(struct sim_link *link)
{
	uint32_t bytes = coalescible_bytes(link);
	struct sim_datagram *first = dequeue(link);

	if (bytes <= first->len)
		return first;

	struct sim_datagram *whole = sim_datagram_new(first->from, first->to, NULL, bytes);

	whole->flags = first->flags;
	sim_datagram_copy_flow(whole, first);
	whole->arrival = first->arrival;
	for (uint32_t at = 0; at < bytes;) {
		struct sim_datagram *part = at ? dequeue(link) : first;

		memcpy(whole->data + at, part->data, part->len);
		at += part->len;
		sim_free(part);
	}
	return whole;
}

static void link_receive(struct tern_link *base, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct sim_link *link = link_of(base);
	uint32_t count = 0;

	drain_backlog(link);
	free_all(&link->taken);
	while (count < link->traits.rx_batch && !tern_list_empty(&link->queue)) {
		struct sim_datagram *datagram = take(link);
		struct tern_rx *item = &link->items[count++];

		tern_list_append(&link->taken, &datagram->link);
		*item = (struct tern_rx){ .data = datagram->data,
					  .len = datagram->len,
					  .flags = datagram->flags,
					  .local = datagram->to_rail < base->rail_count
							   ? datagram->to_rail
							   : 0 };
		item->waited_ns = sim_now_ns - datagram->arrival.node.due_ns;
		sim_cpu_handle_packet(&link->cpu);
		if (!link->traits.hides_sender || datagram->flags & TERN_RX_PORT_CLOSED) {
			item->flags |= TERN_RX_FROM;
			item->from = sim_address(datagram->from, datagram->from_rail,
						 datagram->from_port);
		}
	}
	for (uint32_t i = 0; i < count; i++) {
		link->items[i].waited_ns += sim_cpu_now_ns(&link->cpu) - sim_now_ns;
		if (link->traits.hides_wait)
			link->items[i].waited_ns = 0;
	}
	*batch = (struct tern_rx_batch){ link->items, count, count < link->traits.rx_batch };
}

static bool link_import(struct tern_link *base, const void *name, size_t len,
			struct tern_addr *addr)
{
	if (len != SIM_NAME_LEN)
		return false;
	*addr = (struct tern_addr){ 0 };
	memcpy(addr->bytes, name, len);
	return sim_host_named(addr);
}

static void link_forget(struct tern_link *base, struct tern_dest *dest)
{
	link_of(base)->routes -= dest->route != 0;
	dest->route = 0;
}

static bool link_arm(struct tern_link *base)
{
	return tern_list_empty(&link_of(base)->queue);
}

static void link_close(struct tern_link *base)
{
	struct sim_link *link = link_of(base);

	SIM_CHECK(!link->routes, "%d routes were not forgotten", (int)link->routes);
	free_all(&link->backlog);
	free_all(&link->unresolved);
	free_all(&link->queue);
	free_all(&link->taken);
	sim_free(link->room);
	sim_free(link->items);
	link->host->link = NULL;
}

static const struct tern_link_ops link_ops = {
	.reserve = link_reserve,
	.send = link_send,
	.receive = link_receive,
	.import = link_import,
	.forget = link_forget,
	.arm = link_arm,
	.close = link_close,
};

static void describe_rails(struct sim_link *link)
{
	const struct sim_host *host = link->host;

	memset(&link->base.host_mask, 0xff, sizeof(link->base.host_mask));
	link->base.host_mask.bytes[SIM_PORT_BYTE] = 0;
	link->base.has_ports = link->traits.has_ports;
	link->base.spare_slow_rails = link->traits.spare_slow_rails;
	link->base.rails = link->rails;
	link->base.rail_count = host->rail_count;
	for (uint8_t i = 0; i < host->rail_count; i++)
		link->rails[i] = (struct tern_rail){
			.name = sim_address(host, i, 0),
			.network_mask.bytes[SIM_RAIL_BYTE] = 0xff,
			.speed_mbps = host->routes[i].speed_mbps,
			.max_datagram = sim_rail_max_datagram(host, i),
		};
}

void sim_link_open(struct sim_link *link, struct sim_host *host,
		   const struct sim_link_traits *traits, void (*on_arrival)(struct sim_link *link))
{
	*link = (struct sim_link){
		.base = { .ops = &link_ops,
			  .name = host->addr,
			  .name_len = SIM_NAME_LEN,
			  .max_datagram = host->max_datagram,
			  .hides_waits = traits->hides_wait,
			  .rx_capacity_bytes = host->rx_capacity_bytes,
			  .rx_slots = host->rx_has_slots
					      ? host->rx_capacity_bytes / host->max_datagram
					      : 0,
			  .fd = -1 },
		.host = host,
		.traits = *traits,
		.on_arrival = on_arrival,
		.items = sim_alloc(traits->rx_batch * sizeof(struct tern_rx)),
	};
	describe_rails(link);
	tern_list_init(&link->backlog);
	tern_list_init(&link->unresolved);
	tern_list_init(&link->queue);
	tern_list_init(&link->taken);
	host->link = link;
}

bool sim_link_accept(struct sim_link *link, struct sim_datagram *datagram)
{
	if (link->queued_bytes + charge(datagram) > link->base.rx_capacity_bytes)
		return false;
	link->queued_bytes += charge(datagram);
	tern_list_append(&link->queue, &datagram->link);
	link->on_arrival(link);
	return true;
}
