/* The state of a connection that has traffic. It is made on demand, and freed soon after. */
#pragma once
#include "transport/conn.h"
#include "transport/path_set.h"
#include "transport/ranges.h"
#include "transport/session.h"
#include "util/heap.h"

enum tern_packet_state {
	TERN_PACKET_IN_FLIGHT,
	TERN_PACKET_LOST,
	TERN_PACKET_ARRIVED
};

/* How to build a numbered packet again. It is kept until the cumulative ack passes it. */
struct tern_packet {
	struct tern_packet *next;
	struct tern_list link; /* on in_flight, lost or refused, by its state */
	struct tern_tx_item *records, *bulk;
	uint64_t bulk_offset;
	uint64_t stamp; /* of its last transmission */
	uint32_t seq;
	uint16_t order, bulk_len, body_len;
	uint8_t state, resends, fragments_sent;
	uint8_t followers; /* the further packets of its run; see sent.h */
	uint8_t path;	   /* the index of the one that it is in flight on */
	bool as_probe : 1;
	bool resent_in_batch : 1; /* its last transmission was a resend that led a batch */
};

/* Why an answer may be late. Each kind's probes yield to those of the kinds before it. */
enum tern_overdue {
	TERN_NOT_OVERDUE,
	TERN_OVERDUE_RECENT, /* the peer was heard from until just now */
	TERN_OVERDUE_NEW,    /* see tern_conn_is_new */
	TERN_OVERDUE_LONG,
	TERN_OVERDUE_KINDS,
};

/* Tx items with something unsent. The first two queues hold records, the others bare payload. */
struct tern_tx_queues {
	struct tern_list urgent, records, short_bulk, long_bulk;
	uint64_t queued_bytes;
	const struct tern_tx_item *last_record; /* only compared: it may have been freed */
	uint8_t fills;				/* counts packets, to give each queue its turn */
};

/*
 * Any unit may read this. Each group is written only by the unit that it is named after, once
 * lifecycle has initialised it.
 */
struct tern_active_conn {
	struct tern_transport *transport;
	struct tern_conn *conn;

	struct {
		struct tern_seal *state; /* NULL until an encrypted connection needs it */
	} seal;
	struct {
		struct tern_list link; /* on the transport's ready list */
		struct tern_heap_node timer;
		uint8_t pending; /* enum tern_pending_control */
	} schedule;
	struct {
		bool checking_alive; /* the peer must answer although nothing waits on it */
		bool restarted;	     /* this silence's timeout has had its one restart */
		bool port_reported;  /* closed, by ICMP, and the peer has not been heard from since
				      */
		bool port_closed;    /* and we act on that, as we do not encrypt */
		uint64_t silent_since_ns, port_closed_ns;
	} liveness;
	struct {
		uint8_t overdue;	/* enum tern_overdue */
		uint32_t probes;	/* unanswered, in a row */
		uint64_t probe_from_ns; /* start of the probe timeout */
	} retry;

	struct tern_tx_queues pack;
	struct {
		uint64_t lone_post_call; /* the progress call after which a post last left alone */
		uint64_t polled_at_bytes;
	} round;
	struct {
		uint32_t held_posts; /* since the connection's last turn */
		bool posting;	     /* during this turn: so only full batches leave */
	} send;
	struct {
		struct tern_packet *oldest, *newest; /* all that are unacked, by sequence */
		struct tern_list lost;		     /* to be resent, in this order */
		struct tern_list refused; /* lost, and held back while the peer is stalled */
		bool probe_allowed;	  /* one resend may ignore the window */
		/* The no-progress timeout starts here; a stall that is no deadlock restarts it. */
		uint64_t no_progress_since_ns;
	} sent;
	struct {
		uint32_t advertised_bytes; /* our share of the peer's receive queue */
	} loss;
	struct {
		bool peer_stalled;
	} stall;

