/* What a channel delivers. The bytes are untrusted, and valid only during the upcall. */
#pragma once
#include "util/base.h"

/* Frame types below this are the channel's own. */
#define TERN_FIRST_RECORD_TYPE 2

/* A flag in a frame's type: the sender has left the payload out, and its transfer fails. */
#define TERN_FRAME_WITHDRAWN 0x80

/* The most pieces of memory that one transfer's payload is placed in. */
#define TERN_LOCATE_MAX 16

/* As a record: a tx item's type, and a body of its head and then the start of its payload. */
struct tern_frame {
	uint8_t type;
	uint16_t len;
	const uint8_t *body;
};

/* A later part of the payload of the tx item with this id. Parts arrive once each, in any order. */
struct tern_bulk {
	uint32_t id;
	uint64_t offset;
	const uint8_t *data; /* NULL if the channel has placed it */
	uint32_t len;
	bool withdrawn;
};
