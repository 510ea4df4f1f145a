/* A link on the simulated network, which checks that the transport keeps the link's contract. */
#pragma once
#include "sim/cpu.h"
#include "sim/network.h"

#define SIM_BATCH_MAX 64

/* What a 208 KiB socket buffer holds, of full datagrams. */
#define SIM_STOCK_BUFFER_BYTES (200 << 10)

/* The ways in which real links differ. */
struct sim_link_traits {
	uint32_t tx_batch, rx_batch; /* 1 to SIM_BATCH_MAX */
	uint32_t stride_padding;
	bool hides_sender;
	bool hides_wait;
	bool has_ports, spare_slow_rails;
	bool coalesces;	     /* like GRO */
	double refusal;	     /* the share of sends that find the link full */
	uint64_t refusal_ns; /* for at most this long */
	/* Shared by all peers, and taken up by what waits for a host that is off. 0: no limit. */
	uint32_t send_buffer_bytes;
};

struct sim_link {
	struct tern_link base;
	struct sim_host *host;
	struct sim_link_traits traits;
	struct tern_rail rails[SIM_ROUTES_MAX];
	struct sim_cpu cpu;
	void (*on_arrival)(struct sim_link *link);

	uint8_t *room;
	size_t room_bytes;
	struct tern_tx_batch reserved;
	uint32_t reserved_size;
	struct tern_list backlog;
	uint64_t full_until_ns;
	uint32_t routes;
	struct tern_list unresolved; /* datagrams that wait for a neighbour, oldest first */
	uint32_t unresolved_bytes;

	struct tern_list queue, taken;
	uint32_t queued_bytes;
	struct tern_rx *items;
};

void sim_link_open(struct sim_link *link, struct sim_host *host,
		   const struct sim_link_traits *traits, void (*on_arrival)(struct sim_link *link));

/* Takes a datagram that has arrived, unless the receive queue is full. */
bool sim_link_accept(struct sim_link *link, struct sim_datagram *datagram);
