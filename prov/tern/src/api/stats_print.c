#include "api/stats_print.h"

#include <inttypes.h>

/* A uint64_t, or an array of char that holds a string. Tables end with an empty entry. */
struct field {
	const char *name;
	size_t offset;
	bool is_string;
};

/* clang-format off */
#define FIELD(type, name) \
	{ #name, offsetof(type, name), _Generic(((type *)0)->name, char *: true, uint64_t: false) }
/* clang-format on */
#define TOTAL(name) FIELD(struct fi_tern_ep_stats, name)
#define RECORD(name) FIELD(struct tern_stats_record, name)
#define OPERATION(name) FIELD(struct tern_stats_operation, name)
#define PEER(name) FIELD(struct fi_tern_peer_stats, name)

/* Scripts may read the text by position, so no field of any table moves. */
static const struct field first_total_fields[] = {
	TOTAL(link),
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
	{ 0 },
};

static const struct field record_fields[] = {
	RECORD(host),
	RECORD(interface),
	RECORD(start_ms),
	RECORD(time_ms),
	RECORD(uptime_ns),
	RECORD(final),
	RECORD(closed_peers_omitted),
	{ 0 },
};

/* A new field goes at the end of one of the next two. */
static const struct field total_fields[] = {
	TOTAL(active_peers),	 TOTAL(unexpected_msgs),
	TOTAL(unexpected_bytes), TOTAL(waiting_message),
	TOTAL(local_peers),	 TOTAL(local_tx_bytes),
	TOTAL(local_rx_bytes),	 TOTAL(single_copy_bytes),
	TOTAL(shared_bytes),	 TOTAL(rails),
	TOTAL(failovers),	 TOTAL(rebindings),
	TOTAL(keepalives),	 { 0 },
};

static const struct field peer_fields[] = {
	PEER(connected),      PEER(tx_pkts),	   PEER(tx_bytes),	  PEER(rx_pkts),
	PEER(rx_bytes),	      PEER(resent_pkts),   PEER(spurious_pkts),	  PEER(rtt_ns),
	PEER(min_rtt_ns),     PEER(window_pkts),   PEER(datagram_size),	  PEER(waiting_connection),
	PEER(waiting_credit), PEER(waiting_fence), PEER(waiting_window),  PEER(waiting_ack),
	PEER(waiting_match),  PEER(waiting_reply), PEER(waiting_payload), PEER(local),
	PEER(paths),	      PEER(failed_paths),  PEER(cipher),	  { 0 },
};

static const struct field operation_fields[] = {
	OPERATION(kind), OPERATION(bytes), OPERATION(tag), OPERATION(waits_for), { 0 },
};

struct printer {
	FILE *out;
	bool json;
};

/* Hosts, programs and interfaces may have any byte in their names. */
static void print_string(const struct printer *printer, const char *string)
{
	const unsigned char *c = (const unsigned char *)string;

	if (!printer->json) {
		fputs(*c ? "" : "-", printer->out);
		for (; *c; c++)
			fputc(*c <= ' ' || *c == 0x7f ? '?' : *c, printer->out);
		return;
	}
	fputc('"', printer->out);
	for (; *c; c++) {
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			fprintf(printer->out, "\\u%04x", *c);
		else
			fputc(*c, printer->out);
	}
	fputc('"', printer->out);
}

static void print_name(const struct printer *printer, const char *name)
{
	fprintf(printer->out, printer->json ? ",\"%s\":" : " %s=", name);
}

static void print_number(const struct printer *printer, const char *name, uint64_t value)
{
	print_name(printer, name);
	fprintf(printer->out, "%" PRIu64, value);
}

static void print_fields(const struct printer *printer, const void *object,
			 const struct field *field)
{
	for (; field->name; field++) {
		const void *value = (const char *)object + field->offset;

		if (field->is_string) {
			print_name(printer, field->name);
			print_string(printer, value);
		} else {
			print_number(printer, field->name, *(const uint64_t *)value);
		}
	}
}

static void open_item(const struct printer *printer, const char *text_label, const char *address)
{
	fputs(printer->json ? "{\"address\":" : text_label, printer->out);
	print_string(printer, address);
}

/* Each item has its address at address_offset. */
struct list_format {
	const char *json_name, *text_label;
	size_t item_size, address_offset;
	const struct field *fields;
};

#define LIST_FORMAT(name, type, fields)                                                            \
	{                                                                                          \
		name "s", "\n  " name " ", sizeof(type), offsetof(type, address), fields           \
	}

static const struct list_format peers = LIST_FORMAT("peer", struct fi_tern_peer_stats, peer_fields);
static const struct list_format closed_peers =
	LIST_FORMAT("closed_peer", struct fi_tern_peer_stats, peer_fields);
static const struct list_format operations =
	LIST_FORMAT("operation", struct tern_stats_operation, operation_fields);

static void print_list(const struct printer *printer, const struct list_format *format,
		       const void *items, size_t count)
{
	if (printer->json)
		fprintf(printer->out, ",\"%s\":[", format->json_name);
	for (size_t i = 0; i < count; i++) {
		const char *item = (const char *)items + i * format->item_size;

		open_item(printer, format->text_label, item + format->address_offset);
		print_fields(printer, item, format->fields);
		if (printer->json)
			fputs(i + 1 < count ? "}," : "}", printer->out);
	}
	if (printer->json)
		fputc(']', printer->out);
}

void tern_stats_print(FILE *out, const struct tern_stats_record *record,
		      enum tern_stats_format format)
{
	const struct printer printer = { out, format == TERN_STATS_JSON };

	open_item(&printer, "tern endpoint ", record->totals.address);
	print_number(&printer, "pid", getpid());
	print_fields(&printer, &record->totals, first_total_fields);
	print_fields(&printer, record, record_fields);
	print_name(&printer, "command");
	print_string(&printer, program_invocation_short_name);
	print_fields(&printer, &record->totals, total_fields);
	/* A sentence does not fit the text's pairs. */
	if (printer.json && *record->totals.interface_advice) {
		print_name(&printer, "interface_advice");
		print_string(&printer, record->totals.interface_advice);
	}
	if (record->rank >= 0)
		print_number(&printer, "rank", record->rank);
	print_list(&printer, &peers, record->peers, record->peer_count);
	print_list(&printer, &closed_peers, record->closed_peers, record->closed_peer_count);
	print_list(&printer, &operations, record->operations, record->operation_count);
	fputs(printer.json ? "}\n" : "\n", out);
}
