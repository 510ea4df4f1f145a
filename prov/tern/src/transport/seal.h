/*
 * Sealing and opening the packets of an encrypted connection. The prefix stays in the clear, and
 * the counter and the tag follow the rest.
 */
#pragma once
#include "transport/replay.h"
#include "transport/state.h"

#define TERN_SEAL_SIZE (8 + TERN_CIPHER_TAG_SIZE)
_Static_assert(TERN_SEAL_SIZE <= TERN_TRAILER_MAX, "the seal is a trailer");

/* What only an active connection keeps. */
struct tern_seal {
	struct tern_cipher_key tx_key, rx_key;
	uint64_t tx_epoch, rx_epoch; /* of those keys; UINT64_MAX until they are needed */
	const struct tern_cipher *cipher;
	struct tern_session *session;
	void *block; /* from malloc, which aligns too little for the keys */
	struct tern_replay replay;
};

struct tern_seal *tern_seal_make(struct tern_active_conn *active);

/* For a connection with a session. NULL without memory. */
static inline struct tern_seal *tern_seal_of(struct tern_active_conn *active)
{
	return tern_likely(active->seal.state) ? active->seal.state : tern_seal_make(active);
}

/* Wipes and frees it, if there is one. */
void tern_seal_clear(struct tern_active_conn *active);

/*
 * Makes a packet of len bytes, whose prefix is written, under the next counter. plain is the same
 * packet in the clear, but for its prefix and trailer.
 */
void tern_seal_packet(struct tern_seal *seal, uint8_t *packet, const uint8_t *plain, size_t len);

enum tern_opened {
	TERN_OPENED,
	TERN_OPENED_REPLAY,
	TERN_OPENED_FORGERY,
};

/*
 * The reverse, for a packet with room for a header and a seal. The connection may be idle. Nothing
 * changes but the count of forgeries and which key is at hand, until the packet is accepted.
 */
enum tern_opened tern_seal_open(const struct tern_transport *transport,
				const struct tern_conn *conn, const uint8_t *packet, uint8_t *plain,
				size_t len);

/* From now on the packet, which has opened, is a replay. False without memory. */
bool tern_seal_accept(struct tern_active_conn *active, const uint8_t *packet, size_t len);
