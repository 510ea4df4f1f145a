/*
 * The engine carries out one endpoint's operations: messages, RMA and atomics. This header is all
 * that api/ and the simulator use of it. The caller serialises every call on the engines, queues
 * and counters that share a tern_domain_state. Nothing here blocks or logs, and only the link makes
 * system calls.
 */
#pragma once
#include <rdma/fi_rma.h>
#include <stdatomic.h>

#include "channel.h"
#include "ops/atomic_table.h"
#include "ops/domain_state.h"
#include "ops/user_ids.h"
#include "util/compat.h"

/* The engine's read-only view of the address vector. */
struct tern_directory {
	/* False if index names no address, as none from UINT32_MAX on does. */
	bool (*lookup)(const struct tern_directory *directory, fi_addr_t index,
		       struct tern_addr *addr);
	/* The address's index, which is below UINT32_MAX, or FI_ADDR_NOTAVAIL. */
	fi_addr_t (*reverse)(const struct tern_directory *directory, const struct tern_addr *addr);
	/* Counts inserts and removes, after they take effect. They may be another process's. */
	const _Atomic uint32_t *changes;
	/* The top bits of an fi_addr_t that name a context of a scalable endpoint; at most 32. */
	uint8_t context_bits;
	/*
	 * Turns the address of one context into that of another, so many further on. False if there
	 * can be none. NULL if addresses cannot have contexts.
	 */
	bool (*shift)(struct tern_addr *addr, int contexts);
};

/* The index in an fi_addr_t that may also name a context. */
static inline fi_addr_t tern_directory_index(const struct tern_directory *directory, fi_addr_t addr)
{
	return addr & UINT64_MAX >> directory->context_bits;
}

/* peer.c: lookup for an fi_addr_t that may also name a context, whose own address it then gives. */
bool tern_directory_find(const struct tern_directory *directory, fi_addr_t context,
			 struct tern_addr *addr);

/* Never 0. Read it before what is to be cached under it. */
static inline uint32_t tern_directory_generation(const struct tern_directory *directory)
{
	return atomic_load_explicit(directory->changes, memory_order_acquire) << 1 | 1;
}

enum tern_counter_role {
	TERN_COUNT_SEND,
	TERN_COUNT_RECV,
	TERN_COUNT_READ,  /* reads, and atomics that fetch */
	TERN_COUNT_WRITE, /* writes, and other atomics */
	TERN_COUNT_REMOTE_READ,
	TERN_COUNT_REMOTE_WRITE,
	TERN_COUNT_ROLES,
};

struct tern_engine;

struct tern_engine_config {
	struct tern_channel_set *channels; /* with no other user */
	uint64_t seed;			   /* random; for hash tables whose keys come from peers */
	struct tern_domain_state *domain;
	const struct tern_directory *directory;
	const struct tern_user_ids *user_ids; /* or NULL */
	/*
	 * The engine reads the three kinds of FI_DIRECTED_RECV, FI_SOURCE, FI_SOURCE_ERR, and what
	 * peers may do here: FI_RMA, FI_ATOMIC, FI_REMOTE_READ and FI_REMOTE_WRITE.
	 */
	uint64_t caps;
	struct tern_completion_queue *tx_queue, *rx_queue; /* NULL drops the completions */
	struct tern_counter *counters[TERN_COUNT_ROLES];   /* each may be NULL */
	/*
	 * An inbox, or NULL: an engine on an address book, with the same state and directory, that
	 * holds the receives for this one and others. Only tern_engine_recv and _cancel post to it.
	 * A receive completes in the engine that its message came to, or else in the inbox.
	 */
	struct tern_engine *inbox;
	bool reports_all_receives; /* of the inbox, as if they had FI_COMPLETION */
	bool holds_remote_access;  /* peers' RMA and atomics wait, while the receive side is shut */
	uint64_t unexpected_limit_bytes;
	uint64_t min_multi_recv;
	/*
	 * Called when a connection or an attempt at one fails; may be NULL. It must not call the
	 * engine.
	 */
	void (*on_death)(void *context, const struct tern_cause *cause);
	/* Called when a task or its inbox has given it work, which needs a flush; may be NULL. */
	void (*on_work)(void *context);
	void *context;
};

/*
 * One operation. The engine copies the vectors, and checks their counts and lengths.
 *
 * flags holds FI_COMPLETION if success is to give an entry (an error always does), and:
 *   send      FI_TAGGED or FI_MSG; FI_REMOTE_CQ_DATA, FI_INJECT, FI_INJECT_COMPLETE, FI_MORE,
 *             FI_FENCE, FI_MATCH_COMPLETE
 *   receive   FI_TAGGED or FI_MSG; FI_MULTI_RECV, or if tagged FI_PEEK, FI_CLAIM, FI_DISCARD
 *   RMA       FI_READ or FI_WRITE; FI_REMOTE_CQ_DATA, FI_INJECT, FI_MORE, FI_FENCE
 *   atomic    FI_REMOTE_CQ_DATA, FI_INJECT, FI_MORE, FI_FENCE
 * Other flags are ignored: every completion already meets FI_TRANSMIT_COMPLETE and
 * FI_DELIVERY_COMPLETE. fi_inject is FI_INJECT with no FI_COMPLETION and a NULL context.
 */
struct tern_request {
	const struct iovec *iov;
	size_t iov_count;
	fi_addr_t addr;
	uint64_t tag, ignore;
	uint64_t data;
	void *context;
	uint64_t flags;
	/* Or NULL. Not with FI_INJECT_COMPLETE, FI_MULTI_RECV, FI_PEEK or FI_CLAIM. */
	struct tern_observer *observer;
};

