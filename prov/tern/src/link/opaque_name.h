/* Names in a format that only a core provider understands: bytes, written as hexadecimal. */
#pragma once
#include "link/class.h"

extern const struct tern_name_ops tern_opaque_names;
