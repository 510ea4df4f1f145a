/* Hosts, and what befalls datagrams between them. Any setting may change while the world runs. */
#pragma once
#include "link/link.h"
#include "sim/bottleneck.h"
#include "util/list.h"

#define SIM_NAME_LEN 16

#define SIM_ROUTES_MAX 4

/* One way to a host: a rail, or one of the routes that a switch hashes flows onto. */
struct sim_route {
	struct sim_bottleneck bottleneck;
	struct sim_policer policer;
	uint64_t delay_ns; /* besides the network's */
	double loss;
	uint32_t max_datagram; /* of a further rail; 0: as the host's */
	uint32_t speed_mbps;   /* that a rail claims */
	uint64_t dead_until_ns;
	uint64_t last_arrival_ns, carried_bytes;
};

/* One address, which outlives the processes that use it. */
struct sim_host {
	uint32_t index;
	struct tern_addr addr;
	struct sim_link *link; /* NULL while the port is closed */

	uint32_t max_datagram;
	uint32_t path_mtu;		  /* larger datagrams vanish, both ways */
	bool drops_marked, drops_batched; /* likewise, on the way to it */
	uint32_t rx_capacity_bytes;
	bool rx_has_slots; /* each datagram takes the room of the largest */
	struct sim_bottleneck bottleneck;
	struct sim_policer policer;
	/* Until then it answers no neighbour solicitation, so datagrams wait in their senders. */
	uint64_t off_until_ns;
	uint64_t rejects_until_ns; /* its firewall says that the port is closed */
	uint64_t deaf_until_ns, mute_until_ns;
	/* With rails, a datagram takes its sender's rail. Otherwise its ports choose a route. */
	struct sim_route routes[SIM_ROUTES_MAX];
	uint8_t rail_count, route_count; /* 0 for one */
	uint8_t mapping;		 /* the port that its NAT gives it; no other reaches it */
	uint64_t sent_at_ns;		 /* when any datagram last left it */
	uint64_t fresh_at_ns;		 /* when new data last left it, or left for it */
};

struct sim_datagram {
	struct sim_event arrival;
	struct tern_list link;
	struct sim_host *from, *to;
	uint8_t from_rail, to_rail, from_port, to_port;
	uint32_t flags; /* TERN_RX_CONGESTED, TERN_RX_PORT_CLOSED */
	bool forged;
	bool marked, batched; /* ECN-capable; sent with others in one call */
	uint32_t len;
	uint8_t data[];
};

struct sim_network {
	struct sim_host *hosts;
	uint32_t host_count;

	double loss, duplication, reordering;
	uint64_t delay_ns;
	uint64_t reorder_ns; /* the most by which a reordered or duplicated datagram is late */
	bool reports_closed_ports;
	uint64_t hash_seed; /* of its switches */

	/* Sees each datagram that a link sends, may change it, and returns false to drop it. */
	bool (*tap)(struct sim_datagram *datagram);

	bool ever_lost;
	uint64_t sent, sent_bytes, overflows;
	uint64_t sent_fresh; /* data packets that were no resends */
};

extern struct sim_network sim_network;

/* A clean network with Ethernet's MTU and 10 us of delay. */
void sim_network_open(uint32_t host_count);
void sim_network_close(void);

/* A name holds a rail and a port. Those up to TERN_SOURCE_PORTS only send; a NAT's lie above. */
enum {
	SIM_RAIL_BYTE = 3,
	SIM_PORT_BYTE,
};

struct tern_addr sim_address(const struct sim_host *host, uint8_t rail, uint8_t port);

/* NULL if no host has that name, on any rail and port. */
struct sim_host *sim_host_named(const struct tern_addr *addr);

static inline uint32_t sim_rail_max_datagram(const struct sim_host *host, uint8_t rail)
{
	return rail && rail < host->rail_count && host->routes[rail].max_datagram
		       ? host->routes[rail].max_datagram
		       : host->max_datagram;
}

static inline void sim_datagram_copy_flow(struct sim_datagram *to, const struct sim_datagram *from)
{
	to->from_rail = from->from_rail;
	to->to_rail = from->to_rail;
	to->from_port = from->from_port;
	to->to_port = from->to_port;
}

/* data may be NULL, to fill in later. Release the datagram with sim_free, unless it is sent. */
struct sim_datagram *sim_datagram_new(struct sim_host *from, struct sim_host *to, const void *data,
				      uint32_t len);
struct sim_datagram *sim_datagram_copy(const struct sim_datagram *datagram);
struct sim_datagram *sim_datagram_noise(struct sim_host *from, struct sim_host *to, uint32_t len);

/* Takes a datagram from a link. It leaves its host at that time. */
void sim_network_send(struct sim_datagram *datagram, uint64_t leaves_ns);

/* Takes a datagram that no link sent. It passes the tap by, and is not lost on the way. */
void sim_network_forge(struct sim_datagram *datagram);

/* A copy of some datagram sent earlier, perhaps long ago; or NULL. */
struct sim_datagram *sim_network_recall(void);
