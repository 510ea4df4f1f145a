#include "link/advice.h"

#include <fnmatch.h>
#include <stdio.h>

#include "link/inet.h"

/* The usual names of interfaces that lead only to this host's containers and virtual machines. */
static bool stays_on_host(const struct tern_device *device)
{
	static const char *const patterns[] = { "docker*", "br-*",	"virbr*", "cni*",
						"podman*", "lx[cd]br*", "veth*" };

	for (size_t i = 0; i < TERN_COUNT_OF(patterns); i++)
		if (!fnmatch(patterns[i], device->nic.name, 0))
			return true;
	return device->loopback;
}

static bool is_ip(const struct tern_device *device)
{
	return device->addr_format == FI_SOCKADDR_IN || device->addr_format == FI_SOCKADDR_IN6;
}

/* An interface has a link-local address whether or not anyone set it up for use. */
static bool is_alternative(const struct tern_device *device, const struct tern_device *used)
{
	struct in6_addr host = tern_inet_host(&device->addr);

	return device->nic.state == FI_LINK_UP && !stays_on_host(device) &&
	       is_ip(device) == is_ip(used) && !(is_ip(device) && tern_inet_is_link_local(&host));
}

/* A speed of 0 is unknown, and then the MTU decides. */
static bool is_better(const struct tern_nic *nic, const struct tern_nic *than)
{
	if (nic->speed_bps && than->speed_bps && nic->speed_bps != than->speed_bps)
		return nic->speed_bps > than->speed_bps;
	return nic->mtu > than->mtu;
}

static void describe(const struct tern_nic *nic, char *text, size_t size)
{
	if (nic->speed_bps)
		snprintf(text, size, "%.32s (%g Gbit/s, MTU %u)", nic->name,
			 (double)nic->speed_bps / 1e9, nic->mtu);
	else
		snprintf(text, size, "%.32s (MTU %u)", nic->name, nic->mtu);
}

void tern_advise_on_device(const struct tern_device *used, const struct tern_device *devices,
			   size_t count, char *text, size_t size)
{
	const struct tern_nic *best = &used->nic;
	char used_text[80], best_text[80];

	for (const struct tern_device *device = devices; device < devices + count; device++)
		if (is_alternative(device, used) && is_better(&device->nic, &used->nic) &&
		    is_better(&device->nic, best))
			best = &device->nic;
	*text = '\0';
	if (best == &used->nic || used->loopback || !used->nic.mtu)
		return;
	describe(&used->nic, used_text, sizeof(used_text));
	describe(best, best_text, sizeof(best_text));
	snprintf(text, size,
		 "tern uses %s and passes over %s. FI_TERN_IFACE=%.32s chooses that one.",
		 used_text, best_text, best->name);
}
