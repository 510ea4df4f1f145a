#include "api/stats_file.h"

#include <fcntl.h>

#include "api/stats_print.h"

/* Like snprintf. A host's name may hold slashes, which must not choose the folder. */
static size_t expand_host(char *to, size_t size, const char *host)
{
	size_t len = snprintf(to, size, "%s", host);

	while ((to = strchr(to, '/')))
		*to = '_';
	return len;
}

/* A descriptor, or -1 with errno set. */
static int open_output(const char *pattern, const char *host)
{
	char path[PATH_MAX];
	size_t len = 0;

	if (!*pattern)
		return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	for (; *pattern && len < sizeof(path); pattern++) {
		if (pattern[0] == '%' && pattern[1] == 'p') {
			len += snprintf(path + len, sizeof(path) - len, "%d", getpid());
			pattern++;
		} else if (pattern[0] == '%' && pattern[1] == 'h') {
			len += expand_host(path + len, sizeof(path) - len, host);
			pattern++;
		} else {
			path[len++] = *pattern;
		}
	}
	if (len >= sizeof(path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	path[len] = '\0';
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

/* Closes fd. 0 or an errno. */
static int write_all(int fd, const char *text, size_t len)
{
	int error = 0;

	if (fd < 0)
		return errno;
	while (len && !error) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, text, len));

		if (written <= 0) {
			error = written ? errno : EIO;
		} else {
			text += written;
			len -= written;
		}
	}
	close(fd);
	return error;
}

void tern_stats_file_append(const struct tern_stats_record *record, enum tern_stats_format format,
			    const char *path)
{
	int error = ENOMEM;
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (out) {
		tern_stats_print(out, record, format);
		if (!fclose(out) && text)
			error = write_all(open_output(path, record->host), text, len);
	}
	if (error)
		TERN_WARN(FI_LOG_EP_CTRL, "FI_TERN_STATS: cannot write to \"%s\": %s\n", path,
			  strerror(error));
	free(text);
}
