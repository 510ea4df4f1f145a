/* The key schedule of an encrypted connection; docs/security.md specifies it. */
#pragma once
#include "cipher/cipher.h"
#include "transport/auth.h"

/* A key seals 2^22 packets: half of what RFC 9001 allows AES-GCM. */
#define TERN_KEY_EPOCH_SHIFT 22

/* Just below the first change of keys, so that every connection exercises one. */
#define TERN_FIRST_COUNTER ((UINT64_C(1) << TERN_KEY_EPOCH_SHIFT) - 64)

/* Forgeries that a connection may see: RFC 9001's limit for ChaCha20-Poly1305, the lower one. */
#define TERN_FORGERIES_MAX (UINT64_C(1) << 36)

/* An X25519 key pair. It belongs to one connection id, and to no other. */
struct tern_ephemeral {
	uint8_t secret[TERN_PUBLIC_KEY_SIZE];
	uint8_t public_key[TERN_PUBLIC_KEY_SIZE];
};

/* One end of a handshake, as its hello told. */
struct tern_party {
	uint64_t id, incarnation;
	struct tern_key_share share;
};

/* All that an idle connection keeps. */
struct tern_session {
	uint8_t secret[32];
	uint64_t tx_counter; /* the next to use */
	uint64_t rx_counter; /* above all that have been accepted */
	uint64_t forgeries : 48;
	uint64_t tx_side : 1, rx_side : 1; /* they differ, unless an endpoint talks to itself */
};

void tern_session_draw(struct tern_ephemeral *ephemeral, uint64_t (*random)(void *context),
		       void *context);

/* The best cipher that two shares' masks have in common, or TERN_CIPHER_NONE. */
enum tern_cipher_id tern_session_cipher(uint8_t ours, uint8_t theirs);

/* Both ends get the same secret, whichever of them asked. False if the peer's key is of low order.
 */
bool tern_session_agree(struct tern_session *session, const struct tern_auth *auth,
			const struct tern_ephemeral *ephemeral, const struct tern_party *ours,
			const struct tern_party *theirs);

void tern_session_wipe(struct tern_session *session);

/* The key of one side's packet with this counter. */
void tern_session_key(const struct tern_session *session, const struct tern_cipher *cipher,
		      uint8_t side, uint64_t counter, struct tern_cipher_key *expanded);
