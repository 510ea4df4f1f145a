/* fi_getinfo, and finding the device that one of its entries describes. */
#pragma once
#include <rdma/fabric.h>
#include <rdma/fi_ext_tern.h>

#include "api/settings.h"

int tern_getinfo(uint32_t api_version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info);

/* Also writes whether a better device is passed over. 0 or a logged -FI_E*. */
int tern_info_device(const struct fi_info *info, const struct tern_settings *settings,
		     struct tern_device *device, char advice[FI_TERN_ADVICE_MAX]);
