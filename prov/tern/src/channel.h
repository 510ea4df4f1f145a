/*
 * All that ops/ knows of a peer. A channel delivers records reliably and in order, and bulk payload
 * reliably and by offset. transport/ implements it over a link.
 *
 *   tern_channel_set      one per endpoint: finds channels, and makes progress on all of them
 *   tern_channel          one per peer address, and small; it outlives any one connection
 *   tern_active_channel   only while there is traffic; it carries the tx items
 *
 * The set allocates both structs, each followed by zeroed room for the state of its user, ops/.
 * The caller serialises all calls on one set. Upcalls may call anything here, except post and the
 * calls that drive or end the set.
 */
#pragma once
#include "channel/cause.h"
#include "channel/frame.h"
#include "channel/tx_item.h"
#include "util/invariant.h"

struct tern_channel {
	struct tern_active_channel *active; /* or NULL */
	uint32_t refs; /* the user's; the channel is not freed while it has any */
	uint32_t slot; /* unique in the set, and below its slot count */
};

struct tern_active_channel {
	const struct tern_channel_ops *ops; /* per channel, so that one set can mix kinds */
	void *carrier;			    /* for ops that are not those of the set's own kind */
	const void *next_write;	   /* a line that a post will write, to prefetch; may be stale */
	uint32_t expected_answers; /* see tern_channel_expect_answer */
};

struct tern_channel_set {
	const struct tern_channel_set_ops *ops;
	uint64_t round_ns;  /* when the last round began */
	bool wants_polling; /* something may arrive that no descriptor shows; see arm */
};

/* Sending. None of these can fail or make an upcall, except that post may make progress. */
struct tern_channel_ops {
	/* Queues a newly initialised item, and connects if need be. Urgent items go first. */
	void (*queue)(struct tern_active_channel *channel, struct tern_tx_item *item, bool urgent);
	/* Takes back an item of which nothing has been sent. It is settled, with no upcall. */
	void (*unqueue)(struct tern_active_channel *channel, struct tern_tx_item *item);
	/*
	 * Changes the limit of an item whose record has been sent, but not below what has gone.
	 * Raising it says that the peer has taken the record, unless the item is withdrawn.
	 */
	void (*grant)(struct tern_active_channel *channel, struct tern_tx_item *item,
		      uint64_t limit);
	/* The item's payload is not read again. What the peer still lacks is sent as withdrawn. */
	void (*withdraw)(struct tern_active_channel *channel, struct tern_tx_item *item);
	/*
	 * Ends an application's call: queues item unless it is NULL, and then sends what is queued
	 * or holds it to fill a batch. Taking the item saves each post an indirect call.
	 */
	void (*post)(struct tern_active_channel *channel, struct tern_tx_item *item,
		     bool more_follows);
	/* Checks once that a quiet peer is alive. If it is not, the connection is lost. */
	void (*check_alive)(struct tern_active_channel *channel);
	/* How much is queued and not yet sent. */
	uint64_t (*queued_bytes)(const struct tern_active_channel *channel);
};

enum tern_verdict {
	TERN_TAKEN,
	TERN_REJECTED, /* invalid: the channel counts it and goes on */
	TERN_LATER, /* a record: no room, so offer it again; bulk: no such transfer, at least yet */
};

/* Values of unseen_after_ns: no item may move to the next connection, or only unsent ones may. */
#define TERN_MOVE_NONE TERN_NEVER
#define TERN_MOVE_UNSENT (TERN_NEVER - 1)

struct tern_channel_upcalls {
	size_t user_size, active_user_size; /* the room after each struct; multiples of 8 */

	enum tern_verdict (*record)(struct tern_active_channel *channel,
				    const struct tern_frame *frame);
	enum tern_verdict (*bulk)(struct tern_active_channel *channel,
				  const struct tern_bulk *bulk);
	/*
	 * Says where bulk would go, in up to TERN_LOCATE_MAX pieces, and returns their number. The
	 * channel can copy it there itself, and then make the bulk upcall with no data.
	 */
	size_t (*locate)(struct tern_active_channel *channel, const struct tern_bulk *bulk,
			 struct iovec *pieces);
	/* The peer has the item up to its limit. It settles again if a grant raises that. */
	void (*settled)(struct tern_active_channel *channel, struct tern_tx_item *item);
	/*
	 * The connection, or the attempt at one, has ended, and the channel has forgotten every
	 * item. No peer has seen those first sent after unseen_after_ns: they may be queued again.
	 */
	void (*lost)(struct tern_active_channel *channel, const struct tern_cause *cause,
		     uint64_t unseen_after_ns);
	/* The peer is waiting for something: retry whatever failed for lack of memory. */
	void (*pinged)(struct tern_active_channel *channel);

	/* A channel's life, in order. It can go from idle back to activated any number of times. */
	void (*added)(void *context, struct tern_channel *channel);
	void (*activated)(void *context, struct tern_channel *channel);
	/* The active channel is freed now, unless this queues an item or checks on the peer. */
	void (*idle)(struct tern_active_channel *channel);
	void (*removed)(void *context, struct tern_channel *channel);

