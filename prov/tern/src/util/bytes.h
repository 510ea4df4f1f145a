/* Little-endian integers at any alignment. Each call moves its cursor past the value. */
#pragma once
#include <endian.h>
#include <stdint.h>
#include <string.h>

/* The low size bytes of value; size is at most 8. */
static inline void tern_put(uint8_t **cursor, uint64_t value, size_t size)
{
	value = htole64(value);
	memcpy(*cursor, &value, size);
	*cursor += size;
}

static inline uint64_t tern_get(const uint8_t **cursor, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, *cursor, size);
	*cursor += size;
	return le64toh(value);
}
