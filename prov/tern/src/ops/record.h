/* The codec of records, the frames that give operations their meaning; see docs/protocol.md. */
#pragma once
#include <rdma/fi_rma.h>

#include "channel/frame.h"
#include "channel/tx_item.h"
#include "ops/limits.h"
#include "util/bytes.h"

enum tern_record_kind {
	TERN_REC_SHORT = TERN_FIRST_RECORD_TYPE, /* a whole message of up to the inject size */
	TERN_REC_LONG,	/* a message's envelope, and the start of its payload */
	TERN_REC_GRANT, /* the receiver says how much of a LONG message to send */
	TERN_REC_CREDIT,
	TERN_REC_RETURN, /* gives back credit that is no longer needed */
	TERN_REC_WRITE,
	TERN_REC_READ,
	TERN_REC_ATOMIC,
	TERN_REC_REPLY, /* the status of a WRITE, READ or ATOMIC, and the start of any data */
	TERN_REC_COLLECTIVE_SHORT, /* these two are a SHORT and a LONG of the collective space */
	TERN_REC_COLLECTIVE_LONG,
};

/* A message matches only the receives of its own space. */
enum tern_space {
	TERN_SPACE_UNTAGGED,
	TERN_SPACE_TAGGED,
	TERN_SPACE_COLLECTIVE,
	TERN_SPACES
};

/* A frame's type is a kind and these flags. */
#define TERN_REC_KIND_MASK 0x0f
#define TERN_REC_TAGGED 0x10
#define TERN_REC_HAS_DATA 0x20
#define TERN_REC_ON_MATCH 0x40 /* LONG: always send a grant, and only once a receive matches */
#define TERN_REC_POSTED 0x40   /* GRANT: the receive was there before the message */

enum tern_status {
	TERN_STATUS_DONE,
	TERN_STATUS_STREAMING, /* the data is read in place; a second REPLY has the status */
	TERN_STATUS_BAD_KEY,
	TERN_STATUS_BAD_RANGE,
	TERN_STATUS_BAD_ACCESS,
	TERN_STATUS_UNSUPPORTED,
	TERN_STATUS_WITHDRAWN,
};

/* Transfer ids are chosen by the initiator. Bulk frames that flow back to it set this bit. */
#define TERN_ID_RETURNING (UINT32_C(1) << 31)

#define TERN_RANGE_WIRE_SIZE 22
#define TERN_RECORD_FIELDS_MAX (16 + TERN_RMA_IOV_LIMIT * TERN_RANGE_WIRE_SIZE)
#define TERN_GRANT_SIZE 10
#define TERN_CREDIT_SIZE 8
#define TERN_REPLY_SIZE 5

_Static_assert(TERN_RECORD_FIELDS_MAX + 2 * TERN_ATOMIC_SIZE <= TERN_RECORD_HEAD_MAX,
	       "an atomic fits one frame");

enum tern_credit_kind {
	TERN_ENVELOPES,
	TERN_BYTES,
	TERN_CREDIT_KINDS
};

/* Only the fields of its kind are read or written. */
struct tern_record {
	uint8_t type;
	uint8_t status;		    /* REPLY */
	uint8_t form, datatype, op; /* ATOMIC */
	uint8_t range_count;	    /* WRITE, READ, ATOMIC */
	uint32_t id;		    /* all but SHORT, CREDIT and RETURN */
	uint32_t eager_len;	    /* LONG: what is sent without a grant */
	uint64_t tag, data;	    /* present if the type's flags say so; otherwise read as 0 */
	uint64_t len; /* LONG, GRANT; when reading, also SHORT's payload and the ranges' sum */
	const uint8_t *payload; /* when reading: the rest of the frame */
	uint32_t payload_len;
	uint32_t credit[TERN_CREDIT_KINDS];
	struct fi_rma_iov ranges[TERN_RMA_IOV_LIMIT];
};

static inline bool tern_record_is_collective(uint8_t type)
{
	return tern_unlikely((unsigned int)(type & TERN_REC_KIND_MASK) - TERN_REC_COLLECTIVE_SHORT <
			     2);
}

/* The collective kinds give SHORT and LONG. */
static inline enum tern_record_kind tern_record_kind(uint8_t type)
{
	static const uint8_t kinds[] = {
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, TERN_REC_SHORT, TERN_REC_LONG, 13, 14, 15
	};

	return kinds[type & TERN_REC_KIND_MASK];
}

static inline enum tern_space tern_record_space(uint8_t type)
{
	if (tern_record_is_collective(type))
		return TERN_SPACE_COLLECTIVE;
	return type & TERN_REC_TAGGED ? TERN_SPACE_TAGGED : TERN_SPACE_UNTAGGED;
}

static inline bool tern_record_wants_match(uint8_t type)
{
	return (type & (TERN_REC_KIND_MASK | TERN_REC_ON_MATCH)) ==
	       (TERN_REC_LONG | TERN_REC_ON_MATCH);
}

/* Writes the fields, and returns where the payload goes. */
uint8_t *tern_record_write(uint8_t *at, const struct tern_record *record);

/* False if the frame is of no known kind, or its lengths are impossible. */
bool tern_record_read(const struct tern_frame *frame, struct tern_record *record);

/* Initialises a tx item as a record with no payload, and encodes the record's fields into head. */
void tern_record_load(struct tern_tx_item *item, uint8_t *head, const struct tern_record *record);

/* Fills in the last field of a LONG record, which is known only once the message starts. */
static inline void tern_record_set_eager_len(uint8_t *head, size_t head_len, uint32_t eager_len)
{
	uint8_t *at = head + head_len - 4;

	tern_put(&at, eager_len, 4);
}
