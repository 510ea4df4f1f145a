/* Authenticated encryption of one packet, by whichever library does it fastest here. */
#pragma once
#include "util/base.h"

#define TERN_CIPHER_KEY_SIZE 32
#define TERN_CIPHER_NONCE_SIZE 12
#define TERN_CIPHER_TAG_SIZE 16

/* Best first. These numbers are on the wire. */
enum tern_cipher_id {
	TERN_CIPHER_NONE,
	TERN_CIPHER_AES_256_GCM,
	TERN_CIPHER_CHACHA20_POLY1305,
	TERN_CIPHER_COUNT,
};

/* A key as its cipher has expanded it. It is as secret as the key. */
struct tern_cipher_key {
	_Alignas(64) uint8_t bytes[1024];
};

/* in and out have len bytes each, and do not overlap. */
struct tern_cipher_job {
	uint8_t nonce[TERN_CIPHER_NONCE_SIZE];
	const uint8_t *associated;
	size_t associated_len;
	const uint8_t *in;
	uint8_t *out;
	size_t len;
};

/* The calls keep no state, and may run in any number of threads. */
struct tern_cipher {
	void (*expand)(struct tern_cipher_key *expanded, const uint8_t *key);
	void (*seal)(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     uint8_t *tag);
	/* False if the tag is wrong. out then holds nothing that may be used. */
	bool (*open)(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     const uint8_t *tag);
};

/*
 * NULL if this build or processor lacks the cipher. sodium_init has run. The first call picks the
 * faster of the other two.
 */
const struct tern_cipher *tern_cipher_find(enum tern_cipher_id id);
const struct tern_cipher *tern_cipher_from_ipsec_mb(enum tern_cipher_id id);
const struct tern_cipher *tern_cipher_from_sodium(enum tern_cipher_id id);

const char *tern_cipher_name(enum tern_cipher_id id);
