/* A link that drops, duplicates and reorders what is sent through another, from a seed. */
#pragma once
#include "link/device.h"

/* A reordered datagram is sent after the next one, or after this long if none comes. */
#define TERN_FAULTS_HOLD_NS (200 * TERN_US)

/* On success the wrapper owns inner, and closes it. -FI_ENOMEM. */
int tern_faults_wrap(struct tern_link *inner, const struct tern_faults *faults,
		     struct tern_link **link);
