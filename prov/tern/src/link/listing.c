#include "link/listing.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <net/if.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/inet.h"
#include "util/log.h"

struct tern_listing_entry {
	struct tern_device device;
	uint64_t order; /* by the first filter that matches, then by rank, then as added */
};

/* An item is an address, a subnet, or else a pattern of names. False if it is malformed. */
static bool parse_filter(struct tern_filter *filter)
{
	char host[sizeof(filter->text)], *slash, *end;
	struct in_addr ipv4;
	unsigned long bits, max_bits = 128;

	memcpy(host, filter->text, sizeof(host));
	slash = strchr(host, '/');
	if (slash)
		*slash = '\0';
	if (inet_pton(AF_INET, host, &ipv4) == 1) {
		filter->subnet = tern_inet_map(ipv4);
		max_bits = 32;
	} else if (inet_pton(AF_INET6, host, &filter->subnet) != 1) {
		return !slash && *host && *host != '^';
	}
	bits = max_bits;
	if (slash) {
		bits = strtoul(slash + 1, &end, 10);
		if (end == slash + 1 || *end || bits > max_bits)
			return false;
	}
	filter->is_subnet = true;
	filter->prefix_bits = 128 - max_bits + bits;
	filter->subnet = tern_inet_subnet(filter->subnet, filter->prefix_bits);
	return true;
}

int tern_listing_init(struct tern_listing *listing, const char *setting, const char *value)
{
	static const char separators[] = ", \t";
	const char *item = value;

	memset(listing, 0, sizeof(*listing));
	listing->setting = setting;
	while (*(item += strspn(item, separators))) {
		struct tern_filter *filter = &listing->filters[listing->filter_count];
		size_t len = strcspn(item, separators);

		if (listing->filter_count++ == TERN_LISTING_MAX_FILTERS) {
			TERN_WARN(FI_LOG_CORE, "%s has more than %d items\n", setting,
				  TERN_LISTING_MAX_FILTERS);
			return -FI_EINVAL;
		}
		filter->excludes = *item == '^';
		memcpy(filter->text, item + filter->excludes,
		       tern_min(len - filter->excludes, sizeof(filter->text) - 1));
		if (len >= sizeof(filter->text) || !parse_filter(filter)) {
			TERN_WARN(FI_LOG_CORE,
				  "%s: \"%.*s\" is neither an interface nor a subnet\n", setting,
				  (int)len, item);
			return -FI_EINVAL;
		}
		item += len;
	}
	return 0;
}

static bool has_name(const struct tern_filter *filter, const char *alias)
{
	return alias && !fnmatch(filter->text, alias, FNM_CASEFOLD | FNM_NOESCAPE);
}

static bool matches(const struct tern_filter *filter, const struct tern_device_aliases *aliases)
{
	struct in6_addr subnet;

	if (!filter->is_subnet)
		return has_name(filter, aliases->interface) ||
		       has_name(filter, aliases->rdma_device) || has_name(filter, aliases->domain);
	if (!aliases->host ||
	    IN6_IS_ADDR_V4MAPPED(aliases->host) != IN6_IS_ADDR_V4MAPPED(&filter->subnet))
		return false;
	subnet = tern_inet_subnet(*aliases->host, filter->prefix_bits);
	return IN6_ARE_ADDR_EQUAL(&subnet, &filter->subnet);
}

int tern_listing_preference(struct tern_listing *listing, const struct tern_device_aliases *aliases)
{
	bool selective = false, excluded = false;
	int first_match = -1;

	for (int i = (int)listing->filter_count - 1; i >= 0; i--) {
		struct tern_filter *filter = &listing->filters[i];

		selective |= !filter->excludes;
		if (!matches(filter, aliases))
			continue;
		filter->matched = true;
		excluded |= filter->excludes;
		first_match = i;
	}
	if (excluded)
		return -1;
	return selective ? first_match : 0;
}

int tern_listing_add(struct tern_listing *listing, const struct tern_device *device,
		     const struct tern_device_aliases *aliases, unsigned rank)
{
	int preference = tern_listing_preference(listing, aliases);
	struct tern_listing_entry *entries;

	if (preference < 0)
		return 0;
	entries = reallocarray(listing->entries, listing->count + 1, sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	entries[listing->count].device = *device;
	entries[listing->count].order =
		(uint64_t)(preference * TERN_RANK_LIMIT + rank) * UINT32_MAX + listing->count;
	listing->entries = entries;
	listing->count++;
	return 0;
}

static int compare_order(const void *a, const void *b)
{
	const struct tern_listing_entry *left = a, *right = b;

	return (left->order > right->order) - (left->order < right->order);
}

/*
 * Logs the names that this host lacks, and returns whether there are any. Other hosts may have
 * them, so they are an error only if nothing else is left.
 */
static bool log_unknown_names(const struct tern_listing *listing)
{
	bool any = false;

	for (size_t i = 0; i < listing->filter_count; i++) {
		const struct tern_filter *filter = &listing->filters[i];

		if (filter->matched || filter->excludes || filter->is_subnet ||
		    strpbrk(filter->text, "*?[") || if_nametoindex(filter->text))
			continue;
		TERN_WARN(FI_LOG_CORE, "%s: there is no interface \"%s\"\n", listing->setting,
			  filter->text);
		any = true;
	}
	return any;
}

int tern_listing_finish(struct tern_listing *listing, struct tern_device **devices, size_t *count)
{
	if (log_unknown_names(listing) && !listing->count)
		return -FI_EINVAL;
	if (!listing->count) {
		TERN_WARN(FI_LOG_CORE, "no interface or device of this link is up%s%s\n",
			  listing->filter_count ? " and matches " : "",
			  listing->filter_count ? listing->setting : "");
		return -FI_ENODATA;
	}

	*devices = calloc(listing->count, sizeof(**devices));
	if (!*devices)
		return -FI_ENOMEM;
	qsort(listing->entries, listing->count, sizeof(*listing->entries), compare_order);
	for (size_t i = 0; i < listing->count; i++)
		(*devices)[i] = listing->entries[i].device;
	*count = listing->count;
	return 0;
}

void tern_listing_free(struct tern_listing *listing)
{
	free(listing->entries);
}
