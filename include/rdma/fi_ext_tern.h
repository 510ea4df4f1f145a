/*
 * Statistics of the tern provider, for each endpoint and each of its peers. See fi_tern(7).
 *
 *	struct fi_tern_ops_stats *ops;
 *	struct fi_tern_ep_stats stats;
 *
 *	if (!fi_open_ops(&ep->fid, FI_TERN_STATS_OPS, 0, (void **)&ops, NULL))
 *		ops->ep_stats(ep, &stats, sizeof(stats));
 *
 * The structs only ever grow at their end. A caller passes the size that it was compiled with; the
 * provider writes no further, and zeroes the fields that it does not know.
 */
#ifndef FI_EXT_TERN_H
#define FI_EXT_TERN_H

#include <stddef.h>
#include <stdint.h>

#include <rdma/fabric.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ep_attr->protocol: provider-specific, and "tern" in ASCII. It does not fit a signed int. */
#define FI_PROTO_TERN UINT32_C(0xf465726e)

#define FI_TERN_STATS_OPS "tern_stats"
#define FI_TERN_LINK_NAME_MAX 16
#define FI_TERN_ADDRESS_MAX 128
#define FI_TERN_ADVICE_MAX 256
#define FI_TERN_CIPHER_NAME_MAX 32

/*
 * Counts run from fi_enable. Packets and bytes are whole datagrams, headers and resends included.
 */
struct fi_tern_ep_stats {
	uint64_t size;			   /* how much of this struct the provider filled in */
	char address[FI_TERN_ADDRESS_MAX]; /* our own, as fi_av_straddr writes it */

	char link[FI_TERN_LINK_NAME_MAX]; /* "udp", "core" or "verbs" */
	uint64_t gso, gro;		  /* 1 if the offload is in use */
	uint64_t rx_capacity_bytes;	  /* of full datagrams, what fits the receive queue */
	uint64_t max_datagram;		  /* the largest that the local interface allows */
	uint64_t send_errors;		  /* datagrams lost to an error of this host */

	uint64_t tx_pkts, tx_bytes, rx_pkts, rx_bytes;
	uint64_t resent_pkts;
	uint64_t spurious_pkts;	   /* resends whose original had arrived after all */
	uint64_t congestion_marks; /* ECN marks that peers reported */

	/* Packets received and dropped, by cause. */
	uint64_t drop_malformed;  /* too short, or an impossible length, type or ack */
	uint64_t drop_version;	  /* of another wire version */
	uint64_t drop_unknown_id; /* for no connection of ours: stale, or a stranger's */
	uint64_t drop_duplicate;
	uint64_t drop_auth;	 /* without the job key, altered, or refusing to encrypt */
	uint64_t drop_bad_frame; /* an impossible length, offset or id, or over credit */
	uint64_t drop_no_room;	 /* a limit or a failed allocation; the sender tries again */

	uint64_t connects;
	uint64_t deaths;       /* connections and attempts that ended in failure */
	uint64_t peers;	       /* at present */
	uint64_t active_peers; /* of those, the ones with traffic under way */

	/* Messages that no receive has matched yet, and the payload held for them. */
	uint64_t unexpected_msgs, unexpected_bytes, unexpected_peak_bytes;

	/* Two sentences if the host has a faster interface, or one with a larger MTU. Else empty.
	 */
	char interface_advice[FI_TERN_ADVICE_MAX];

	/* Posted receives, counted up to 4,096 tagged and 4,096 untagged ones. */
	uint64_t waiting_message;

	/* Shared memory. Its frames count as packets above, and these bytes are among those. */
	uint64_t local_peers; /* at present */
	uint64_t local_tx_bytes, local_rx_bytes;
	uint64_t single_copy_bytes; /* of local_rx_bytes, those read from the peer's own memory */
	uint64_t shared_bytes;	    /* the shared memory that this endpoint has made, at present */

	uint64_t rails;	     /* the interfaces that it uses */
	uint64_t failovers;  /* paths that fell silent while another worked */
	uint64_t rebindings; /* peers that were followed to a new address, as behind a NAT */
	uint64_t keepalives; /* sent */
};

struct fi_tern_peer_stats {
	uint64_t size;			   /* how much of this struct the provider filled in */
	char address[FI_TERN_ADDRESS_MAX]; /* as fi_av_straddr writes it */
	fi_addr_t fi_addr;		   /* FI_ADDR_NOTAVAIL if it is not in the address vector */
	uint64_t connected;		   /* 0 during the handshake */

	uint64_t tx_pkts, tx_bytes, rx_pkts, rx_bytes;
	uint64_t resent_pkts, spurious_pkts;
	uint64_t rtt_ns, min_rtt_ns; /* smoothed and least round trip; 0 before the first */
	uint64_t window_pkts;	     /* the congestion window */
	uint64_t datagram_size;	     /* the largest known to cross the path */

	/* Unfinished operations with this peer, by what they wait for. See tern-stat(1). */
	uint64_t waiting_connection, waiting_credit, waiting_fence, waiting_window;
	uint64_t waiting_ack, waiting_match, waiting_reply, waiting_payload;

	uint64_t local; /* 1 if it is reached through shared memory, 0 if over the network */

	/* The round trips, window and datagram size above are those of the best path. */
	uint64_t paths;	       /* in use: one for each pair of rails and source port */
	uint64_t failed_paths; /* pairs of rails that do not answer, or have not yet */

	/* Of what crosses the network: "none", "aes-256-gcm" or "chacha20-poly1305". */
	char cipher[FI_TERN_CIPHER_NAME_MAX];
};

/* Both calls are thread-safe, and give -FI_EOPBADSTATE before fi_enable. */
struct fi_tern_ops_stats {
	size_t size; /* of this table */

	int (*ep_stats)(struct fid_ep *ep, struct fi_tern_ep_stats *stats, size_t size);

	/*
	 * Reports the next peer. Set *cursor to 0 and call until the result is -FI_ENODATA. Peers
	 * that come or go meanwhile may be missed.
	 */
	int (*peer_stats)(struct fid_ep *ep, uint64_t *cursor, struct fi_tern_peer_stats *stats,
			  size_t size);
};

#ifdef __cplusplus
}
#endif

#endif
