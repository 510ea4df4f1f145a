/* AES-256-GCM from libipsec-mb, which is several times as fast as libsodium's. */
#include <intel-ipsec-mb.h>
#include <pthread.h>
#include <sodium.h>

#include "cipher/cipher.h"

_Static_assert(sizeof(struct gcm_key_data) <= sizeof(struct tern_cipher_key),
	       "an expanded key fits");

/* The versions for this processor. They do not use the manager, which takes 200 KB. */
static aes_gcm_pre_t gcm_expand;
static aes_gcm_enc_dec_t gcm_encrypt, gcm_decrypt;

static void choose_versions(void)
{
	IMB_MGR *manager;

	if ((imb_get_feature_flags() & IMB_CPUFLAGS_SSE) != IMB_CPUFLAGS_SSE ||
	    !(manager = alloc_mb_mgr(0)))
		return;
	init_mb_mgr_auto(manager, NULL);
	if (!imb_get_errno(manager)) {
		gcm_expand = manager->gcm256_pre;
		gcm_encrypt = manager->gcm256_enc;
		gcm_decrypt = manager->gcm256_dec;
	}
	free_mb_mgr(manager);
}

static void aes_expand(struct tern_cipher_key *expanded, const uint8_t *key)
{
	gcm_expand(key, (void *)expanded);
}

static void run(aes_gcm_enc_dec_t direction, const struct tern_cipher_key *key,
		const struct tern_cipher_job *job, uint8_t *tag)
{
	struct gcm_context_data context;

	direction((const void *)key, &context, job->out, job->in, job->len, job->nonce,
		  job->associated, job->associated_len, tag, TERN_CIPHER_TAG_SIZE);
}

static void aes_seal(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     uint8_t *tag)
{
	run(gcm_encrypt, key, job, tag);
}

/* The library only computes the tag. It starts out wrong, in case the library refuses the job. */
static bool aes_open(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     const uint8_t *tag)
{
	uint8_t expected[TERN_CIPHER_TAG_SIZE];

	for (size_t i = 0; i < sizeof(expected); i++)
		expected[i] = ~tag[i];
	run(gcm_decrypt, key, job, expected);
	return !crypto_verify_16(expected, tag);
}

const struct tern_cipher *tern_cipher_from_ipsec_mb(enum tern_cipher_id id)
{
	static const struct tern_cipher aes = { aes_expand, aes_seal, aes_open };
	static pthread_once_t chosen = PTHREAD_ONCE_INIT;

	if (id != TERN_CIPHER_AES_256_GCM)
		return NULL;
	pthread_once(&chosen, choose_versions);
	return gcm_expand ? &aes : NULL;
}
