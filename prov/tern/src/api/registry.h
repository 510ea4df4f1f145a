/* The process's open fabrics and domains, which fi_getinfo takes as hints and returns. */
#pragma once
#include "api/domain.h"

void tern_registry_add_fabric(struct tern_fabric *fabric);
void tern_registry_add_domain(struct tern_domain *domain);

/* Takes the `registered` member of either. */
void tern_registry_remove(struct tern_list *registered);

/*
 * Sets each of *fabric and *domain that is NULL to the first one opened on the device, if any.
 * False if one that is not NULL belongs to another device or provider, or has been closed.
 */
bool tern_registry_find(const struct tern_device *device, struct fid_fabric **fabric,
			struct fid_domain **domain);

/* Sets each to NULL unless it is open and ours. */
void tern_registry_drop_closed(struct fid_fabric **fabric, struct fid_domain **domain);
