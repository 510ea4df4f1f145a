#include "transport/auth.h"

#include <sodium.h>

_Static_assert(crypto_auth_hmacsha512256_BYTES == TERN_MAC_SIZE, "the MAC fills its field");

void tern_auth_init(struct tern_auth *auth, const void *key, size_t key_len)
{
	static const unsigned char purpose[] = "tern job key, version 1";
	static const unsigned char psk_purpose[] = "tern session key, version 1";

	auth->keyed = key_len;
	if (!key_len)
		return;
	crypto_generichash(auth->key, sizeof(auth->key), key, key_len, purpose,
			   sizeof(purpose) - 1);
	crypto_generichash(auth->psk, sizeof(auth->psk), key, key_len, psk_purpose,
			   sizeof(psk_purpose) - 1);
	sodium_stackzero(TERN_CRYPTO_STACK_BYTES);
}

static void compute(const struct tern_auth *auth, const struct tern_auth_context *context,
		    const uint8_t *packet, size_t len, uint8_t mac[TERN_MAC_SIZE])
{
	crypto_auth_hmacsha512256_state state;
	uint8_t values[32], *at = values;

	tern_put(&at, context->prover_id, 8);
	tern_put(&at, context->prover_incarnation, 8);
	tern_put(&at, context->verifier_id, 8);
	tern_put(&at, context->verifier_incarnation, 8);
	crypto_auth_hmacsha512256_init(&state, auth->key, sizeof(auth->key));
	crypto_auth_hmacsha512256_update(&state, values, sizeof(values));
	crypto_auth_hmacsha512256_update(&state, packet, len);
	crypto_auth_hmacsha512256_final(&state, mac);
	sodium_memzero(&state, sizeof(state));
}

void tern_auth_sign(const struct tern_auth *auth, const struct tern_auth_context *context,
		    uint8_t *packet, size_t len)
{
	if (auth->keyed)
		compute(auth, context, packet, len, packet + len);
}

bool tern_auth_check(const struct tern_auth *auth, const struct tern_auth_context *context,
		     const uint8_t *packet, size_t len)
{
	uint8_t mac[TERN_MAC_SIZE];

	if (!auth->keyed)
		return true;
	compute(auth, context, packet, len, mac);
	return !sodium_memcmp(mac, packet + len, sizeof(mac));
}
