/* The library's one entry point. */
#include <rdma/providers/fi_prov.h>

#include "api/fabric.h"
#include "api/info.h"
#include "util/cancel.h"
#include "util/compat.h"

/* Nothing to do: the destructor in progress/thread.c has stopped the threads by now. */
static void cleanup(void)
{
}

/* Listing a core provider's devices takes its locks, so cancellation must wait. */
static int getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **info)
{
	int cancel_state = tern_cancel_disable();
	int ret = tern_getinfo(version, node, service, flags, hints, info);

	tern_cancel_restore(cancel_state);
	return ret;
}

struct fi_provider tern_provider = {
	.name = "tern",
	.version = FI_VERSION(TERN_VERSION_MAJOR, TERN_VERSION_MINOR),
	.getinfo = getinfo,
	.fabric = tern_fabric_open,
	.cleanup = cleanup,
};

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/*
	 * fi_getinfo skips a provider that is older than its caller, so claim the library's own. In
	 * a program with a static libfabric, fi_version is that of a second, perhaps older, copy.
	 */
	tern_provider.fi_version = tern_max(fi_version(), TERN_API_NEWEST);
	tern_settings_define();
	return &tern_provider;
}
