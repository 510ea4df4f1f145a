#include "sim/cipher.h"

#include "sim/memory.h"
#include "sim/world.h"

#define BUCKETS 4096
#define RECALLED 4096

/* Each library's expanded key starts with the key itself. */
struct use {
	struct use *next;
	uint8_t key[TERN_CIPHER_KEY_SIZE];
	uint64_t last_counter;
};

struct sealed {
	uint8_t tag[TERN_CIPHER_TAG_SIZE];
	uint8_t header[TERN_HEADER_SIZE];
};

static const struct tern_cipher *real[TERN_CIPHER_COUNT];
static struct use **uses;
static struct sealed *recalled;
static uint64_t keys_used;

void sim_ciphers_open(void)
{
	uses = NULL;
	recalled = NULL;
	keys_used = 0;
}

static uint32_t index_of(const uint8_t *bytes, uint32_t count)
{
	return tern_get(&bytes, 4) % count;
}

/* Stricter than is needed: a key's nonces must rise. */
static void note_use(const uint8_t *key, const uint8_t *nonce)
{
	struct use **bucket = &uses[index_of(key, BUCKETS)], *use = *bucket;
	uint64_t counter;

	SIM_CHECK(!tern_get(&nonce, 4), "a nonce is more than a counter");
	counter = tern_get(&nonce, 8);
	while (use && memcmp(use->key, key, sizeof(use->key)) != 0)
		use = use->next;
	SIM_CHECK(!use || counter > use->last_counter, "nonce %" PRIu64 " is used again", counter);
	if (!use) {
		use = sim_keep(sizeof(*use));
		memcpy(use->key, key, sizeof(use->key));
		use->next = *bucket;
		*bucket = use;
		keys_used++;
	}
	use->last_counter = counter;
}

static void seal(enum tern_cipher_id id, const struct tern_cipher_key *key,
		 const struct tern_cipher_job *job, uint8_t *tag)
{
	struct sealed *sealed;

	if (!uses) {
		uses = sim_keep(BUCKETS * sizeof(struct use *));
		recalled = sim_keep(RECALLED * sizeof(*recalled));
	}
	note_use(key->bytes, job->nonce);
	real[id]->seal(key, job, tag);
	sealed = &recalled[index_of(tag, RECALLED)];
	memcpy(sealed->tag, tag, sizeof(sealed->tag));
	memcpy(sealed->header + TERN_PREFIX_SIZE, job->in, TERN_HEADER_SIZE - TERN_PREFIX_SIZE);
}

static void seal_aes(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
		     uint8_t *tag)
{
	seal(TERN_CIPHER_AES_256_GCM, key, job, tag);
}

static void seal_chacha(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
			uint8_t *tag)
{
	seal(TERN_CIPHER_CHACHA20_POLY1305, key, job, tag);
}

const struct tern_cipher *sim_cipher(enum tern_cipher_id id)
{
	static struct tern_cipher watched[TERN_CIPHER_COUNT];

	real[id] = tern_cipher_find(id);
	if (!real[id])
		return NULL;
	watched[id] = *real[id];
	watched[id].seal = id == TERN_CIPHER_AES_256_GCM ? seal_aes : seal_chacha;
	return &watched[id];
}

uint64_t sim_cipher_keys_used(void)
{
	return keys_used;
}

bool sim_cipher_recall(const uint8_t *packet, size_t len, struct tern_header *header)
{
	const struct sealed *sealed;
	const uint8_t *tag;

	if (!recalled || len < TERN_HEADER_SIZE + TERN_CIPHER_TAG_SIZE)
		return false;
	tag = packet + len - TERN_CIPHER_TAG_SIZE;
	sealed = &recalled[index_of(tag, RECALLED)];
	return !memcmp(sealed->tag, tag, sizeof(sealed->tag)) &&
	       tern_wire_get_header(sealed->header, sizeof(sealed->header), header);
}
