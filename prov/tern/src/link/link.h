/*
 * A link carries one endpoint's unreliable datagrams, in batches. This is all that the transport
 * knows of it. The caller serialises every call on one link.
 */
#pragma once
#include "util/addr.h"

/* Every frame that cannot be split fits the smallest datagram. The largest fills a jumbo frame. */
#define TERN_DATAGRAM_MIN 1024
#define TERN_DATAGRAM_MAX 8972

#define TERN_RAILS_MAX 8
#define TERN_ALIASES_MAX 32
#define TERN_SOURCE_PORTS 16 /* on each rail, with the named one */
#define TERN_ROUTES_MAX (1 << 20)

struct tern_dest {
	struct tern_addr addr;
	/* The link's own, and 0 until send sets them: its handle for addr, which forget clears. */
	uint32_t route : 20;
	uint32_t refuses_gso : 1;
	/* Set by the caller, for a path that loses datagrams that are ECN-capable, or batched. */
	uint32_t unmarked : 1;
	uint32_t unbatched : 1;
	/* Set by the caller, and not changed while there is a route: where datagrams leave from. */
	uint32_t local : 5; /* the rail or the alias */
	uint32_t port : 4;  /* 0 is the named port. Any other only sends, if the link has_ports */
};

/* One of the interfaces of a link that has several. */
struct tern_rail {
	struct tern_addr name;
	struct tern_addr network_mask; /* the bits of name that its neighbours share */
	uint32_t speed_mbps;	       /* 0 if unknown */
	uint16_t max_datagram;
};

/* Room for datagrams to one destination, in the link's memory. */
struct tern_tx_batch {
	uint8_t *buf;	 /* datagram i starts at buf + i * stride */
	uint32_t stride; /* at least the size asked for */
	uint32_t count;	 /* how many fit; at least 1 */
};

enum {
	TERN_RX_FROM = 1 << 0,	    /* from is set */
	TERN_RX_CONGESTED = 1 << 1, /* marked ECN CE */
	/* No datagram but an ICMP report: from's port is closed, and data quotes what we sent. */
	TERN_RX_PORT_CLOSED = 1 << 2,
};

/*
 * One datagram, or several of one sender end to end (GRO). Packets state their own length, so the
 * link need not say where they meet.
 */
struct tern_rx {
	const uint8_t *data;
	uint32_t len;
	uint32_t flags;
	uint64_t waited_ns; /* how long it lay in this host's queue; 0 if short or unknown */
	struct tern_addr from;
	uint8_t local; /* the rail or the alias that it came to */
};

struct tern_rx_batch {
	const struct tern_rx *items; /* valid, with their data, until the next receive */
	uint32_t count;
	bool drained; /* the link saw its queue empty during this call */
};

struct tern_link;

struct tern_link_ops {
	/*
	 * Offers room for datagrams of size bytes, or returns false while the link is full: it
	 * still holds earlier batches, which later reserve and receive calls retry in order. A
	 * reservation need not be used; the next one replaces it.
	 */
	bool (*reserve)(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch);

	/*
	 * Sends the first count reserved datagrams, each of the reserved size but the last, which
	 * has last_size bytes. Cannot fail: the link keeps what must wait, and loses the rest.
	 */
	void (*send)(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		     uint32_t last_size);

	/* Takes a bounded batch of what has arrived, without waiting. now_ns is monotonic. */
	void (*receive)(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);

	/* Checks a name from the wire and makes it canonical. False if it names no endpoint. */
	bool (*import)(struct tern_link *link, const void *name, size_t len,
		       struct tern_addr *addr);

	/* Releases dest's route. Datagrams already handed to send still leave. */
	void (*forget)(struct tern_link *link, struct tern_dest *dest);

	/*
	 * Call before sleeping on fd. True: fd becomes readable when anything arrives, at least
	 * until the next receive. False: receive has work now.
	 */
	bool (*arm)(struct tern_link *link);

	void (*close)(struct tern_link *link);

	/*
	 * In a forked child, in place of close: closes the child's copies of the sockets, and
	 * changes nothing that the parent shares. NULL if the link holds no port.
	 */
	void (*abandon)(struct tern_link *link);
};

struct tern_link {
	const struct tern_link_ops *ops;
	struct tern_addr name;
	uint32_t name_len;
	uint32_t max_datagram;	    /* between TERN_DATAGRAM_MIN and TERN_DATAGRAM_MAX */
	uint32_t rx_capacity_bytes; /* of full datagrams, what really fits the receive queue */
	uint32_t rx_slots;    /* unless 0: that queue holds this many datagrams, however short */
	int fd;		      /* to sleep on; close-on-exec */
	bool fd_always_armed; /* fd shows every arrival; can turn false only while unwatched */
	bool unwatched;	      /* set by the owner: nobody waits on fd until it calls arm */
	bool hides_waits;     /* it never knows a datagram's waited_ns */
	bool backlogged;      /* it holds unsent datagrams: call receive again soon */
	bool stalled;	      /* no send has completed for 20 ms, so retry less often */
	bool uncancellable;   /* only close and abandon have a cancellation point */
	bool gso, gro;	      /* the offloads in use, for statistics */
	uint64_t recovery_ns; /* unless 0: the device has failed; call receive then to recover it */
	uint64_t send_errors; /* datagrams lost to an error of this host */

	struct tern_addr host_mask; /* the bits of a name that say which host; none if unknown */
	bool has_ports;		    /* it can send from other ports than its own */
	/* A link has rails or aliases, or neither. The first of either is its name. */
	const struct tern_addr *aliases; /* the names by which it has been called; they only grow */
	const struct tern_rail *rails;
	uint8_t rail_count;    /* 0, or at least 2 */
	bool spare_slow_rails; /* nobody chose them, so a far slower one is only for failover */
	uint8_t tx_local;      /* set by the owner before reserve: the next destination's local */
};

/* Whether two names agree in the bits of a mask. */
static inline bool tern_addr_match(const struct tern_addr *a, const struct tern_addr *b,
				   const struct tern_addr *mask)
{
	uint8_t differences = 0;

	for (size_t i = 0; i < TERN_ADDR_MAX; i++)
		differences |= (a->bytes[i] ^ b->bytes[i]) & mask->bytes[i];
	return !differences;
}

/* False if the link cannot tell. */
static inline bool tern_link_same_host(const struct tern_link *link, const struct tern_addr *a,
				       const struct tern_addr *b)
{
	static const struct tern_addr none;

	return !tern_addr_match(&link->host_mask, &none, &link->host_mask) &&
	       tern_addr_match(a, b, &link->host_mask);
}
