#include "api/stats_dump.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct field {
	const char *name;
	size_t offset;
};

#define TOTAL(name)                                                                                \
	{                                                                                          \
#name, offsetof(struct fi_tern_ep_stats, name)                                     \
	}
#define PEER(name)                                                                                 \
	{                                                                                          \
#name, offsetof(struct fi_tern_peer_stats, name)                                   \
	}

static const struct field total_fields[] = {
	TOTAL(gso),
	TOTAL(gro),
	TOTAL(rx_capacity_bytes),
	TOTAL(max_datagram),
	TOTAL(send_errors),
	TOTAL(tx_pkts),
	TOTAL(tx_bytes),
	TOTAL(rx_pkts),
	TOTAL(rx_bytes),
	TOTAL(resent_pkts),
	TOTAL(spurious_pkts),
	TOTAL(congestion_marks),
	TOTAL(drop_malformed),
	TOTAL(drop_version),
	TOTAL(drop_unknown_id),
	TOTAL(drop_duplicate),
	TOTAL(drop_auth),
	TOTAL(drop_bad_frame),
	TOTAL(drop_no_room),
	TOTAL(connects),
	TOTAL(deaths),
	TOTAL(unexpected_peak_bytes),
};

static const struct field peer_fields[] = {
	PEER(connected),  PEER(tx_pkts),     PEER(tx_bytes),	  PEER(rx_pkts),
	PEER(rx_bytes),	  PEER(resent_pkts), PEER(spurious_pkts), PEER(rtt_ns),
	PEER(min_rtt_ns), PEER(window_pkts), PEER(datagram_size),
};

void tern_stats_dump_take_peers(struct tern_stats_dump *dump, const struct tern_ep *ep)
{
	uint32_t cursor = 0;
	size_t room;

	tern_stats_dump_take_totals(dump, ep);
	room = dump->totals.peers;
	dump->peers = room ? calloc(room, sizeof(*dump->peers)) : NULL;
	while (dump->peers && dump->peer_count < room &&
	       tern_stats_of_peer(ep, &cursor, &dump->peers[dump->peer_count]))
		dump->peer_count++;
}

void tern_stats_dump_take_totals(struct tern_stats_dump *dump, const struct tern_ep *ep)
{
	if (ep->domain->settings.stats_format != TERN_STATS_NONE)
		tern_stats_of_ep(ep, &dump->totals);
}

static void print_fields(FILE *out, bool json, const void *stats, const struct field *fields,
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value;

		memcpy(&value, (const char *)stats + fields[i].offset, sizeof(value));
		fprintf(out, json ? ",\"%s\":%" PRIu64 : " %s=%" PRIu64, fields[i].name, value);
	}
}

static void print_text(FILE *out, const struct tern_stats_dump *dump)
{
	fprintf(out, "tern endpoint %s pid=%d link=%s", dump->totals.address, getpid(),
		dump->totals.link);
	print_fields(out, false, &dump->totals, total_fields, TERN_COUNT_OF(total_fields));
	for (size_t i = 0; i < dump->peer_count; i++) {
		fprintf(out, "\n  peer %s", dump->peers[i].address);
		print_fields(out, false, &dump->peers[i], peer_fields, TERN_COUNT_OF(peer_fields));
	}
	fputc('\n', out);
}

/* An address can contain an interface's name, which may need escaping in JSON. */
static void print_address(FILE *out, const char *address)
{
	fputs("{\"address\":\"", out);
	for (const unsigned char *c = (const unsigned char *)address; *c; c++)
		fprintf(out, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c",
			*c);
	fputc('"', out);
}

static void print_json(FILE *out, const struct tern_stats_dump *dump)
{
	print_address(out, dump->totals.address);
	fprintf(out, ",\"pid\":%d,\"link\":\"%s\"", getpid(), dump->totals.link);
	print_fields(out, true, &dump->totals, total_fields, TERN_COUNT_OF(total_fields));
	fputs(",\"peers\":[", out);
	for (size_t i = 0; i < dump->peer_count; i++) {
		fputs(i ? "," : "", out);
		print_address(out, dump->peers[i].address);
		print_fields(out, true, &dump->peers[i], peer_fields, TERN_COUNT_OF(peer_fields));
		fputc('}', out);
	}
	fputs("]}\n", out);
}

/* A descriptor, or -1 with errno set. */
static int open_output(const char *pattern)
{
	char path[PATH_MAX];
	size_t len = 0;

	if (!*pattern)
		return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	for (; *pattern && len < sizeof(path); pattern++) {
		if (pattern[0] == '%' && pattern[1] == 'p') {
			len += snprintf(path + len, sizeof(path) - len, "%d", getpid());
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

/* 0 or an errno. */
static int append(const char *pattern, const char *text, size_t len)
{
	int fd = open_output(pattern), error = 0;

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

void tern_stats_dump_write(struct tern_stats_dump *dump, const struct tern_settings *settings)
{
	int error = ENOMEM;
	char *text = NULL;
	size_t len;
	FILE *out;

	if (!dump->totals.size)
		return;
	out = open_memstream(&text, &len);
	if (out) {
		if (settings->stats_format == TERN_STATS_JSON)
			print_json(out, dump);
		else
			print_text(out, dump);
		if (!fclose(out) && text)
			error = append(settings->stats_path, text, len);
	}
	if (error)
		TERN_WARN(FI_LOG_EP_CTRL, "FI_TERN_STATS: cannot write to \"%s\": %s\n",
			  settings->stats_path, strerror(error));
	free(text);
	free(dump->peers);
}
