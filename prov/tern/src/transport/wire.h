/*
 * The packet codec; docs/protocol.md has the layouts. Readers check every length, and return false
 * for what is malformed. Writers trust their caller to have room.
 */
#pragma once
#include "channel/frame.h"
#include "link/link.h"
#include "util/bytes.h"

#define TERN_WIRE_VERSION 1

/* The prefix, and the numbers of REQUEST and REFUSE, are the same in every version. */
enum tern_packet_type {
	TERN_PKT_REQUEST = 1,
	TERN_PKT_REFUSE,
	TERN_PKT_RESPONSE,
	TERN_PKT_CONFIRM,
	TERN_PKT_RESET,
	/* These have a header and frames... */
	TERN_PKT_DATA,
	TERN_PKT_FRAGMENT,
	/* ...and these a header and a control body. */
	TERN_PKT_ACK,
	TERN_PKT_GOODBYE,
	TERN_PKT_GOODBYE_ACK,
	TERN_PKT_RETIRE,
	TERN_PKT_RETIRE_YES,
	TERN_PKT_RETIRE_NO,
	/* A ping and its ack, whose control body is followed by a struct tern_challenge. */
	TERN_PKT_CHALLENGE,
	TERN_PKT_ANSWER,
	/* Whether an encrypted connection still exists, and the signed answer that it does not. */
	TERN_PKT_QUERY,
	TERN_PKT_GONE,
};

/* Added to the type of a packet with a header, if all after its prefix is encrypted. */
#define TERN_PKT_SEALED 0x80

enum tern_header_flag {
	TERN_HDR_RECORDS = 1 << 0, /* holds records, so it is delivered by order */
	TERN_HDR_MORE = 1 << 1,	   /* more follows at once: no ack needed yet */
	TERN_HDR_ACK_NOW = 1 << 2,
	TERN_HDR_RESEND = 1 << 3,   /* sent again because later packets arrived */
	TERN_HDR_PROBE = 1 << 4,    /* data: sent again after silence; ack: report my size */
	TERN_HDR_ECHO = 1 << 5,	    /* echo and delay_us are set */
	TERN_HDR_GAPS = 1 << 6,	    /* more has arrived than this packet acknowledges */
	TERN_HDR_STALLED = 1 << 7,  /* out of room for your packets: keep backing off */
	TERN_HDR_UNMARKED = 1 << 8, /* send me nothing that is marked ECN-capable */
};

/*
 * A path's label is its sender's rail and source port, in 3 and 4 bits. It is in the top bits of a
 * header's flags, and in the second byte of a hello's features. The first path's is 0.
 */
#define TERN_HDR_LABEL_SHIFT 9
#define TERN_HELLO_LABEL_SHIFT 8
#define TERN_LABEL_MASK 0x7f
#define TERN_LABEL(rail, port) ((rail)*TERN_SOURCE_PORTS + (port))
#define TERN_LABEL_RAIL(label) ((label) / TERN_SOURCE_PORTS)
#define TERN_LABEL_PORT(label) ((label) % TERN_SOURCE_PORTS)
_Static_assert(TERN_LABEL(TERN_RAILS_MAX, 0) == TERN_LABEL_MASK + 1, "labels fill their bits");

enum tern_feature {
	TERN_FEATURE_KEYED = 1 << 0,
	TERN_FEATURE_MATCH_GRANT = 1 << 1, /* honours TERN_REC_ON_MATCH */
	TERN_FEATURE_SHORTCUT = 1 << 2,	   /* has one, whose tag is in the upper half */
	TERN_FEATURE_COLLECTIVES = 1 << 3, /* knows the records of collectives */
	TERN_FEATURE_PATHS = 1 << 4,	   /* reads labels, and answers challenges */
	TERN_FEATURE_ENCRYPTS = 1 << 5,	   /* a key share follows the hello */
};

#define TERN_SHORTCUT_TAG_SHIFT 16

/* What every endpoint of this release offers. */
#define TERN_FEATURES (TERN_FEATURE_MATCH_GRANT | TERN_FEATURE_COLLECTIVES | TERN_FEATURE_PATHS)

enum tern_refusal {
	TERN_REFUSE_VERSION = 1,
	TERN_REFUSE_KEY
};

/* A further byte after TERN_REFUSE_KEY: the key is right, but the request offers no encryption. */
#define TERN_REFUSE_PLAINTEXT 1

/* Other frame types are records, which ops/ defines. */
enum {
	TERN_FRAME_PADDING = 0, /* this byte and the rest of the packet */
	TERN_FRAME_BULK = 1,
};

