/* Telling the user that the device in use is not the best. */
#pragma once
#include "link/device.h"

/*
 * Writes two sentences if one of the devices is faster than used, or has a larger MTU, and
 * otherwise an empty string.
 */
void tern_advise_on_device(const struct tern_device *used, const struct tern_device *devices,
			   size_t count, char *text, size_t size);
