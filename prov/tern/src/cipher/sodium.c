/* Both ciphers from libsodium. Its AES needs the processor's instructions for it. */
#include <sodium.h>
#include <string.h>

#include "cipher/cipher.h"

_Static_assert(sizeof(crypto_aead_aes256gcm_state) <= sizeof(struct tern_cipher_key),
	       "an expanded key fits");

static void aes_expand(struct tern_cipher_key *expanded, const uint8_t *key)
{
	crypto_aead_aes256gcm_beforenm((void *)expanded, key);
}

static void aes_seal(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     uint8_t *tag)
{
	crypto_aead_aes256gcm_encrypt_detached_afternm(job->out, tag, NULL, job->in, job->len,
						       job->associated, job->associated_len, NULL,
						       job->nonce, (const void *)key);
}

static bool aes_open(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     const uint8_t *tag)
{
	return !crypto_aead_aes256gcm_decrypt_detached_afternm(
		job->out, NULL, job->in, job->len, tag, job->associated, job->associated_len,
		job->nonce, (const void *)key);
}

static void chacha_expand(struct tern_cipher_key *expanded, const uint8_t *key)
{
	memcpy(expanded->bytes, key, TERN_CIPHER_KEY_SIZE);
}

static void chacha_seal(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
			uint8_t *tag)
{
	crypto_aead_chacha20poly1305_ietf_encrypt_detached(job->out, tag, NULL, job->in, job->len,
							   job->associated, job->associated_len,
							   NULL, job->nonce, key->bytes);
}

static bool chacha_open(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
			const uint8_t *tag)
{
	return !crypto_aead_chacha20poly1305_ietf_decrypt_detached(
		job->out, NULL, job->in, job->len, tag, job->associated, job->associated_len,
		job->nonce, key->bytes);
}

const struct tern_cipher *tern_cipher_from_sodium(enum tern_cipher_id id)
{
	static const struct tern_cipher aes = { aes_expand, aes_seal, aes_open };
	static const struct tern_cipher chacha = { chacha_expand, chacha_seal, chacha_open };

	if (id == TERN_CIPHER_AES_256_GCM && crypto_aead_aes256gcm_is_available())
		return &aes;
	return id == TERN_CIPHER_CHACHA20_POLY1305 ? &chacha : NULL;
}
