#include "transport/seal.h"

#include <sodium.h>

struct tern_seal *tern_seal_make(struct tern_active_conn *active)
{
	const size_t alignment = _Alignof(struct tern_seal);
	uint8_t *block = malloc(sizeof(struct tern_seal) + alignment - 1);
	struct tern_seal *seal;

	if (!block)
		return NULL;
	seal = (void *)(block + -(uintptr_t)block % alignment);
	seal->tx_epoch = seal->rx_epoch = UINT64_MAX;
	seal->cipher = active->transport->config.ciphers[active->conn->cipher];
	seal->session = tern_conn_session(&active->transport->conns, active->conn);
	seal->block = block;
	tern_replay_init(&seal->replay, seal->session->rx_counter);
	return active->seal.state = seal;
}

void tern_seal_clear(struct tern_active_conn *active)
{
	struct tern_seal *seal = active->seal.state;

	if (!seal)
		return;
	sodium_memzero(&seal->tx_key, sizeof(seal->tx_key));
	sodium_memzero(&seal->rx_key, sizeof(seal->rx_key));
	free(seal->block);
	active->seal.state = NULL;
}

/* in and out are whole packets of len bytes. */
static void describe(struct tern_cipher_job *job, uint64_t counter, const uint8_t *prefix,
		     const uint8_t *in, uint8_t *out, size_t len)
{
	uint8_t *at = job->nonce;

	tern_put(&at, 0, 4);
	tern_put(&at, counter, 8);
	job->associated = prefix;
	job->associated_len = TERN_PREFIX_SIZE;
	job->in = in + TERN_PREFIX_SIZE;
	job->out = out + TERN_PREFIX_SIZE;
	job->len = len - TERN_PREFIX_SIZE - TERN_SEAL_SIZE;
}

void tern_seal_packet(struct tern_seal *seal, uint8_t *packet, const uint8_t *plain, size_t len)
{
	struct tern_session *session = seal->session;
	uint64_t counter = session->tx_counter++;
	uint8_t *trailer = packet + len - TERN_SEAL_SIZE;
	struct tern_cipher_job job;

	if (tern_unlikely(counter >> TERN_KEY_EPOCH_SHIFT != seal->tx_epoch)) {
		tern_session_key(session, seal->cipher, session->tx_side, counter, &seal->tx_key);
		seal->tx_epoch = counter >> TERN_KEY_EPOCH_SHIFT;
	}
	describe(&job, counter, packet, plain, packet, len);
	tern_put(&trailer, counter, 8);
	seal->cipher->seal(&seal->tx_key, &job, trailer);
}

static uint64_t counter_of(const uint8_t *packet, size_t len)
{
	const uint8_t *trailer = packet + len - TERN_SEAL_SIZE;

	return tern_get(&trailer, 8);
}

/* seal may be NULL. It takes the key if that proves right, and is not the older of the two. */
static bool open_with_new_key(const struct tern_session *session, const struct tern_cipher *cipher,
			      struct tern_seal *seal, uint64_t counter,
			      const struct tern_cipher_job *job, const uint8_t *tag)
{
	struct tern_cipher_key key = { 0 };
	bool authentic;

	tern_session_key(session, cipher, session->rx_side, counter, &key);
	authentic = cipher->open(&key, job, tag);
	if (authentic && seal && counter >= session->rx_counter) {
		seal->rx_key = key;
		seal->rx_epoch = counter >> TERN_KEY_EPOCH_SHIFT;
	}
	sodium_memzero(&key, sizeof(key));
	return authentic;
}

enum tern_opened tern_seal_open(const struct tern_transport *transport,
				const struct tern_conn *conn, const uint8_t *packet, uint8_t *plain,
				size_t len)
{
	const struct tern_cipher *cipher = transport->config.ciphers[conn->cipher];
	const struct tern_active_conn *active = tern_conn_active(conn);
	struct tern_seal *seal = active ? active->seal.state : NULL;
	struct tern_session *session = tern_conn_session(&transport->conns, conn);
	const uint8_t *tag = packet + len - TERN_CIPHER_TAG_SIZE;
	uint64_t counter = counter_of(packet, len);
	struct tern_cipher_job job;

	/* No sender gets to the last counter, after which the window would wrap. */
	if (tern_unlikely(counter == UINT64_MAX) ||
	    (tern_unlikely(counter < session->rx_counter) &&
	     !(seal && tern_replay_is_fresh(&seal->replay, session->rx_counter, counter))))
		return TERN_OPENED_REPLAY;
	describe(&job, counter, packet, packet, plain, len);
	if (tern_likely(seal && counter >> TERN_KEY_EPOCH_SHIFT == seal->rx_epoch)
		    ? cipher->open(&seal->rx_key, &job, tag)
		    : open_with_new_key(session, cipher, seal, counter, &job, tag))
		return TERN_OPENED;
	session->forgeries++;
	return TERN_OPENED_FORGERY;
}

bool tern_seal_accept(struct tern_active_conn *active, const uint8_t *packet, size_t len)
{
	struct tern_seal *seal = tern_seal_of(active);

	if (seal)
		seal->session->rx_counter = tern_replay_accept(
			&seal->replay, seal->session->rx_counter, counter_of(packet, len));
	return seal;
}