#define TERN_PREFIX_SIZE 12
#define TERN_HEADER_SIZE 36
#define TERN_CONTROL_SIZE (TERN_HEADER_SIZE + 10)
#define TERN_FRAME_HEAD_SIZE 3
#define TERN_BULK_HEAD_SIZE (TERN_FRAME_HEAD_SIZE + 10)
#define TERN_FRAGMENT_HEAD_SIZE 4
#define TERN_TRAILER_MAX 32 /* of tern_conn.trailer_size */
/* The data in each fragment but the last, which fills the smallest datagram. */
#define TERN_FRAGMENT_SIZE(overhead) (TERN_DATAGRAM_MIN - (overhead)-TERN_FRAGMENT_HEAD_SIZE)
#define TERN_BODY_MAX (TERN_DATAGRAM_MAX - TERN_HEADER_SIZE)
#define TERN_MAC_SIZE 32
#define TERN_HELLO_SIGNED_SIZE (TERN_PREFIX_SIZE + 31 + TERN_ADDR_MAX)
#define TERN_HELLO_SIZE (TERN_HELLO_SIGNED_SIZE + TERN_MAC_SIZE)
#define TERN_PUBLIC_KEY_SIZE 32
#define TERN_ADDRESSEE_OFFSET (TERN_HELLO_SIZE + 1 + TERN_PUBLIC_KEY_SIZE)
#define TERN_SHARE_SIGNED_SIZE (TERN_ADDRESSEE_OFFSET + TERN_ADDR_MAX)
#define TERN_HELLO_WITH_SHARE_SIZE (TERN_SHARE_SIGNED_SIZE + TERN_MAC_SIZE)
#define TERN_CONFIRM_SIZE (TERN_PREFIX_SIZE + TERN_MAC_SIZE)
#define TERN_REFUSE_SIZE (TERN_PREFIX_SIZE + 1)
#define TERN_RESET_SIZE (TERN_PREFIX_SIZE + 17)
#define TERN_GONE_SIZE (TERN_RESET_SIZE + TERN_ADDR_MAX + TERN_MAC_SIZE)
#define TERN_QUERY_SIZE TERN_GONE_SIZE /* padded, so that its answer is no larger */

/* Selective ranges in one ack, and so the gaps that a receiver tracks. */
#define TERN_RANGES_MAX 224
_Static_assert(TERN_CONTROL_SIZE + 4 * TERN_RANGES_MAX + TERN_ADDR_MAX + TERN_TRAILER_MAX <=
		       TERN_DATAGRAM_MIN,
	       "an ack fits the smallest datagram");

/* How far a sender may run ahead of the cumulative ack. 16-bit offsets and orders must span it. */
#define TERN_SPAN_PKTS 32000

/* Counters start just below their wrap, so that every connection exercises it. */
#define TERN_FIRST_SEQ UINT32_C(0xffffff00)
#define TERN_FIRST_ORDER UINT16_C(0xffc0)

#define TERN_STAMP_SHIFT 6 /* a stamp counts 64 ns ticks */
#define TERN_DELAY_UNKNOWN UINT16_MAX

/* A connection id is its owner's peer slot under 42 random bits. */
#define TERN_SLOT_BITS 22
#define TERN_SLOT_MASK ((UINT64_C(1) << TERN_SLOT_BITS) - 1)

/* The id on packets names both halves, so that neither is accepted from another peer. */
static inline uint64_t tern_wire_pair_id(uint64_t receiver_id, uint64_t sender_id)
{
	return receiver_id + 2 * (sender_id & ~TERN_SLOT_MASK);
}

static inline bool tern_seq_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

struct tern_prefix {
	uint8_t version, type;
	uint16_t len; /* of the whole packet */
	uint64_t id;
};

struct tern_header {
	uint16_t flags;
	uint16_t order; /* how many packets with records came before; RETIRE*: the attempt */
	uint32_t seq;
	uint32_t ack; /* every packet before this one has been delivered */
	uint32_t stamp;
	uint32_t echo;	   /* the latest stamp received */
	uint16_t delay_us; /* since that packet reached this host */
	uint16_t window_kib;
};

struct tern_range {
	uint32_t start, end; /* end is excluded */
};

struct tern_name {
	const uint8_t *bytes;
	uint8_t len;
};