	struct {
		struct tern_ranges ranges;
		struct tern_list held; /* copies of early packets, by sequence */
		uint16_t frames_done;  /* of the next packet in order, if its delivery stalled */
		bool stalled;
	} sequence;
	struct {
		struct tern_list reassemblies;
	} fragment;
	struct {
		bool answers_promptly; /* the application replies soon enough to carry the ack */
		bool awaiting_reply;
		bool crossed;	   /* the data that awaits it came while some of ours was unacked */
		uint8_t last_path; /* the index of the one that last brought data */
		uint64_t sprayed_until_ns; /* gaps are normal until then */
		uint64_t crossed_until_ns; /* until then, such data is acked at once */
		uint32_t share_epoch;
		uint32_t largest_len; /* of the datagrams that counted for a share */
		uint64_t data_at_ns, due_ns;
		struct tern_list link; /* on the transport's delayed_acks */
	} ack;

	struct {
		struct tern_path_set *set; /* NULL until it is needed */
		struct tern_path *best;	   /* data tries it first */
		uint32_t usable;	   /* how many paths are; at least 1 */
	} multipath;
	struct tern_path path; /* the first, and the head of the list */

	struct {
		uint64_t due_ns, ticked_ns, search_ns, review_ns;
		uint64_t bytes, busy_ns; /* delivered in this phase, and the time that took */
		float rate_before;	 /* the trial, in bytes per ns */
		uint16_t ticks;		 /* in this phase */
		uint8_t phase, failures, sibling;
		bool for_loss; /* the trial is of a way round loss, not round a queue */
	} spread;
	struct {
		uint64_t searching_for_ns; /* the start of the silence that ports are tried for, or
					      0 */
		uint64_t patience_ns, patient_until_ns; /* after a silence that ended by itself */
		uint8_t last_port;
	} failover;
	struct {
		bool peer_searches; /* it has challenged us on a path that we do not want */
	} validation;
	struct {
		uint32_t first_mark; /* tern_keepalive_mark, when it became active */
	} keepalive;
	struct {
		uint64_t give_up_ns;
	} close;
	/* A reset or ICMP error that takes effect once earlier datagrams have been read. */
	struct {
		struct tern_list link; /* on the transport's pending_resets */
		uint32_t kind;
		uint64_t unseen_after_ns;
		uint64_t refusals_count_ns; /* unless 0: from then on a refusal ends the attempt */
		uint64_t next_hint_ns;	    /* until then a reset earns no query */
	} reset;
	struct {
		uint64_t nonce; /* 0 unless one has been sent since the peer was last heard */
	} query;
	struct {
		uint64_t id; /* unless 0: the spare id that we request under, and its key pair */
		struct tern_ephemeral ephemeral;
	} offer;
	struct {
		uint16_t skips; /* calls until the next full walk */
	} audit;

	struct tern_active_channel channel; /* last: its user's state follows */
};

static inline struct tern_active_conn *tern_active_of(const struct tern_active_channel *channel)
{
	return tern_container_of(channel, struct tern_active_conn, channel);
}

/* NULL while there is no traffic. */
static inline struct tern_active_conn *tern_conn_active(const struct tern_conn *conn)
{
	return conn->channel.active ? tern_active_of(conn->channel.active) : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): each is a name being declared */
#define tern_for_each_path(each, active)                                                           \
	for (struct tern_path *each = &(active)->path; each; each = each->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool tern_active_has_paths(const struct tern_active_conn *active)
{
	return active->path.next;
}

/* Whether the peer has shown that it is at the path's address. */
static inline bool tern_path_validated(const struct tern_active_conn *active,
				       const struct tern_path *path)
{
	return !active->multipath.set || active->multipath.set->far[path->far_rail].validated;
}

/* For a packet in flight. */
static inline struct tern_path *tern_packet_path(struct tern_active_conn *active,
						 const struct tern_packet *packet)
{
	return tern_likely(!packet->path) ? &active->path
					  : active->multipath.set->by_index[packet->path];
}

static inline bool tern_active_has_queued(const struct tern_active_conn *active)
{
	return active->pack.queued_bytes;
}

/* Whether the peer has acknowledged all that there was to send. */
static inline bool tern_active_drained(const struct tern_active_conn *active)
{
	return !active->sent.oldest && !tern_active_has_queued(active);
}

/* Whether nothing waits on the peer or is held for it. */
static inline bool tern_active_quiet(const struct tern_active_conn *active)
{
	return tern_active_drained(active) && !active->channel.expected_answers &&
	       !active->sequence.ranges.count && !active->sequence.stalled &&
	       !active->liveness.checking_alive;
}
