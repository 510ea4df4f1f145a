#include "api/settings.h"

#include <string.h>

#include "ops/limits.h"
#include "progress/lane.h"
#include "util/log.h"
#include "util/parse.h"

/* The kernel doubles a socket buffer's size, and the result must fit an int. */
#define SOCKET_BUFFER_MAX (UINT64_C(1) << 30)

#define SERVICE_LEVEL_MAX 15

/* Well within the 30 s for which Linux remembers a UDP flow. */
#define KEEPALIVE_AUTO_NS (10 * TERN_SECOND)
#define KEEPALIVE_MIN_NS (100 * TERN_MS)

/* Also refuses a bare 10 that was meant as seconds, and would fill the disk. */
#define STATS_INTERVAL_MIN_NS (100 * TERN_MS)

struct setting {
	const char *name;
	bool (*parse)(const char *text, struct tern_settings *settings);
	const char *initial; /* the default, or NULL if that is to be unset */
	const char *help;
};

static bool copy_text(const char *text, char *to, size_t size)
{
	size_t len;

	text = tern_parse_trim(text, &len);
	if (len >= size)
		return false;
	memcpy(to, text, len);
	to[len] = '\0';
	return true;
}

static bool parse_int(const char *text, int max, int *value)
{
	uint64_t number;

	if (!tern_parse_uint(text, max, &number))
		return false;
	*value = (int)number;
	return true;
}

static bool parse_link(const char *text, struct tern_settings *settings)
{
	static const char *const names[] = {
		[TERN_LINK_ANY] = "",
		[TERN_LINK_UDP] = "udp",
		[TERN_LINK_CORE] = "core",
		[TERN_LINK_VERBS] = "verbs",
	};
	size_t index;

	if (!tern_parse_word(text, strlen(text), names, TERN_COUNT_OF(names), &index))
		return false;
	settings->link.choice = index;
	return true;
}

static bool parse_core_provider(const char *text, struct tern_settings *settings)
{
	return copy_text(text, settings->link.core_provider, sizeof(settings->link.core_provider));
}

static bool parse_iface(const char *text, struct tern_settings *settings)
{
	return copy_text(text, settings->link.iface, sizeof(settings->link.iface));
}

static bool is_word(const char *text, const char *word)
{
	size_t index;

	return tern_parse_word(text, strlen(text), &word, 1, &index);
}

static bool parse_rails(const char *text, struct tern_settings *settings)
{
	settings->link.auto_rails = is_word(text, "auto");
	return settings->link.auto_rails ||
	       copy_text(text, settings->link.rails, sizeof(settings->link.rails));
}

static bool parse_paths(const char *text, struct tern_settings *settings)
{
	int paths;

	if (!parse_int(text, TERN_SOURCE_PORTS, &paths) || !paths)
		return false;
	settings->paths = paths;
	return true;
}

static bool parse_lanes(const char *text, struct tern_settings *settings)
{
	int lanes;

	if (!parse_int(text, TERN_LANES_MAX, &lanes) || !lanes)
		return false;
	settings->lanes = lanes;
	return true;
}

static bool parse_keepalive(const char *text, struct tern_settings *settings)
{
	settings->keepalive_to_all = !is_word(text, "auto");
	settings->keepalive_ns = settings->keepalive_to_all ? 0 : KEEPALIVE_AUTO_NS;
	return !settings->keepalive_to_all || is_word(text, "off") ||
	       (tern_parse_duration(text, &settings->keepalive_ns) &&
		(!settings->keepalive_ns || settings->keepalive_ns >= KEEPALIVE_MIN_NS));
}

static bool parse_port_range(const char *text, struct tern_settings *settings)
{
	return tern_parse_port_range(text, &settings->link.port_min, &settings->link.port_max);
}

static bool parse_dscp(const char *text, struct tern_settings *settings)
{
	int dscp;

	if (!parse_int(text, TERN_DSCP_MAX, &dscp))
		return false;
	settings->dscp = dscp;
	return true;
}

static bool parse_socket_buffer(const char *text, struct tern_settings *settings)
{
	uint64_t bytes;

	if (!tern_parse_size(text, SOCKET_BUFFER_MAX, &bytes) || !bytes)
		return false;
	settings->link.socket_buffer_bytes = bytes;
	return true;
}

static bool parse_offload(const char *text, struct tern_settings *settings)
{
	return tern_parse_bool(text, &settings->link.offload);
}

static bool parse_gid_index(const char *text, struct tern_settings *settings)
{
	return parse_int(text, UINT8_MAX, &settings->link.gid_index);
}

static bool parse_pkey(const char *text, struct tern_settings *settings)
{
	return parse_int(text, UINT16_MAX, &settings->link.pkey);
}

static bool parse_traffic_class(const char *text, struct tern_settings *settings)
{
	return parse_int(text, UINT8_MAX, &settings->link.verbs_traffic_class);
}

static bool parse_service_level(const char *text, struct tern_settings *settings)
{
	return parse_int(text, SERVICE_LEVEL_MAX, &settings->link.service_level);
}