	/* The last active channel has been freed. A lost one is freed with no idle upcall. */
	void (*all_idle)(void *context);
};

enum tern_channel_status {
	TERN_CHANNEL_CONNECTED = 1 << 0,
	TERN_CHANNEL_OPEN = 1 << 1,	   /* connected, and not ending the connection */
	TERN_CHANNEL_MATCH_GRANT = 1 << 2, /* if connected: the peer honours TERN_REC_ON_MATCH */
	TERN_CHANNEL_COLLECTIVES = 1 << 3, /* if connected: the peer knows collectives' records */
};

/* If connected, the status from this bit up is the peer's index in its scalable endpoint, or 0. */
#define TERN_CHANNEL_CONTEXT_SHIFT 8

struct tern_channel_set_ops {
	/* The first call. context is passed to the upcalls. */
	void (*attach)(struct tern_channel_set *set, const struct tern_channel_upcalls *upcalls,
		       void *context);
	/* The last call: loses every connection and frees every channel, and sends nothing. */
	void (*detach)(struct tern_channel_set *set);

	/* Finds or adds a channel; NULL without memory. The caller must hold or activate it. */
	struct tern_channel *(*get)(struct tern_channel_set *set, const struct tern_addr *addr);
	uint32_t (*slot_count)(const struct tern_channel_set *set);
	/* NULL if the slot is unused. */
	struct tern_channel *(*at)(const struct tern_channel_set *set, uint32_t slot);
	const struct tern_addr *(*address)(const struct tern_channel *channel);
	/* Flags of enum tern_channel_status. */
	unsigned int (*status)(const struct tern_channel *channel);
	/* These two are for tern_channel_activate and tern_channel_release. */
	struct tern_active_channel *(*activate)(struct tern_channel_set *set,
						struct tern_channel *channel);
	void (*unreferenced)(struct tern_channel_set *set, struct tern_channel *channel);

	/* Sets memory aside to send this many small records. False if it cannot. */
	bool (*reserve)(struct tern_channel_set *set, uint32_t records);
	/* The time as last read. */
	uint64_t (*now_ns)(const struct tern_channel_set *set);

	/* Driving the set. ops/engine.h describes each, as tern_engine_progress and so on. */
	bool (*progress)(struct tern_channel_set *set);
	void (*flush)(struct tern_channel_set *set);
	void (*send_acks)(struct tern_channel_set *set);
	/*
	 * NULL if the link's descriptor shows all that arrives. Otherwise it does so from this call
	 * until the next round, unless this returns false: there is work now.
	 */
	bool (*arm)(struct tern_channel_set *set);
	uint64_t (*due_ns)(const struct tern_channel_set *set);
	void (*shutdown)(struct tern_channel_set *set);
	bool (*closed)(const struct tern_channel_set *set);
};

/* NULL without memory. */
static inline struct tern_active_channel *tern_channel_activate(struct tern_channel_set *set,
								struct tern_channel *channel)
{
	return tern_likely(channel->active) ? channel->active : set->ops->activate(set, channel);
}

static inline void tern_channel_hold(struct tern_channel *channel)
{
	channel->refs++;
}

/* May free the channel, if it is neither connected nor active. */
static inline void tern_channel_release(struct tern_channel_set *set, struct tern_channel *channel)
{
	TERN_ASSERT(channel->refs);
	if (!--channel->refs)
		set->ops->unreferenced(set, channel);
}

/*
 * Brackets anything that waits on the peer. Meanwhile the channel stays active, and a peer that
 * stops responding is reported as lost. The lost upcall must end or restart all such waits.
 */
static inline void tern_channel_expect_answer(struct tern_active_channel *channel)
{
	channel->expected_answers++;
}

static inline void tern_channel_stop_expecting(struct tern_active_channel *channel)
{
	TERN_ASSERT(channel->expected_answers);
	channel->expected_answers--;
}

static inline void tern_channel_queue(struct tern_active_channel *channel,
				      struct tern_tx_item *item, bool urgent)
{
	channel->ops->queue(channel, item, urgent);
}

static inline void tern_channel_unqueue(struct tern_active_channel *channel,
					struct tern_tx_item *item)
{
	channel->ops->unqueue(channel, item);
}

static inline void tern_channel_grant(struct tern_active_channel *channel,
				      struct tern_tx_item *item, uint64_t limit)
{
	channel->ops->grant(channel, item, limit);
}

static inline void tern_channel_withdraw(struct tern_active_channel *channel,
					 struct tern_tx_item *item)
{
	channel->ops->withdraw(channel, item);
}

static inline void tern_channel_post(struct tern_active_channel *channel, struct tern_tx_item *item,
				     bool more_follows)
{
	channel->ops->post(channel, item, more_follows);
}

static inline void tern_channel_check_alive(struct tern_active_channel *channel)
{
	channel->ops->check_alive(channel);
}

static inline uint64_t tern_channel_queued_bytes(const struct tern_active_channel *channel)
{
	return channel->ops->queued_bytes(channel);
}
