/* The address of an endpoint, whatever its link. */
#pragma once
#include "util/base.h"

#define TERN_ADDR_MAX 32

/* An endpoint's name in canonical form, padded with zeroes: equal endpoints have equal bytes. */
struct tern_addr {
	_Alignas(uint32_t) uint8_t bytes[TERN_ADDR_MAX];
};
