/*
 * What two processes share, and every access to it whose order matters. Nothing here locks or
 * waits, and nothing that is read may be trusted. docs/local.md explains the protocol.
 *
 * A ring carries frames one way. Its writer makes it, and one reader maps it. An endpoint has one
 * doorbell, which all its local peers map.
 */
#pragma once
#include <stdatomic.h>
#include <sys/uio.h>

#include "util/base.h"

#define TERN_LINE 64
/* Processors fetch lines in pairs, so words with different writers lie this far apart. */
#define TERN_APART _Alignas(2 * TERN_LINE)

#define TERN_RING_LINES 118

/* The most frames whose payload one system call copies. */
#define TERN_PULL_BATCH 15

/* Just below the wrap, so that every ring exercises it. Never 0, which is a new ring's stamps. */
#define TERN_RING_FIRST_POSITION UINT32_C(0xffffffc0)

#define TERN_DOORBELL_WORDS 16
#define TERN_DOORBELL_BITS (64 * TERN_DOORBELL_WORDS)

enum tern_ring_kind {
	TERN_RING_RECORD = 1, /* the body is a record's */
	TERN_RING_PADDING,    /* the next frame is in the first line */
	/* The bodies of these start with a tern_ring_part. Its payload... */
	TERN_RING_INLINE,    /* follows it */
	TERN_RING_BLOCK,     /* is in one of the writer's blocks */
	TERN_RING_PULL,	     /* is in the writer's own memory */
	TERN_RING_WITHDRAWN, /* will not come */
};

struct tern_ring_header {
	uint32_t ack; /* how far the writer has consumed the opposite ring */
	uint16_t len; /* of the body */
	uint8_t kind;
	uint8_t type; /* a record's */
};

/* A frame fills whole lines, and does not wrap. Its body may run on into the following ones. */
struct tern_ring_line {
	_Atomic uint32_t stamp; /* equals the line's position once a frame starts here */
	struct tern_ring_header header;
	union {
		uint8_t body[TERN_LINE - 12];
		struct {
			uint8_t part[TERN_LINE - 16];
			_Atomic uint32_t pull_state; /* enum tern_pull_state */
		};
	};
};

#define TERN_RING_HEAD_SIZE offsetof(struct tern_ring_line, body)

struct tern_ring_part {
	uint64_t offset;
	uint64_t place; /* BLOCK: its number; PULL: the address */
	uint32_t id, len;
};

enum tern_pull_state {
	TERN_PULL_OFFERED,
	TERN_PULL_WITHDRAWN,
};

/* Why a reader has stopped at a frame. The writer takes back that frame and all later ones. */
enum tern_ring_refusal {
	TERN_REFUSED_NOTHING,
	TERN_REFUSED_RECORD, /* there is no room for it */
	TERN_REFUSED_PULL,   /* the kernel did not copy it */
};

/* Names a memfd to another process, which opens it through /proc. */
struct tern_segment_name {
	uint64_t inode;
	int64_t fd;
};

/* Written once, before the reader is told of the ring. */
struct tern_ring_label {
	uint64_t layout;	       /* TERN_RING_LAYOUT */
	uint64_t writer_id, reader_id; /* of the connection that it belongs to */
	uint64_t place;		       /* see tern_place */
	struct tern_segment_name doorbell, blocks;
	uint64_t doorbell_bit;	       /* the reader's, in the writer's doorbell */
	uint64_t token, token_address; /* in the writer's own memory, while the connection lasts */
};

/* Changes with anything in this file. Endpoints whose layouts differ use the network. */
#define TERN_RING_LAYOUT (UINT64_C(0x7465726e0100) + sizeof(void *))

/* All but the label and the lines belongs to the reader. */
struct tern_ring {
	struct tern_ring_label label;

	TERN_APART _Atomic uint32_t consumed; /* a position */
	_Atomic uint32_t refusal;	      /* the writer clears it */