/* The counts are those since the last control packet. */
struct tern_control {
	uint16_t marked_pkts;	   /* with ECN CE */
	uint16_t spurious_resends; /* duplicates flagged RESEND */
	uint16_t spurious_probes;  /* duplicates flagged PROBE */
	uint16_t probed_size;	   /* the largest size probe */
	uint8_t range_count;
	const struct tern_range *ranges; /* ascending, none before the header's ack */
	struct tern_name name;		 /* the sender's; may be empty */
};

struct tern_key_share {
	uint8_t ciphers; /* a bit for each enum tern_cipher_id */
	uint8_t public_key[TERN_PUBLIC_KEY_SIZE];
};

/* REQUEST and RESPONSE. The prefix has the requester's id in both. */
struct tern_hello {
	uint64_t id, incarnation, age_ns;
	uint32_t features;
	uint16_t max_datagram;
	struct tern_name name;
	uint8_t context_index; /* in the last byte of the name's field, unless the name fills it */
};

struct tern_challenge {
	uint64_t nonce;
	uint8_t rail_count; /* the sender's; 0 if it has only its name */
	struct tern_named_rail {
		struct tern_name name;
		uint32_t speed_mbps;
		uint16_t max_datagram;
	} rails[TERN_RAILS_MAX];
};

#define TERN_CHALLENGE_MAX (9 + TERN_RAILS_MAX * (7 + TERN_ADDR_MAX))
_Static_assert(TERN_CONTROL_SIZE + TERN_ADDR_MAX + TERN_CHALLENGE_MAX + TERN_TRAILER_MAX <=
		       TERN_DATAGRAM_MIN,
	       "a challenge, which has no ranges, fits the smallest datagram");

struct tern_reset {
	uint64_t incarnation, age_ns;
	struct tern_name name;
};

struct tern_query {
	uint64_t nonce;
	uint8_t port; /* the number in its path's label */
	struct tern_name name;
};

struct tern_fragment {
	uint16_t body_len, index;
	const uint8_t *data;
	uint32_t len;
};

static inline void tern_wire_put_prefix(uint8_t *at, uint8_t type, size_t len, uint64_t id)
{
	tern_put(&at, TERN_WIRE_VERSION, 1);
	tern_put(&at, type, 1);
	tern_put(&at, len, 2);
	tern_put(&at, id, 8);
}

/* len is what is left of the datagram, which may hold further packets. */
static inline bool tern_wire_get_prefix(const uint8_t *at, size_t len, struct tern_prefix *prefix)
{
	if (len < TERN_PREFIX_SIZE)
		return false;
	prefix->version = tern_get(&at, 1);
	prefix->type = tern_get(&at, 1);
	prefix->len = tern_get(&at, 2);
	prefix->id = tern_get(&at, 8);
	return prefix->len >= TERN_PREFIX_SIZE && prefix->len <= tern_min(len, TERN_DATAGRAM_MAX);
}

/* The id of a packet of ours that ICMP quotes, perhaps cut short. */
bool tern_wire_get_quoted_id(const uint8_t *quote, size_t len, uint64_t *id);

static inline void tern_wire_put_header(uint8_t *packet, const struct tern_header *header)
{
	uint8_t *at = packet + TERN_PREFIX_SIZE;

	tern_put(&at, header->flags, 2);
	tern_put(&at, header->order, 2);
	tern_put(&at, header->seq, 4);
	tern_put(&at, header->ack, 4);
	tern_put(&at, header->stamp, 4);
	tern_put(&at, header->echo, 4);
	tern_put(&at, header->delay_us, 2);
	tern_put(&at, header->window_kib, 2);
}

static inline bool tern_wire_get_header(const uint8_t *packet, size_t len,
					struct tern_header *header)
{
	const uint8_t *at = packet + TERN_PREFIX_SIZE;

	if (len < TERN_HEADER_SIZE)
		return false;
	header->flags = tern_get(&at, 2);
	header->order = tern_get(&at, 2);
	header->seq = tern_get(&at, 4);
	header->ack = tern_get(&at, 4);
	header->stamp = tern_get(&at, 4);
	header->echo = tern_get(&at, 4);
	header->delay_us = tern_get(&at, 2);
	header->window_kib = tern_get(&at, 2);
	return true;
}

static inline size_t tern_wire_control_size(const struct tern_control *control)
{
	return TERN_CONTROL_SIZE + 4 * (size_t)control->range_count + control->name.len;
}

/* ack is the header's. Reading stores the ranges in room. */
void tern_wire_put_control(uint8_t *packet, uint32_t ack, const struct tern_control *control);
bool tern_wire_get_control(const uint8_t *packet, size_t len, uint32_t ack,
			   struct tern_control *control, struct tern_range room[TERN_RANGES_MAX]);

