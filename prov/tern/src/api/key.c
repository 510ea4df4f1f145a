#include "api/key.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/fid.h"
#include "api/notice.h"
#include "util/parse.h"

/* Room for a byte order mark, line ends, and the byte that shows a key to be too long. */
#define FILE_MAX (TERN_KEY_MAX + 16)

int tern_key_copy(struct tern_key *key, const void *bytes, size_t len)
{
	*key = (struct tern_key){ 0 };
	if (!len)
		return 0;
	if (!bytes || len > TERN_KEY_MAX)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN,
				 "auth_key is NULL, or longer than %d bytes\n", TERN_KEY_MAX);
	key->bytes = malloc(len);
	if (!key->bytes)
		return -FI_ENOMEM;
	memcpy(key->bytes, bytes, len);
	key->len = len;
	return 0;
}

/* The length, or a negative errno. It avoids stdio, whose buffer would keep a copy of the key. */
static ssize_t read_file(const char *path, uint8_t *contents, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = 0, got;
	struct stat status;

	if (fd < 0)
		return -errno;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_mode & (S_IRGRP | S_IROTH))
		TERN_WARN(FI_LOG_DOMAIN, "FI_TERN_AUTH_KEY_FILE: other users can read %s\n", path);
	while ((got = TEMP_FAILURE_RETRY(read(fd, contents + len, size - len))) > 0)
		len += got;
	if (got < 0)
		len = -errno;
	close(fd);
	return len;
}

int tern_key_read(struct tern_key *key, const char *path)
{
	uint8_t contents[FILE_MAX];
	ssize_t got = read_file(path, contents, sizeof(contents));
	size_t len = got < 0 ? 0 : got;
	const uint8_t *bytes = tern_parse_key(contents, &len);
	int ret;

	if (got < 0)
		ret = TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN,
				"FI_TERN_AUTH_KEY_FILE: cannot read %s: %s\n", path,
				strerror(-got));
	else if (!len || len > TERN_KEY_MAX || got == FILE_MAX)
		ret = TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN,
				"FI_TERN_AUTH_KEY_FILE: %s must hold from 1 to %d bytes\n", path,
				TERN_KEY_MAX);
	else
		ret = tern_key_copy(key, bytes, len);
	sodium_memzero(contents, sizeof(contents));
	return ret;
}

int tern_key_configure(const struct tern_key *key, const struct tern_settings *settings,
		       struct tern_transport_config *config)
{
	config->key = key->bytes;
	config->key_len = key->len;
	config->must_encrypt = settings->encrypt == TERN_ENCRYPT_ON;
	if (config->must_encrypt && !key->len) {
		tern_notice_no_key(settings);
		return TERN_FAIL(FI_ENOKEY, FI_LOG_EP_CTRL, TERN_NO_KEY_TEXT "\n");
	}
	if (key->len && settings->encrypt != TERN_ENCRYPT_OFF)
		for (int id = TERN_CIPHER_NONE + 1; id < TERN_CIPHER_COUNT; id++)
			config->ciphers[id] = tern_cipher_find(id);
	return 0;
}

void tern_key_clear(struct tern_key *key)
{
	if (key->bytes)
		sodium_memzero(key->bytes, key->len);
	free(key->bytes);
	*key = (struct tern_key){ 0 };
}
