/* The input's first byte picks a setting, and the rest is its text. */
#include "api/settings.h"

#include "fuzz/fuzz.h"
#include "link/listing.h"
#include "util/log.h"
#include "util/parse.h"

#define SETTINGS 32 /* at least as many as there are */

struct fi_provider tern_provider = { .name = "tern" };

static char *text;
static int countdown;

/* Stands in for libfabric's, which reads the environment. */
int fi_param_get(struct fi_provider *provider, const char *param_name, void *value)
{
	if (countdown--)
		return -FI_ENODATA;
	*(char **)value = text;
	return 0;
}

static bool is_share(double share)
{
	return share >= 0 && share <= 1;
}

static void check_ranges(const struct tern_settings *settings)
{
	const struct tern_link_settings *link = &settings->link;

	assert(link->choice <= TERN_LINK_VERBS && settings->stats_format <= TERN_STATS_JSON);
	assert(link->port_min <= link->port_max && !link->port_min == !link->port_max);
	assert(link->socket_buffer_bytes && settings->dscp <= TERN_DSCP_MAX);
	assert(is_share(link->faults.drop) && is_share(link->faults.dup) &&
	       is_share(link->faults.reorder));
	assert(settings->peer_timeout_ns <= TERN_DURATION_MAX_NS &&
	       settings->idle_timeout_ns <= TERN_DURATION_MAX_NS &&
	       settings->linger_ns <= TERN_DURATION_MAX_NS);
	assert(strlen(link->core_provider) < sizeof(link->core_provider) &&
	       strlen(link->iface) < sizeof(link->iface));
}

static void check_interfaces(const char *setting)
{
	const struct tern_device_aliases loopback = { .interface = "lo",
						      .host = &in6addr_loopback };
	struct tern_listing listing;

	if (!tern_listing_init(&listing, "FI_TERN_IFACE", setting))
		assert(tern_listing_preference(&listing, &loopback) < TERN_LISTING_MAX_FILTERS);
	tern_listing_free(&listing);
}

static void check_key(const uint8_t *data, size_t size)
{
	size_t len = size;
	const uint8_t *key = tern_parse_key(data, &len);

	assert(key >= data && len <= size && key + len <= data + size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tern_settings settings;

	if (!size)
		return 0;
	countdown = data[0] % SETTINGS;
	text = fuzz_text(data + 1, size - 1);
	if (!tern_settings_load(&settings)) {
		check_ranges(&settings);
		check_interfaces(settings.link.iface);
	}
	check_key(data, size);
	free(text);
	return 0;
}