/* Lengths are in bytes. FI_ATOMIC_READ has no operand, so the request's vector is ignored. */
struct tern_atomic_request {
	enum tern_atomic_form form;
	unsigned int datatype, op;
	const struct iovec *compare, *result;
	size_t compare_count, result_count;
};

/* The arguments of any of the four calls that post. */
struct tern_operation {
	enum tern_operation_kind {
		TERN_OP_SEND,
		TERN_OP_RECV,
		TERN_OP_RMA,
		TERN_OP_ATOMIC
	} kind;
	const struct tern_request *request;
	const struct fi_rma_iov *ranges;
	size_t range_count;
	const struct tern_atomic_request *atomic;
};

struct tern_engine_stats {
	uint64_t unexpected_msgs, unexpected_bytes, unexpected_peak_bytes;
};

/* Whether receives of this kind heed their source address. */
static inline bool tern_caps_direct(uint64_t caps, bool tagged)
{
	if (caps & FI_DIRECTED_RECV)
		return true;
	return caps & TERN_TAGGED_DIRECTED_RECV ? tagged : caps & TERN_EXACT_DIRECTED_RECV;
}

/* 0 or -FI_ENOMEM. config is copied; what it points to outlives the engine. */
int tern_engine_open(const struct tern_engine_config *config, struct tern_engine **opened);

/*
 * Starts closing. Unfinished operations end with no completion, and no user buffer, queue or
 * counter is touched again; sends held in a private copy are still delivered. Make progress until
 * tern_engine_closed, which takes at most the linger time and a second, then free the engine.
 */
void tern_engine_shutdown(struct tern_engine *engine);
bool tern_engine_closed(const struct tern_engine *engine);

/* Frees everything at once, in any state, and sends nothing. The channel set is left empty. */
void tern_engine_free(struct tern_engine *engine);

/*
 * Posting returns 0, or
 *   -FI_EINVAL      a bad address, too many segments, lengths that disagree, an unknown claim
 *   -FI_EMSGSIZE    longer than a message, an inject or an atomic may be
 *   -FI_EOPNOTSUPP  no such atomic; a receive, if the engine has an inbox
 *   -FI_EAGAIN      a limit of ops/limits.h, or no memory just now
 */
int tern_engine_send(struct tern_engine *engine, const struct tern_request *request);
int tern_engine_recv(struct tern_engine *engine, const struct tern_request *request);
int tern_engine_rma(struct tern_engine *engine, const struct tern_request *request,
		    const struct fi_rma_iov *ranges, size_t range_count);
int tern_engine_atomic(struct tern_engine *engine, const struct tern_request *request,
		       const struct fi_rma_iov *ranges, size_t range_count,
		       const struct tern_atomic_request *atomic);

/* What posting would give for the operation's arguments. It does not look for a claimed message. */
int tern_engine_check(const struct tern_engine *engine, const struct tern_operation *operation);

/*
 * Cancels, at once, the oldest operation with this context: one that waits for its trigger, or else
 * a posted receive, a collective, or else a send, RMA or atomic. A receive that has matched a
 * message is not cancelled. Returns 0, also if there is no such operation; or -FI_EAGAIN, with
 * nothing cancelled, if memory is short.
 */
int tern_engine_cancel(struct tern_engine *engine, void *context);

/* The counter applies to operations posted, and to peers' operations completed, from now on. */
void tern_engine_set_counter(struct tern_engine *engine, enum tern_counter_role role,
			     struct tern_counter *counter);

/*
 * Makes the engine use another state of its domain, to which the caller moves its tasks. It must
 * have no triggered operations. What it took from the old state's pools goes back there.
 */
void tern_engine_move(struct tern_engine *engine, struct tern_domain_state *domain);

/* For an inbox, whose directory may change only while no engine shares it. */
void tern_engine_set_directory(struct tern_engine *inbox, const struct tern_directory *directory,
			       const struct tern_user_ids *user_ids);

/*
 * sides.c: the contexts of a scalable endpoint open and close one side of an engine at a time.
 * Opening sets its queue; and for the receive side, the caps. Closing ends its operations as
 * shutting down does, and unbinds its queue and counters, but peers and unexpected messages stay.
 */
void tern_engine_open_tx(struct tern_engine *engine, struct tern_completion_queue *queue);
void tern_engine_open_rx(struct tern_engine *engine, struct tern_completion_queue *queue,
			 uint64_t caps);
void tern_engine_close_tx(struct tern_engine *engine);
void tern_engine_close_rx(struct tern_engine *engine);

void tern_engine_set_min_multi_recv(struct tern_engine *engine, uint64_t bytes);

/* A bounded round of work: receives, runs timers, sends. True if anything arrived. */
bool tern_engine_progress(struct tern_engine *engine);

/*
 * Sends the posts that were held back to fill a batch, and reads nothing. Cheap if there are none.
 */
void tern_engine_flush(struct tern_engine *engine);

/* Sends the delayed acks now. */
void tern_engine_send_acks(struct tern_engine *engine);

/*
 * When progress is next needed if nothing arrives: 0 for at once, TERN_NEVER for never. Any call on
 * the engine, and tern_region_remove, can change it. Reads no clock.
 */
uint64_t tern_engine_due_ns(const struct tern_engine *engine);

/* When the last round of progress began. A long run of posts makes rounds too. */
uint64_t tern_engine_last_round_ns(const struct tern_engine *engine);

void tern_engine_stats(const struct tern_engine *engine, struct tern_engine_stats *stats);
