/*
 * The udp link's state, shared by its files.
 *
 * An open link has no cancellation point, so that nobody need defer pthread_cancel around each
 * call. It therefore sends, receives and connects through syscall().
 *
 * With IP_RECVERR, an ICMP error is put on the socket's error queue and also fails the next send or
 * receive, whomever that is for. So any failed call is the signal to read that queue, and an empty
 * poll needs no second system call.
 */
#pragma once
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "link/inet.h"
#include "util/cancel.h"

/* The most that one UDP_SEGMENT send takes on any kernel. */
#define TERN_UDP_TX_DATAGRAMS 64
#define TERN_UDP_TX_BYTES 65507

/* With GRO any buffer may be filled to 64 KiB, and 8 of those stay in a level 2 cache. */
#define TERN_UDP_RX_BYTES ((size_t)8 * (65536 + 64))
#define TERN_UDP_RX_SLOTS_GRO 8
#define TERN_UDP_RX_SLOTS 32

struct tern_udp_control {
	_Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct timespec)) +
					    2 * CMSG_SPACE(sizeof(int)) + /* GRO and TOS */
					    CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct tern_udp_socket {
	int fd;
	bool errors_queued; /* the error queue may hold something */
	bool errors_recent; /* it did, and the socket has not been seen empty since */
	bool errors_had_turn;
	bool unmarked;	     /* its datagrams are not ECN-capable */
	bool read_one_small; /* with recvmmsg, and nothing since */
	uint8_t light_calls; /* recvfrom is used while this is not 0; see receive.c */
	uint64_t polled_ns, drained_ns;
};

enum tern_udp_dedicated_state {
	TERN_UDP_DEDICATED_OFF,
	TERN_UDP_DEDICATED_ON,	     /* the busy peer's datagrams go through the dedicated socket */
	TERN_UDP_DEDICATED_DRAINING, /* they no longer do, but it may still hold some */
};

struct tern_udp {
	struct tern_link link;
	struct tern_udp_socket shared; /* link.fd */

	/* See dedicated.c. */
	struct tern_udp_socket dedicated;
	enum tern_udp_dedicated_state dedicated_state;
	struct tern_addr busy_peer;
	uint32_t busy_score;
	uint32_t handover_calls; /* left for reading what the shared socket held at the start */
	bool dedicated_refused;	 /* by the system, for good */
	bool shared_had_turn;

	/* See spare.c. */
	struct tern_udp_socket spare;
	uint64_t spare_until_ns;
	uint64_t blocked_since_ns; /* when the send buffer was found full; 0 after any send */

	/* See ports.c. The first is unused. */
	struct tern_udp_socket ports[TERN_SOURCE_PORTS];
	uint16_t used_ports;	/* a bit for each, since the last sweep */
	uint64_t port_sweep_ns; /* 0 while none is open */

	/* See aliases.c. */
	struct tern_addr bound; /* link.name, or the wildcard */
	struct tern_addr aliases[TERN_ALIASES_MAX];
	uint32_t alias_count;

	uint8_t *tx_buf;
	uint32_t reserved_size;
	/* The batch in tx_buf. Datagrams from tx_next on are unsent while link.backlogged. */
	uint32_t tx_next, tx_count, tx_last_size;
	struct tern_addr tx_to;
	uint8_t tx_port, tx_alias;
	bool tx_unmarked, tx_segmented;
	bool has_gso; /* the kernel has; link.gso also says that no route has refused it */

	uint32_t rx_slots, rx_slot_bytes;
	uint8_t *rx_buf;
	struct tern_rx items[TERN_UDP_RX_SLOTS];
	struct mmsghdr messages[TERN_UDP_RX_SLOTS];
	struct iovec iovs[TERN_UDP_RX_SLOTS];
	struct tern_udp_control controls[TERN_UDP_RX_SLOTS];

	const struct tern_device *device;
	uint32_t socket_buffer_bytes;
	uint8_t dscp;
	bool pinned; /* see struct tern_link_domain */
};

static inline struct tern_udp *tern_udp_of(struct tern_link *link)
{
	return tern_container_of(link, struct tern_udp, link);
}

bool tern_udp_set_option(int fd, int level, int name, int value);

/* An unbound socket with all of the link's options but the offloads; or -errno. */
int tern_udp_open_socket(const struct tern_udp *udp);

/* Switches ECN marking on or off for what the socket sends next. */
void tern_udp_set_marking(const struct tern_udp *udp, struct tern_udp_socket *socket, bool marked);

/* Binds one more socket to the link's name. */
bool tern_udp_bind_to_our_port(const struct tern_udp *udp, int fd);

/* Call while the link is backlogged or has a spare socket. */
void tern_udp_retry_backlog(struct tern_udp *udp, uint64_t now_ns);
void tern_udp_close_spare(struct tern_udp *udp);

/* The socket for tx_port, which is not 0. NULL if none opens. */
struct tern_udp_socket *tern_udp_port(struct tern_udp *udp);

/* Call while port_sweep_ns is set. TERN_NEVER closes every port. */
void tern_udp_sweep_ports(struct tern_udp *udp, uint64_t now_ns);

/* Makes a socket that is bound to the wildcard tell by which name it is called. */
bool tern_udp_enable_aliases(struct tern_udp *udp);

/* The alias that a control message names; 0 if it is of another kind. */
uint8_t tern_udp_read_alias(struct tern_udp *udp, const struct cmsghdr *control);

/* Writes a control message that sends from tx_alias, and returns the room that it takes. */
size_t tern_udp_write_alias(const struct tern_udp *udp, struct cmsghdr *control);

/* Takes note of a send to tx_to, which may turn the dedicated socket on or off. */
void tern_udp_count_send(struct tern_udp *udp);

/* Turns the dedicated socket off. Once it is seen empty, call tern_udp_finish_release. */
void tern_udp_release(struct tern_udp *udp);
void tern_udp_finish_release(struct tern_udp *udp);

static inline bool tern_udp_sends_to_busy_peer(const struct tern_udp *udp)
{
	return !memcmp(&udp->tx_to, &udp->busy_peer, sizeof(udp->tx_to));
}

bool tern_udp_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch);
void tern_udp_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		   uint32_t last_size);

/* Sends the rest of the batch, and sets link.backlogged if some must wait. */
void tern_udp_flush(struct tern_udp *udp);

/* Lays out the receive slots in rx_buf, once link.gro is known. */
void tern_udp_receive_init(struct tern_udp *udp);
void tern_udp_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);
