#include "cipher/cipher.h"

const struct tern_cipher *tern_cipher_find(enum tern_cipher_id id)
{
#if TERN_HAVE_IPSEC_MB
	const struct tern_cipher *cipher = tern_cipher_from_ipsec_mb(id);

	if (cipher)
		return cipher;
#endif
	return tern_cipher_from_sodium(id);
}

const char *tern_cipher_name(enum tern_cipher_id id)
{
	static const char *const names[TERN_CIPHER_COUNT] = {
		[TERN_CIPHER_NONE] = "none",
		[TERN_CIPHER_AES_256_GCM] = "aes-256-gcm",
		[TERN_CIPHER_CHACHA20_POLY1305] = "chacha20-poly1305",
	};

	return names[id];
}