/* The MAC that ends a hello is written as zeroes. */
void tern_wire_put_hello(uint8_t *packet, const struct tern_hello *hello);
bool tern_wire_get_hello(const uint8_t *packet, size_t len, struct tern_hello *hello);

/* These take the whole hello, which has TERN_FEATURE_ENCRYPTS. Its addressee and a MAC follow. */
void tern_wire_put_share(uint8_t *packet, const struct tern_key_share *share);
bool tern_wire_get_share(const uint8_t *packet, size_t len, struct tern_key_share *share);

/* These take what follows the control body. Writing returns the length. */
size_t tern_wire_put_challenge(uint8_t *tail, const struct tern_challenge *challenge);
bool tern_wire_get_challenge(const uint8_t *tail, size_t len, struct tern_challenge *challenge);

void tern_wire_put_reset(uint8_t *packet, const struct tern_reset *reset);
bool tern_wire_get_reset(const uint8_t *packet, size_t len, struct tern_reset *reset);

void tern_wire_put_query(uint8_t *packet, const struct tern_query *query);
bool tern_wire_get_query(const uint8_t *packet, size_t len, struct tern_query *query);

/* The next three take what follows the header. */
void tern_wire_put_fragment(uint8_t *body, const struct tern_fragment *fragment);
bool tern_wire_get_fragment(const uint8_t *body, size_t len, size_t overhead,
			    struct tern_fragment *fragment);

/*
 * Whether a body is at most one bulk frame, then records exactly if the flags say so, then padding.
 * The frame readers below rely on it.
 */
bool tern_wire_check_frames(const uint8_t *body, size_t len, uint16_t header_flags);

static inline void tern_wire_put_frame_head(uint8_t **at, uint8_t type, size_t len)
{
	tern_put(at, type, 1);
	tern_put(at, len, 2);
}

/* False at the end of the frames. */
static inline bool tern_wire_next_frame(const uint8_t **at, const uint8_t *end,
					struct tern_frame *frame)
{
	if (*at == end || **at == TERN_FRAME_PADDING)
		return false;
	frame->type = tern_get(at, 1);
	frame->len = tern_get(at, 2);
	frame->body = *at;
	*at += frame->len;
	return true;
}

static inline bool tern_wire_is_bulk(uint8_t frame_type)
{
	return (frame_type & ~TERN_FRAME_WITHDRAWN) == TERN_FRAME_BULK;
}

/*
 * For a well-formed DATA packet that is one bulk frame alone: whether next, for which there is as
 * much room, differs from it only by being the next in sequence, and in its stamp, offset and data.
 */
static inline bool tern_wire_follows(const uint8_t *packet, const uint8_t *next)
{
	enum {
		SEQ = TERN_PREFIX_SIZE + 4,
		ACK = SEQ + 4,
		ECHO = ACK + 8,
		OFFSET = TERN_HEADER_SIZE + TERN_FRAME_HEAD_SIZE + 4,
	};
	const uint8_t *seq = packet + SEQ, *next_seq = next + SEQ;

	return !memcmp(packet, next, SEQ) && !memcmp(packet + ACK, next + ACK, 4) &&
	       !memcmp(packet + ECHO, next + ECHO, OFFSET - ECHO) &&
	       (uint32_t)(tern_get(&next_seq, 4) - tern_get(&seq, 4)) == 1;
}

/* Leaves *at where the data goes. */
static inline void tern_wire_put_bulk_head(uint8_t **at, const struct tern_bulk *bulk)
{
	tern_wire_put_frame_head(at, TERN_FRAME_BULK | (bulk->withdrawn ? TERN_FRAME_WITHDRAWN : 0),
				 TERN_BULK_HEAD_SIZE - TERN_FRAME_HEAD_SIZE + bulk->len);
	tern_put(at, bulk->id, 4);
	tern_put(at, bulk->offset, 6);
}

static inline void tern_wire_get_bulk(const struct tern_frame *frame, struct tern_bulk *bulk)
{
	const uint8_t *at = frame->body;

	bulk->id = tern_get(&at, 4);
	bulk->offset = tern_get(&at, 6);
	bulk->data = at;
	bulk->len = frame->len - (TERN_BULK_HEAD_SIZE - TERN_FRAME_HEAD_SIZE);
	bulk->withdrawn = frame->type & TERN_FRAME_WITHDRAWN;
}
