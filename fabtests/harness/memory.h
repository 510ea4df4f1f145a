/* Buffers that last until the test ends, and how much memory the process uses. */
#pragma once
#include "harness/check.h"

/* No test waits for a transfer of this size to end, so it can be interrupted without a race. */
#define ENDLESS (32 * GIB)

/* The stretch that repeats in a mirrored buffer. It does not divide 2^32, so a cut offset shows. */
#define MIRROR_PERIOD (4 * MIB + 64 * KIB)

/* Only one thread at a time may allocate. */
void *zeroed(size_t len);
void *patterned(size_t len, uint64_t seed);

/* A huge zeroed buffer made of the same pages over and over, with its own pages after len. */
void *mirrored(size_t len, size_t own_tail_len);

/* From now on, touching this mirrored buffer crashes the test. */
void forbid(void *buf, size_t len);

void free_buffers(void);

/* Whether a sanitizer has replaced the allocator. */
bool sanitized(void);

/* What the allocator has handed out and not got back, sanitizers' allocators included. */
size_t heap_bytes(void);

/* A figure of /proc/self/status that is given in kB, such as "VmRSS". */
size_t status_bytes(const char *field);
