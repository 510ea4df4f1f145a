#include "sim/network.h"

#include <string.h>

#include "sim/adversary.h"
#include "sim/cipher.h"
#include "sim/link.h"
#include "sim/memory.h"
#include "transport/wire.h"
#include "util/hash.h"

#define RECALLED 16
#define QUOTED_BYTES 520 /* of a datagram, by Linux's ICMP errors over IPv4 */

struct sim_network sim_network;

static struct tern_list in_flight;
static struct sim_datagram *recalled[RECALLED];

static struct tern_addr name_of(uint32_t index)
{
	struct tern_addr addr = { { 's', 'i', 'm' } };

	memcpy(&addr.bytes[SIM_NAME_LEN - sizeof(index)], &index, sizeof(index));
	return addr;
}

void sim_network_open(uint32_t host_count)
{
	sim_network = (struct sim_network){
		.hosts = sim_keep(host_count * sizeof(struct sim_host)),
		.host_count = host_count,
		.delay_ns = 10 * TERN_US,
		.reorder_ns = 100 * TERN_US,
	};
	for (uint32_t i = 0; i < host_count; i++)
		sim_network.hosts[i] = (struct sim_host){
			.index = i,
			.addr = name_of(i),
			.max_datagram = 1472,
			.path_mtu = TERN_DATAGRAM_MAX,
			.rx_capacity_bytes = 4 << 20,
		};
	tern_list_init(&in_flight);
}

void sim_network_close(void)
{
	tern_list_for_each(node, &in_flight) {
		struct sim_datagram *datagram = tern_container_of(node, struct sim_datagram, link);

		sim_unschedule(&datagram->arrival);
		sim_free(datagram);
	}
	for (size_t i = 0; i < RECALLED; i++) {
		sim_free(recalled[i]);
		recalled[i] = NULL;
	}
}

struct tern_addr sim_address(const struct sim_host *host, uint8_t rail, uint8_t port)
{
	struct tern_addr addr = host->addr;

	addr.bytes[SIM_RAIL_BYTE] = rail;
	addr.bytes[SIM_PORT_BYTE] = port;
	return addr;
}

struct sim_host *sim_host_named(const struct tern_addr *addr)
{
	struct tern_addr plain = *addr;
	uint32_t index;

	memcpy(&index, &addr->bytes[SIM_NAME_LEN - sizeof(index)], sizeof(index));
	plain.bytes[SIM_RAIL_BYTE] = plain.bytes[SIM_PORT_BYTE] = 0;
	if (index >= sim_network.host_count ||
	    memcmp(&plain, &sim_network.hosts[index].addr, sizeof(*addr)) != 0)
		return NULL;
	return &sim_network.hosts[index];
}

static void launch(struct sim_datagram *datagram, uint64_t arrival_ns)
{
	tern_list_append(&in_flight, &datagram->link);
	sim_schedule(&datagram->arrival, arrival_ns);
}

static void drop(struct sim_datagram *datagram, const char *why)
{
	SIM_TRACE("  %u>%u %u bytes %s", datagram->from->index, datagram->to->index, datagram->len,
		  why);
	sim_network.ever_lost = true;
	sim_free(datagram);
}

static struct sim_route *route_of(const struct sim_datagram *datagram)
{
	struct sim_host *from = datagram->from, *to = datagram->to;
	uint64_t flow = (uint64_t)from->index << 40 | to->index << 16 | datagram->from_port << 8 |
			datagram->to_port;

	if (to->rail_count)
		return &to->routes[from->rail_count ? datagram->from_rail % to->rail_count
						    : datagram->to_rail % to->rail_count];
	return &to->routes[tern_hash_pair(flow, 0, sim_network.hash_seed) %
			   tern_max(to->route_count, 1)];
}

static void travel(struct sim_datagram *datagram)
{
	struct sim_host *from = datagram->from, *to = datagram->to;
	struct sim_route *route = route_of(datagram);
	const char *fate = NULL;
	uint64_t at_ns = 0;
	bool marked = false, marked_on_route = false;

	if (sim_now_ns < from->mute_until_ns || sim_now_ns < to->deaf_until_ns ||
	    sim_now_ns < route->dead_until_ns)
		fate = "cut off";
	else if (datagram->to_port != to->mapping ||
		 datagram->to_rail >= tern_max(to->rail_count, 1))
		fate = "find nobody there";
	else if (datagram->len > tern_min(from->path_mtu, to->path_mtu))
		fate = "too large";
	else if ((datagram->marked && to->drops_marked) || (datagram->batched && to->drops_batched))
		fate = "filtered";
	else if (sim_chance(sim_network.loss) || sim_chance(route->loss))
		fate = "lost";
	else if (!sim_policer_admits(&to->policer, datagram->len) ||
		 !sim_policer_admits(&route->policer, datagram->len))
		fate = "policed";
	else if ((at_ns = sim_bottleneck_pass(&to->bottleneck, datagram->len, &marked)) ==
		 TERN_NEVER)
		fate = "overflow the bottleneck";
	else
		at_ns = tern_max(at_ns, sim_bottleneck_pass(&route->bottleneck, datagram->len,
							    &marked_on_route));
	if (!fate && at_ns == TERN_NEVER)
		fate = "overflow their route";
	sim_network.overflows += at_ns == TERN_NEVER;
	if (fate) {
		drop(datagram, fate);
		return;
	}

	route->carried_bytes += datagram->len;
	if ((marked || marked_on_route) && datagram->marked)
		datagram->flags |= TERN_RX_CONGESTED;
	at_ns = route->last_arrival_ns = tern_max(at_ns + sim_network.delay_ns + route->delay_ns,
						  route->last_arrival_ns + 1);
	if (sim_chance(sim_network.duplication))
		launch(sim_datagram_copy(datagram), at_ns + sim_scale(1, sim_network.reorder_ns));
	if (sim_chance(sim_network.reordering))
		at_ns += sim_between(1, sim_network.reorder_ns);
	launch(datagram, at_ns);
}

