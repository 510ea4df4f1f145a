#include "transport/session.h"

#include <sodium.h>

_Static_assert(crypto_scalarmult_BYTES == TERN_PUBLIC_KEY_SIZE &&
		       crypto_scalarmult_SCALARBYTES == TERN_PUBLIC_KEY_SIZE,
	       "X25519 fills its fields");

#define PARTY_SIZE (TERN_PUBLIC_KEY_SIZE + 17)

void tern_session_draw(struct tern_ephemeral *ephemeral, uint64_t (*random)(void *context),
		       void *context)
{
	for (uint8_t *at = ephemeral->secret; at < ephemeral->secret + sizeof(ephemeral->secret);)
		tern_put(&at, random(context), 8);
	crypto_scalarmult_base(ephemeral->public_key, ephemeral->secret);
	sodium_stackzero(TERN_CRYPTO_STACK_BYTES);
}

enum tern_cipher_id tern_session_cipher(uint8_t ours, uint8_t theirs)
{
	for (enum tern_cipher_id id = TERN_CIPHER_NONE + 1; id < TERN_CIPHER_COUNT; id++)
		if ((ours & theirs) >> id & 1)
			return id;
	return TERN_CIPHER_NONE;
}

static void put_party(uint8_t *at, const struct tern_party *party)
{
	memcpy(at, party->share.public_key, TERN_PUBLIC_KEY_SIZE);
	at += TERN_PUBLIC_KEY_SIZE;
	tern_put(&at, party->id, 8);
	tern_put(&at, party->incarnation, 8);
	tern_put(&at, party->share.ciphers, 1);
}

bool tern_session_agree(struct tern_session *session, const struct tern_auth *auth,
			const struct tern_ephemeral *ephemeral, const struct tern_party *ours,
			const struct tern_party *theirs)
{
	uint8_t own[PARTY_SIZE], other[PARTY_SIZE], input[TERN_PUBLIC_KEY_SIZE + 2 * PARTY_SIZE];
	int order;

	if (crypto_scalarmult(input, ephemeral->secret, theirs->share.public_key))
		return false;
	put_party(own, ours);
	put_party(other, theirs);
	/* Crossed handshakes have no initiator, so the sides go by the order of their bytes. */
	order = memcmp(own, other, PARTY_SIZE);
	*session = (struct tern_session){ .tx_counter = TERN_FIRST_COUNTER,
					  .rx_counter = TERN_FIRST_COUNTER,
					  .tx_side = order > 0,
					  .rx_side = order < 0 };
	memcpy(input + TERN_PUBLIC_KEY_SIZE, order < 0 ? own : other, PARTY_SIZE);
	memcpy(input + TERN_PUBLIC_KEY_SIZE + PARTY_SIZE, order < 0 ? other : own, PARTY_SIZE);
	crypto_generichash(session->secret, sizeof(session->secret), input, sizeof(input),
			   auth->psk, sizeof(auth->psk));
	sodium_memzero(input, sizeof(input));
	sodium_stackzero(TERN_CRYPTO_STACK_BYTES);
	return true;
}

void tern_session_wipe(struct tern_session *session)
{
	sodium_memzero(session, sizeof(*session));
}

void tern_session_key(const struct tern_session *session, const struct tern_cipher *cipher,
		      uint8_t side, uint64_t counter, struct tern_cipher_key *expanded)
{
	uint8_t input[9], *at = input, key[TERN_CIPHER_KEY_SIZE];

	tern_put(&at, side, 1);
	tern_put(&at, counter >> TERN_KEY_EPOCH_SHIFT, 8);
	crypto_generichash(key, sizeof(key), input, sizeof(input), session->secret,
			   sizeof(session->secret));
	cipher->expand(expanded, key);
	sodium_memzero(key, sizeof(key));
	sodium_stackzero(TERN_CRYPTO_STACK_BYTES);
}
