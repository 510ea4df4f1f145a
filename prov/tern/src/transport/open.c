/* Opening and closing a transport; see transport.h. */
#include <sodium.h>

#include "transport/channel_ops.h"
#include "transport/state.h"

#define CACHED_PACKETS 4096

static uint8_t ciphers_of(const struct tern_transport_config *config)
{
	uint8_t ciphers = 0;

	for (int id = TERN_CIPHER_NONE + 1; id < TERN_CIPHER_COUNT; id++)
		ciphers |= config->key_len && config->ciphers[id] ? 1 << id : 0;
	return ciphers;
}

/* The two packets in the clear follow the struct. */
static size_t size_for(uint8_t ciphers)
{
	return sizeof(struct tern_transport) + (ciphers ? 2 * TERN_DATAGRAM_MAX : 0);
}

struct tern_transport *tern_transport_open(const struct tern_transport_config *config)
{
	uint8_t ciphers = ciphers_of(config);
	struct tern_transport *transport = malloc(size_for(ciphers));

	if (!transport)
		return NULL;
	*transport = (struct tern_transport){
		.set.ops = &tern_transport_set_ops,
		.config = *config,
		.channel_ops = &tern_transport_channel_ops,
		.ciphers = ciphers,
		.progress_calls = 1,
		.housekeeping_due_ns = TERN_NEVER,
		.sweep_due_ns = TERN_NEVER,
		.keepalive_due_ns = TERN_NEVER,
	};
	if (ciphers) {
		transport->tx_plain = (uint8_t *)(transport + 1);
		transport->rx_plain = transport->tx_plain + TERN_DATAGRAM_MAX;
	}
	transport->conns.seed = config->random(config->context);
	transport->incarnation = config->random(config->context);
	transport->born_ns = tern_transport_clock(transport);
	tern_list_init(&transport->ready);
	tern_list_init(&transport->pending_resets);
	tern_list_init(&transport->delayed_acks);
	tern_list_init(&transport->offers);
	tern_list_init(&transport->evictable);
	tern_hash_init(&transport->parked);
	tern_pool_init(&transport->packets, sizeof(struct tern_packet), CACHED_PACKETS, UINT32_MAX);
	tern_auth_init(&transport->auth, config->key, config->key_len);
	transport->config.key = NULL;
	return transport;
}

void tern_transport_close(struct tern_transport *transport)
{
	TERN_ASSERT(!transport->conns.count && !transport->parked.count);
	sodium_memzero(transport, size_for(transport->ciphers));
	free(transport);
}

struct tern_channel_set *tern_transport_channels(struct tern_transport *transport)
{
	return &transport->set;
}
