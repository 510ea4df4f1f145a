/* What tern offers, as libfabric's attributes, and whether that meets an application's hints. */
#pragma once
#include <rdma/fabric.h>

#include "api/settings.h"

#define TERN_TX_OP_FLAGS                                                                           \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                   \
	 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_TRIGGER)
#define TERN_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

/* The longest err_data of a completion. */
#define TERN_ERR_DATA_MAX 256

/* The name of the first attribute of hints that tern cannot meet, or NULL. hints may be NULL. */
const char *tern_profile_unmet(uint32_t api_version, const struct fi_info *hints);

/* The same for the attributes that only callers of later API versions have. */
const char *tern_profile_unmet_newer(uint32_t api_version, const struct fi_info *hints);

/* The same for the numbers of contexts, which depend on the device. */
const char *tern_profile_unmet_contexts(const struct tern_device *device,
					const struct fi_info *hints);

/* How many contexts of its own an endpoint has, for a tx_ctx_cnt or an rx_ctx_cnt. */
static inline size_t tern_profile_own_contexts(size_t asked)
{
	return asked == FI_SHARED_CONTEXT ? 0 : tern_max(asked, 1);
}

/* The capabilities that hints ask for, with those that they imply. */
uint64_t tern_profile_caps(const struct fi_info *hints);

/* Reduces an endpoint's caps to those that a context asks for, if any. False if it asks for more.
 */
bool tern_profile_narrow(uint64_t *caps, uint64_t asked, bool transmits);

/* What a side with these caps gets, for attributes that can be met. */
struct fi_tx_attr tern_profile_tx_attr(uint64_t caps, const struct fi_tx_attr *asked);
struct fi_rx_attr tern_profile_rx_attr(uint64_t caps, const struct fi_rx_attr *asked,
				       const struct tern_settings *settings);

/* Fills in all but names, addresses, keys and open objects, for hints that can be met. */
void tern_profile_fill(struct fi_info *info, uint32_t api_version, const struct fi_info *hints,
		       const struct tern_device *device, const struct tern_settings *settings);
