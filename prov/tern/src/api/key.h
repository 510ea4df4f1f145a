/* The job key. Calls return 0 or -FI_E*, and log the cause of a failure. */
#pragma once
#include "api/settings.h"

#define TERN_KEY_MAX 4096

/* All zeroes is no key. */
struct tern_key {
	uint8_t *bytes;
	size_t len;
};

/* Copies an auth_key. A size of 0 is no key. */
int tern_key_copy(struct tern_key *key, const void *bytes, size_t len);

int tern_key_read(struct tern_key *key, const char *path);

/* Gives a transport the key, which must outlast its opening, and what the settings make of it. */
int tern_key_configure(const struct tern_key *key, const struct tern_settings *settings,
		       struct tern_transport_config *config);

/* Wipes and frees it. */
void tern_key_clear(struct tern_key *key);
