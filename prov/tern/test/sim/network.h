/* Hosts, and what befalls datagrams between them. Any setting may change while the world runs. */
#pragma once
#include "link/link.h"
#include "sim/bottleneck.h"
#include "util/list.h"

#define SIM_NAME_LEN 16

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
	uint64_t last_arrival_ns;
	uint64_t fresh_at_ns; /* when new data last left it, or left for it */
};

struct sim_datagram {
	struct sim_event arrival;
	struct tern_list link;
	struct sim_host *from, *to;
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

	/* Sees each datagram that a link sends, may change it, and returns false to drop it. */
	bool (*tap)(struct sim_datagram *datagram);

	uint64_t sent, sent_bytes, overflows;
	uint64_t sent_fresh; /* data packets that were no resends */
};

extern struct sim_network sim_network;

/* A clean network with Ethernet's MTU and 10 us of delay. */
void sim_network_open(uint32_t host_count);
void sim_network_close(void);

/* NULL if no host has that name. */
struct sim_host *sim_host_named(const struct tern_addr *addr);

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
