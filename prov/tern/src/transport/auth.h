/* Proof of the job key in the handshake. */
#pragma once
#include "transport/wire.h"

/* More than libsodium's hashes and X25519 take, and so what is wiped after they see a secret. */
#define TERN_CRYPTO_STACK_BYTES 4096

struct tern_auth {
	bool keyed;
	uint8_t key[32]; /* of the MACs */
	uint8_t psk[32]; /* goes into each session's secret */
};

/* What a proof covers besides its packet. Values that the prover does not know yet are 0. */
struct tern_auth_context {
	uint64_t prover_id, prover_incarnation;
	uint64_t verifier_id, verifier_incarnation;
};

/* key may have any length; 0 is no key. */
void tern_auth_init(struct tern_auth *auth, const void *key, size_t key_len);

/* The MAC follows the len bytes that it covers. Without a key none is written, and any passes. */
void tern_auth_sign(const struct tern_auth *auth, const struct tern_auth_context *context,
		    uint8_t *packet, size_t len);
bool tern_auth_check(const struct tern_auth *auth, const struct tern_auth_context *context,
		     const uint8_t *packet, size_t len);