	/* The reader polls this ring, and the opposite one's consumed: no doorbell is needed. */
	TERN_APART _Atomic uint32_t polled;
	_Atomic uint32_t can_pull;
	_Atomic uint32_t closed; /* no block is read again */

	TERN_APART _Atomic uint32_t pulls;     /* counts the starts and ends of copies */
	struct iovec sources[TERN_PULL_BATCH]; /* see pull.c */

	TERN_APART struct tern_ring_line lines[TERN_RING_LINES];
};

struct tern_doorbell {
	_Atomic uint64_t rung[TERN_DOORBELL_WORDS];
	TERN_APART _Atomic uint32_t asleep; /* whoever clears it wakes the owner */
};

_Static_assert(sizeof(struct tern_ring_line) == TERN_LINE, "a small frame is one cache line");
_Static_assert(sizeof(struct tern_ring) == 8192, "a ring fills its pages");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "no lock is shared between processes");

/* One side's private place in a ring. A position counts lines, modulo 2^32. */
struct tern_ring_cursor {
	uint32_t position, index;
};

static inline uint32_t tern_ring_lines_for(size_t body_len)
{
	return (TERN_RING_HEAD_SIZE + body_len + TERN_LINE - 1) / TERN_LINE;
}

static inline uint8_t *tern_ring_body(struct tern_ring *ring, uint32_t index)
{
	return (uint8_t *)ring->lines + (size_t)index * TERN_LINE + TERN_RING_HEAD_SIZE;
}

static inline void tern_ring_advance(struct tern_ring_cursor *cursor, uint32_t lines)
{
	cursor->position += lines;
	cursor->index += lines;
	if (cursor->index == TERN_RING_LINES)
		cursor->index = 0;
}

/* Makes sure that no frame seems to start at the cursor. */
static inline void tern_ring_end_at(struct tern_ring *ring, const struct tern_ring_cursor *cursor)
{
	_Atomic uint32_t *stamp = &ring->lines[cursor->index].stamp;

	/* It almost never does, and reading leaves the line in the reader's cache. */
	if (tern_unlikely(atomic_load_explicit(stamp, memory_order_relaxed) == cursor->position))
		atomic_store_explicit(stamp, ~cursor->position, memory_order_relaxed);
}

/*
 * Moves the tail past a frame. The line after it must be free too, since old payload in it could
 * pass for the next stamp.
 */
static inline void tern_ring_append(struct tern_ring *ring, struct tern_ring_cursor *tail,
				    uint32_t lines)
{
	tern_ring_advance(tail, lines);
	tern_ring_end_at(ring, tail);
}

/* Hands over a frame that has been appended. The reader takes none before all earlier ones. */
static inline void tern_ring_publish(struct tern_ring *ring, const struct tern_ring_cursor *frame)
{
	atomic_store_explicit(&ring->lines[frame->index].stamp, frame->position,
			      memory_order_release);
}

static inline bool tern_ring_has_frame(struct tern_ring *ring, const struct tern_ring_cursor *head)
{
	return atomic_load_explicit(&ring->lines[head->index].stamp, memory_order_acquire) ==
	       head->position;
}

/* The reader is done with all before position, and with the blocks that those frames named. */
static inline void tern_ring_consume(struct tern_ring *ring, uint32_t position)
{
	atomic_store_explicit(&ring->consumed, position, memory_order_release);
}

static inline uint32_t tern_ring_consumed(struct tern_ring *ring)
{
	return atomic_load_explicit(&ring->consumed, memory_order_acquire);
}

/* Follows tern_ring_consume. The reader then leaves the ring alone while tern_ring_refusal holds.
 */
static inline void tern_ring_refuse(struct tern_ring *ring, enum tern_ring_refusal why)
{
	atomic_store_explicit(&ring->refusal, why, memory_order_release);
}

/* The writer reads this before tern_ring_consumed, which is then the refused frame's position. */
static inline uint32_t tern_ring_refusal(struct tern_ring *ring)
{
	return atomic_load_explicit(&ring->refusal, memory_order_acquire);
}

