/* The local channel's private state, and the calls that its units share. */
#pragma once
#include "local/blocks.h"
#include "local/local.h"
#include "util/clock.h"

/* The most payload in a ring's own lines: beside a record's head, and in a frame by itself. */
#define TERN_INLINE_MAX 512
#define TERN_INLINE_PART_MAX 1984

#define TERN_PULL_MAX (UINT32_C(1) << 20)

/* A power of two, and more than the frames that a ring can hold. */
#define TERN_UNACKED_SLOTS 128

#define TERN_OFFER_SIZE 16

enum tern_pair_state {
	TERN_PAIR_SETUP,    /* items are held until both sides have answered */
	TERN_PAIR_OPEN,	    /* all items go through the rings */
	TERN_PAIR_DECLINED, /* all go over the network; it is freed once the setup is over */
	TERN_PAIR_BROKEN,   /* nothing goes anywhere: the connection is about to end */
};

/* A frame that the reader has not consumed yet. Our own copy: the ring's could be overwritten. */
struct tern_unacked {
	struct tern_tx_item *item;
	uint64_t offset; /* the item's sent, before this frame */
	uint32_t position;
	uint8_t index, kind, block;
};

struct tern_pair_tx {
	struct tern_ring *ring;
	struct tern_ring_cursor tail;
	struct tern_ring_cursor shown; /* the first frame from here on is not published yet */
	uint32_t acked;		       /* a position */
	uint32_t oldest, newest;       /* count entries of unacked; equal if it is empty */
	uint32_t blocks, pulls;	       /* in flight */
	uint32_t epoch, posts;	       /* the posts of that epoch */
	uint32_t stuck_pull;	       /* the copy that a withdrawal has waited for last */
	uint8_t turn;		       /* of the queues */
	uint8_t overtakes;	       /* records that have passed the short payloads */
	bool waiting;		       /* some item has not settled: we expect an answer */
	bool refused;		       /* a record was, and nothing has been consumed since */
	bool expects_reply;	       /* which will bring the ack */
	uint64_t asked_ns;	       /* when waiting was last set */
	uint64_t sent_ns;	       /* of the last frame */
	uint64_t paused_until_ns;      /* no record leaves while this is set */
	uint64_t stuck_ns, checked_ns; /* how long nothing had been consumed, at that time */
	struct tern_list urgent, records, short_bulk, long_bulk;
	uint64_t queued_bytes;
};

struct tern_pair_rx {
	struct tern_ring *ring;
	struct tern_ring_cursor head;
	bool refusing;
	bool polled; /* as we have told the writer */
	bool can_pull;
	const uint8_t *blocks;
	uint32_t pulls; /* see tern_ring_begin_pull */
	uint64_t token, token_address;
	uint64_t proved_ns; /* when we last read the token */
};

struct tern_pair_setup {
	uint64_t local_id, remote_id;
	struct tern_segment_name ring;
	bool got_offer, got_answer;
	struct tern_tx_item offer, answer;
	uint8_t offer_head[TERN_OFFER_SIZE], answer_head[1];
};

/* One connection's two rings, and all else that we keep for it. */
struct tern_pair {
	struct tern_local *local;
	struct tern_channel *channel;
	uint32_t slot; /* the channel's */
	enum tern_pair_state state;
	bool owes_notice; /* the peer has yet to be told of a frame or an ack */
	struct tern_pair_rx rx;
	struct tern_pair_tx tx;
	/* Nodes of the lists of the same names. */
	struct tern_list watched, pending, paused;
	uint64_t busy_ns;		/* the last frame or ack, either way */
	uint64_t heard_ns;		/* the last from the peer */
	struct tern_doorbell *doorbell; /* the peer's */
	uint32_t doorbell_bit;		/* ours, in that */
	uint32_t bit;			/* the peer's, in our doorbell */
	pid_t pid;
	uint64_t token; /* the peer reads it, to be sure whose memory it copies */
	struct tern_pair_setup setup;
	struct tern_unacked unacked[TERN_UNACKED_SLOTS];
};

struct tern_local {
	struct tern_channel_set set;
	struct tern_shortcut shortcut;
	struct tern_local_config config;
	struct tern_transport *transport;
	struct tern_channel_set *network;
	const struct tern_channel_ops *network_ops;
	const struct tern_channel_upcalls *upcalls;
	uint64_t place;

	uint64_t now_ns; /* as last read */
	uint64_t network_round_ns;
	uint64_t busy_ns, network_busy_ns; /* the last traffic of each kind */
	uint64_t occupied_ns; /* when we last slept, or had payload to copy both ways */
	uint32_t epoch;	      /* counts the application's progress calls */
	bool closing;
	bool armed; /* the doorbell says that we sleep */

	struct tern_list watched; /* pairs that each round reads */
	struct tern_list pending; /* pairs that may have something to send */
	struct tern_list paused;  /* pairs with a paused_until_ns, earliest first */
	uint32_t polled_count, open_count;

	/* Made for the first local peer, and kept. */
	struct tern_doorbell *doorbell;
	struct tern_segment_name doorbell_name;
	struct tern_blocks blocks;
	struct tern_pair **by_bit;
	uint32_t doorbell_words; /* in use */
	uint32_t ring_count;

	struct tern_pair **by_slot;
	uint32_t slot_count;

	struct tern_local_stats stats;
};

static inline struct tern_pair *tern_pair_at(const struct tern_local *local, uint32_t slot)
{
	return slot < local->slot_count ? local->by_slot[slot] : NULL;
}

static inline uint64_t tern_local_clock(struct tern_local *local)
{
	return local->now_ns = tern_clock_ns();
}

/*
 * Call before sending outside a round. If the peer has restarted, a record that seems older than
 * the new process fails, where it could have gone to that one.
 */
static inline void tern_local_refresh_clock(struct tern_local *local)
{
	if (tern_unlikely(tern_coarse_clock_ns() > local->now_ns))
		tern_local_clock(local);
}

static inline void tern_pair_mark_pending(struct tern_pair *pair)
{
	if (tern_list_empty(&pair->pending))
		tern_list_append(&pair->local->pending, &pair->pending);
}

/* The next round reads the pair's rings. */
static inline void tern_pair_watch(struct tern_pair *pair)
{
	if (tern_list_empty(&pair->watched))
		tern_list_append(&pair->local->watched, &pair->watched);
	pair->local->set.wants_polling = true;
}

/* The peer has written nonsense. The next round ends the connection. */
static inline void tern_pair_break(struct tern_pair *pair)
{
	pair->local->stats.bad_frames++;
	pair->state = TERN_PAIR_BROKEN;
	tern_pair_watch(pair);
}
