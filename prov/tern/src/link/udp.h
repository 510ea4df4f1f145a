/*
 * The udp link's state, shared by its three files.
 *
 * Sends and receives go through syscall(): in a process with threads, glibc's wrappers for them
 * switch thread cancellation on and off around each call.
 *
 * With IP_RECVERR, an ICMP error is put on the socket's error queue and also fails the next send or
 * receive, whomever that is for. So any failed call is the cue to read that queue, and an empty
 * poll needs no second system call.
 */
#pragma once
#include <sys/socket.h>

#include "link/inet.h"

/* The most that one UDP_SEGMENT send takes on any kernel. */
#define TERN_UDP_TX_DATAGRAMS 64
#define TERN_UDP_TX_BYTES 65507

/* With GRO any buffer may be filled to 64 KiB, and 8 of those stay in a level 2 cache. */
#define TERN_UDP_RX_BYTES ((size_t)8 * (65536 + 64))
#define TERN_UDP_RX_SLOTS_GRO 8
#define TERN_UDP_RX_SLOTS 32

struct tern_udp_control {
	_Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct timespec)) +
					    2 * CMSG_SPACE(sizeof(int))]; /* GRO and TOS */
};

struct tern_udp {
	struct tern_link link;

	uint8_t *tx_buf;
	uint32_t reserved_size;
	/* The batch in tx_buf. Datagrams from tx_next on are unsent while link.backlogged. */
	uint32_t tx_next, tx_count, tx_last_size;
	struct tern_addr tx_to;

	bool errors_queued; /* the error queue may hold something */
	bool errors_recent; /* it did, and the socket has not been seen empty since */
	bool errors_had_turn;
	uint8_t light_calls; /* how many more plain receives in a row may find a datagram */
	uint32_t rx_slots, rx_slot_bytes;
	uint64_t polled_ns, drained_ns;
	uint8_t *rx_buf;
	struct tern_rx items[TERN_UDP_RX_SLOTS];
	struct mmsghdr messages[TERN_UDP_RX_SLOTS];
	struct iovec iovs[TERN_UDP_RX_SLOTS];
	struct tern_udp_control controls[TERN_UDP_RX_SLOTS];

	const struct tern_port *port;
};

static inline struct tern_udp *tern_udp_of(struct tern_link *link)
{
	return tern_container_of(link, struct tern_udp, link);
}

bool tern_udp_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch);
void tern_udp_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		   uint32_t last_size);

/* Sends the rest of the batch, and sets link.backlogged if some must wait. */
void tern_udp_flush(struct tern_udp *udp);

/* Lays out the receive slots in rx_buf, once link.gro is known. */
void tern_udp_receive_init(struct tern_udp *udp);
void tern_udp_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);
