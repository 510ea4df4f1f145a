/* The library's one entry point. */
#include <rdma/providers/fi_prov.h>

#include "api/fabric.h"
#include "api/info.h"

/* Threads stop in a destructor of their own, which runs before this would. */
static void cleanup(void)
{
}

struct fi_provider tern_provider = {
	.name = "tern",
	.version = FI_VERSION(TERN_VERSION_MAJOR, TERN_VERSION_MINOR),
	.getinfo = tern_getinfo,
	.fabric = tern_fabric_open,
	.cleanup = cleanup,
};

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/* fi_getinfo skips a provider that is older than its caller, so claim the library's own. */
	tern_provider.fi_version = fi_version();
	tern_settings_define();
	return &tern_provider;
}
