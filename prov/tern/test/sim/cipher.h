/* The real ciphers, under watch: no key may seal twice with one nonce, in any process of a world.
 */
#pragma once
#include "cipher/cipher.h"
#include "transport/wire.h"

#define SIM_ALL_CIPHERS (1 << TERN_CIPHER_AES_256_GCM | 1 << TERN_CIPHER_CHACHA20_POLY1305)

void sim_ciphers_open(void);

/* NULL if this machine lacks it. */
const struct tern_cipher *sim_cipher(enum tern_cipher_id id);

/* How many different keys have sealed something. */
uint64_t sim_cipher_keys_used(void);

/* The header in the clear, if this is one of the packets that were sealed last. */
bool sim_cipher_recall(const uint8_t *packet, size_t len, struct tern_header *header);