static void report_closed_port(const struct sim_datagram *datagram)
{
	struct sim_datagram *report = sim_datagram_new(datagram->to, datagram->from, datagram->data,
						       tern_min(datagram->len, QUOTED_BYTES));

	report->flags = TERN_RX_PORT_CLOSED;
	report->from_rail = datagram->to_rail;
	report->to_rail = datagram->from_rail;
	report->to_port = datagram->from_port;
	travel(report);
}

static void arrive(struct sim_event *event)
{
	struct sim_datagram *datagram = tern_container_of(event, struct sim_datagram, arrival);
	struct sim_host *to = datagram->to;

	tern_list_remove(&datagram->link);
	if (!to->link || sim_now_ns < to->rejects_until_ns) {
		if ((to->link || sim_network.reports_closed_ports) &&
		    !(datagram->flags & TERN_RX_PORT_CLOSED))
			report_closed_port(datagram);
		drop(datagram, "find the port closed");
	} else if (datagram->len > sim_rail_max_datagram(to, datagram->to_rail) &&
		   !datagram->forged) {
		drop(datagram, "exceed the receiver's MTU");
	} else if (!sim_link_accept(to->link, datagram)) {
		sim_network.overflows++;
		drop(datagram, "overflow the receive queue");
	}
}

struct sim_datagram *sim_datagram_new(struct sim_host *from, struct sim_host *to, const void *data,
				      uint32_t len)
{
	struct sim_datagram *datagram = sim_alloc(sizeof(*datagram) + len);

	*datagram =
		(struct sim_datagram){ .arrival.fire = arrive, .from = from, .to = to, .len = len };
	if (data)
		memcpy(datagram->data, data, len);
	return datagram;
}

struct sim_datagram *sim_datagram_copy(const struct sim_datagram *datagram)
{
	struct sim_datagram *copy =
		sim_datagram_new(datagram->from, datagram->to, datagram->data, datagram->len);

	copy->flags = datagram->flags;
	sim_datagram_copy_flow(copy, datagram);
	return copy;
}

struct sim_datagram *sim_datagram_noise(struct sim_host *from, struct sim_host *to, uint32_t len)
{
	struct sim_datagram *noise = sim_datagram_new(from, to, NULL, len);

	for (uint32_t i = 0; i < len; i++)
		noise->data[i] = sim_random();
	return noise;
}

static void leave(struct sim_event *event)
{
	struct sim_datagram *datagram = tern_container_of(event, struct sim_datagram, arrival);

	tern_list_remove(&datagram->link);
	datagram->arrival.fire = arrive;
	travel(datagram);
}

static bool is_fresh_data(const struct sim_datagram *datagram)
{
	struct tern_header header;

	return (datagram->data[1] & ~TERN_PKT_SEALED) == TERN_PKT_DATA &&
	       (sim_cipher_recall(datagram->data, datagram->len, &header) ||
		tern_wire_get_header(datagram->data, datagram->len, &header)) &&
	       !(header.flags & (TERN_HDR_RESEND | TERN_HDR_PROBE));
}

void sim_network_send(struct sim_datagram *datagram, uint64_t leaves_ns)
{
	/* An even sample of all that was sent, so handshakes are among it. */
	uint64_t slot =
		sim_network.sent < RECALLED ? sim_network.sent : sim_below(sim_network.sent);

	if (slot < RECALLED) {
		sim_free(recalled[slot]);
		recalled[slot] = sim_datagram_copy(datagram);
	}
	sim_network.sent++;
	datagram->from->sent_at_ns = sim_now_ns;
	sim_network.sent_bytes += datagram->len;
	if (is_fresh_data(datagram)) {
		sim_network.sent_fresh++;
		datagram->from->fresh_at_ns = datagram->to->fresh_at_ns = sim_now_ns;
	}
	if (sim_adversary.share > 0 && !sim_adversary_see(datagram)) {
		drop(datagram, "withheld");
	} else if (sim_network.tap && !sim_network.tap(datagram)) {
		drop(datagram, "dropped by the tap");
	} else if (leaves_ns > sim_now_ns) {
		datagram->arrival.fire = leave;
		launch(datagram, leaves_ns);
	} else {
		travel(datagram);
	}
}

void sim_network_forge(struct sim_datagram *datagram)
{
	datagram->forged = true;
	launch(datagram, sim_now_ns + sim_network.delay_ns);
}

struct sim_datagram *sim_network_recall(void)
{
	const struct sim_datagram *datagram = recalled[sim_below(RECALLED)];

	return datagram ? sim_datagram_copy(datagram) : NULL;
}