/* Answers a refusal. The writer has moved its tail back to the refused frame. */
static inline void tern_ring_rewind(struct tern_ring *ring, const struct tern_ring_cursor *tail)
{
	tern_ring_end_at(ring, tail);
	atomic_store_explicit(&ring->refusal, TERN_REFUSED_NOTHING, memory_order_release);
}

/*
 * Each side stores, passes this, and loads what the other stores, so at least one sees the other:
 * a frame or an ack against polled, a doorbell's bit against asleep, a withdrawal against pulls.
 */
static inline void tern_ring_barrier(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}

/* Call after publishing or consuming. False if the reader of this ring will see that by itself. */
static inline bool tern_ring_needs_doorbell(struct tern_ring *ring)
{
	tern_ring_barrier();
	return !atomic_load_explicit(&ring->polled, memory_order_relaxed);
}

static inline void tern_ring_start_polling(struct tern_ring *ring)
{
	atomic_store_explicit(&ring->polled, true, memory_order_relaxed);
}

/* The reader must then look once more. */
static inline void tern_ring_stop_polling(struct tern_ring *ring)
{
	atomic_store_explicit(&ring->polled, false, memory_order_relaxed);
	tern_ring_barrier();
}

/* True if the owner sleeps, and it falls to us to wake it. */
static inline bool tern_doorbell_ring(struct tern_doorbell *doorbell, uint32_t bit)
{
	atomic_fetch_or_explicit(&doorbell->rung[bit / 64], UINT64_C(1) << bit % 64,
				 memory_order_release);
	tern_ring_barrier();
	return atomic_load_explicit(&doorbell->asleep, memory_order_relaxed) &&
	       atomic_exchange_explicit(&doorbell->asleep, false, memory_order_relaxed);
}

static inline bool tern_doorbell_is_rung(struct tern_doorbell *doorbell, uint32_t word)
{
	return atomic_load_explicit(&doorbell->rung[word], memory_order_relaxed);
}

/* Takes the bits of one word. */
static inline uint64_t tern_doorbell_answer(struct tern_doorbell *doorbell, uint32_t word)
{
	return atomic_exchange_explicit(&doorbell->rung[word], 0, memory_order_acquire);
}

/* The owner, which polls no ring, may sleep if no word is rung after this. */
static inline void tern_doorbell_sleep(struct tern_doorbell *doorbell)
{
	atomic_store_explicit(&doorbell->asleep, true, memory_order_relaxed);
	tern_ring_barrier();
}

/* True if a peer has set out to wake the owner. */
static inline bool tern_doorbell_wake(struct tern_doorbell *doorbell)
{
	return !atomic_exchange_explicit(&doorbell->asleep, false, memory_order_relaxed);
}

/* The reader brackets each copy from the writer's memory, with its own count of both calls. */
static inline void tern_ring_begin_pull(struct tern_ring *ring, uint32_t *count)
{
	atomic_store_explicit(&ring->pulls, ++*count, memory_order_release);
	tern_ring_barrier();
}

/* All that was copied for a frame that is still offered after this was read in time. */
static inline void tern_ring_end_pull(struct tern_ring *ring, uint32_t *count)
{
	atomic_store_explicit(&ring->pulls, ++*count, memory_order_release);
	tern_ring_barrier();
}

static inline bool tern_ring_is_offered(struct tern_ring *ring, uint32_t index)
{
	return atomic_load_explicit(&ring->lines[index].pull_state, memory_order_relaxed) ==
	       TERN_PULL_OFFERED;
}

/* Odd while a copy is under way. */
static inline uint32_t tern_ring_pulls(struct tern_ring *ring)
{
	return atomic_load_explicit(&ring->pulls, memory_order_acquire);
}

/* After this, only a copy that is under way can read the frame's memory. */
static inline void tern_ring_withdraw_pull(struct tern_ring *ring, uint32_t index)
{
	atomic_store_explicit(&ring->lines[index].pull_state, TERN_PULL_WITHDRAWN,
			      memory_order_relaxed);
	tern_ring_barrier();
}