static bool parse_shm(const char *text, struct tern_settings *settings)
{
	return tern_parse_bool(text, &settings->shm);
}

static bool parse_single_copy(const char *text, struct tern_settings *settings)
{
	static const char *const automatic[] = { "auto" };
	size_t index;
	bool on;

	if (tern_parse_word(text, strlen(text), automatic, 1, &index))
		settings->single_copy = TERN_SINGLE_COPY_AUTO;
	else if (tern_parse_bool(text, &on))
		settings->single_copy = on ? TERN_SINGLE_COPY_ON : TERN_SINGLE_COPY_OFF;
	else
		return false;
	return true;
}

static bool parse_faults(const char *text, struct tern_settings *settings)
{
	struct tern_faults *faults = &settings->link.faults;

	/* Faults are there to try the network path. SHM has been parsed already. */
	settings->shm = false;
	return tern_parse_faults(text, &faults->drop, &faults->dup, &faults->reorder,
				 &faults->seed);
}

static bool parse_peer_timeout(const char *text, struct tern_settings *settings)
{
	return tern_parse_duration(text, &settings->peer_timeout_ns);
}

static bool parse_idle_timeout(const char *text, struct tern_settings *settings)
{
	return tern_parse_duration(text, &settings->idle_timeout_ns);
}

static bool parse_linger(const char *text, struct tern_settings *settings)
{
	return tern_parse_duration(text, &settings->linger_ns);
}

static bool parse_unexpected_limit(const char *text, struct tern_settings *settings)
{
	if (!tern_parse_size(text, INT64_MAX, &settings->unexpected_limit_bytes))
		return false;
	/* Not refused, since jobs have run with such values. */
	if (settings->unexpected_limit_bytes > TERN_UNEXPECTED_MAX)
		FI_WARN_ONCE(
			&tern_provider, FI_LOG_CORE,
			"FI_TERN_UNEXPECTED_LIMIT is above the most that tern holds: using 2G\n");
	return true;
}

static bool parse_progress_thread(const char *text, struct tern_settings *settings)
{
	if (!tern_parse_bool(text, &settings->progress_thread))
		return false;
	/* This turns the monitor thread off too, unless MONITOR, which is parsed later, is set. */
	settings->monitor = settings->progress_thread;
	return true;
}

static bool parse_quiet(const char *text, struct tern_settings *settings)
{
	return tern_parse_bool(text, &settings->quiet);
}

static bool parse_auth_key_file(const char *text, struct tern_settings *settings)
{
	return copy_text(text, settings->auth_key_file, sizeof(settings->auth_key_file));
}

static bool parse_encrypt(const char *text, struct tern_settings *settings)
{
	bool on;

	if (is_word(text, "auto"))
		settings->encrypt = TERN_ENCRYPT_AUTO;
	else if (tern_parse_bool(text, &on))
		settings->encrypt = on ? TERN_ENCRYPT_ON : TERN_ENCRYPT_OFF;
	else
		return false;
	return true;
}

static bool parse_stats(const char *text, struct tern_settings *settings)
{
	static const char *const names[] = {
		[TERN_STATS_NONE] = "off",
		[TERN_STATS_TEXT] = "text",
		[TERN_STATS_JSON] = "json",
	};
	size_t len = strcspn(text, ":"), index;

	if (!tern_parse_word(text, len, names, TERN_COUNT_OF(names), &index))
		return false;
	settings->stats_format = index;
	return !text[len] ||
	       copy_text(text + len + 1, settings->stats_path, sizeof(settings->stats_path));
}

static bool parse_stats_interval(const char *text, struct tern_settings *settings)
{
	return tern_parse_duration(text, &settings->stats_interval_ns) &&
	       (!settings->stats_interval_ns ||
		settings->stats_interval_ns >= STATS_INTERVAL_MIN_NS);
}

static bool parse_monitor(const char *text, struct tern_settings *settings)
{
	return tern_parse_bool(text, &settings->monitor);
}

static const struct setting table[] = {
	{ "LINK", parse_link, NULL,
	  "What carries the datagrams: udp, core or verbs (default: udp, then verbs)" },
	{ "CORE_PROVIDER", parse_core_provider, "udp",
	  "The datagram provider under the core link" },
	{ "IFACE", parse_iface, NULL,
	  "Interface names, patterns and subnets to use, by commas, best first; ^ before one "
	  "excludes "
	  "it (default: all)" },
	{ "RAILS", parse_rails, NULL,
	  "Interfaces that each endpoint uses together, as for IFACE, or auto (default: one)" },
	{ "PATHS", parse_paths, "8", "The most source ports to one peer on each rail, 1 to 16" },
	{ "LANES", parse_lanes, "32",
	  "How many groups of a domain's endpoints can run at once, each with a thread, 1 to 256" },
	{ "KEEPALIVE", parse_keepalive, "auto",
	  "How often to ping idle peers, in ms or with s, min or h, and at least 100 ms; off; or "
	  "auto, for every 10 s where a firewall or NAT is likely" },
	{ "PORT_RANGE", parse_port_range, NULL,
	  "UDP ports for endpoints that name none, as min-max (default: any)" },
	{ "DSCP", parse_dscp, "0", "The DSCP, 0 to 63, of endpoints that ask for no tclass" },
	{ "SOCKET_BUFFER", parse_socket_buffer, "4M",
	  "The socket buffer size to ask for, each way, in bytes or with K, M or G; at most 1G" },
	{ "OFFLOAD", parse_offload, "on", "Whether to use UDP GSO and GRO: on or off" },
	{ "GID_INDEX", parse_gid_index, NULL,
	  "The verbs link's GID index, 0 to 255 (default: a routable RoCE v2 GID)" },
	{ "PKEY", parse_pkey, NULL,
	  "The verbs link's partition key, 0 to 0xffff (default: the port's first)" },
	{ "TRAFFIC_CLASS", parse_traffic_class, NULL,
	  "The verbs link's traffic class, 0 to 255 (default: from the DSCP)" },
	{ "SERVICE_LEVEL", parse_service_level, NULL,
	  "The verbs link's service level, 0 to 15 (default: from the traffic class)" },
	{ "SHM", parse_shm, "on",
	  "Whether peers on this host are reached through shared memory: on or off" },
	{ "SINGLE_COPY", parse_single_copy, "auto",
	  "Whether local peers copy large payloads with process_vm_readv: auto, on or off" },
	{ "FAULTS", parse_faults, NULL,
	  "Faults to inject, such as drop=1%,dup=0.1%,reorder=2%,seed=7 (default: none)" },
	{ "PEER_TIMEOUT", parse_peer_timeout, "60000",
	  "The silence after which a peer is dead, in ms or with s, min or h; 0 is never" },
	{ "IDLE_TIMEOUT", parse_idle_timeout, "600000",
	  "Idle time before a connection is retired, in ms or with s, min or h; 0 is never" },
	{ "LINGER", parse_linger, "5000",
	  "How long closing an endpoint waits for acks, in ms or with s, min or h" },
	{ "UNEXPECTED_LIMIT", parse_unexpected_limit, "32M",
	  "The unmatched payload that an endpoint holds, in bytes or with K, M or G; at most 2G" },
	{ "PROGRESS_THREAD", parse_progress_thread, "on",
	  "Whether a thread makes progress while the application does not: on or off" },
	{ "QUIET", parse_quiet, "off",
	  "Whether to keep failed peers and bad settings off standard error: on or off" },
	{ "AUTH_KEY_FILE", parse_auth_key_file, NULL,
	  "A file with the job key, for programs that pass no auth_key (default: no key)" },
	{ "ENCRYPT", parse_encrypt, "auto",
	  "Whether to encrypt, which needs a job key: auto, where both ends can; on, refusing any "
	  "other peer; or off" },
	{ "STATS", parse_stats, "off",
	  "Statistics to write when an endpoint closes: off, text or json, then optionally :PATH, "
	  "where %p is the process id and %h the host; without a path, to standard error" },
	{ "STATS_INTERVAL", parse_stats_interval, "0",
	  "How often to write the statistics meanwhile, in ms or with s, min or h; at least 100 "
	  "ms, "
	  "or 0 for never" },
	{ "MONITOR", parse_monitor, NULL,
	  "Whether tern-stat can see the process: on or off (default: as PROGRESS_THREAD)" },
};

void tern_settings_define(void)
{
	/* Defined as strings and parsed here, because libfabric's parsers accept bad values. */
	for (const struct setting *setting = table; setting < table + TERN_COUNT_OF(table);
	     setting++) {
		if (setting->initial)
			fi_param_define(&tern_provider, setting->name, FI_PARAM_STRING,
					"%s (default: %s)", setting->help, setting->initial);
		else
			fi_param_define(&tern_provider, setting->name, FI_PARAM_STRING, "%s",
					setting->help);
	}
}

const char *tern_settings_name(size_t index)
{
	return index < TERN_COUNT_OF(table) ? table[index].name : NULL;
}

static const char *text_of(const struct setting *setting)
{
	char *text = NULL;
	size_t len = 0;

	if (!fi_param_get_str(&tern_provider, setting->name, &text) && text)
		tern_parse_trim(text, &len);
	return len ? text : setting->initial;
}

int tern_settings_load(struct tern_settings *settings)
{
	int ret = 0;

	*settings = (struct tern_settings){
		.link = { .gid_index = -1,
			  .pkey = -1,
			  .verbs_traffic_class = -1,
			  .service_level = -1 },
	};
	for (const struct setting *setting = table; setting < table + TERN_COUNT_OF(table);
	     setting++) {
		const char *text = text_of(setting);

		if (text && !setting->parse(text, settings)) {
			TERN_WARN(FI_LOG_CORE, "FI_TERN_%s=\"%.200s\" is not valid. %s\n",
				  setting->name, text, setting->help);
			settings->invalid.name = setting->name;
			settings->invalid.text = text;
			settings->invalid.help = setting->help;
			ret = -FI_EINVAL;
		}
	}
	return ret;
}
