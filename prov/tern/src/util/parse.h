/*
 * Parsers for settings. They ignore case, and spaces around words, numbers and units, whatever the
 * locale. Each returns false for text that it does not understand, and then writes nothing.
 */
#pragma once
#include "util/base.h"

/* The part of text between its leading and trailing spaces; *len is its length. */
const char *tern_parse_trim(const char *text, size_t *len);

/* Which of count lower-case words the first len bytes of text are. */
bool tern_parse_word(const char *text, size_t len, const char *const *words, size_t count,
		     size_t *index);

/* on, yes, true, 1; off, no, false, 0. */
bool tern_parse_bool(const char *text, bool *value);

/* Decimal, or hexadecimal after 0x. */
bool tern_parse_uint(const char *text, uint64_t max, uint64_t *value);

/* Bytes, or powers of 1,024 with K, M or G, each with an optional B or iB: 4M, 1.5 GiB. */
bool tern_parse_size(const char *text, uint64_t max, uint64_t *bytes);

/* Milliseconds, or with a unit: us, ms, s, sec, m, min, h. At most TERN_DURATION_MAX_NS. */
bool tern_parse_duration(const char *text, uint64_t *ns);

/* A century: deadlines computed from it cannot overflow. */
#define TERN_DURATION_MAX_NS (UINT64_C(100) * 366 * 24 * 3600 * TERN_SECOND)

/* min-max, or one port. 0 is no port. */
bool tern_parse_port_range(const char *text, uint16_t *min, uint16_t *max);

/*
 * Any of drop=, dup=, reorder= and seed=, by commas. A share is a percentage (1%) or a fraction
 * (0.01). What the text leaves out keeps its value.
 */
bool tern_parse_faults(const char *text, double *drop, double *dup, double *reorder,
		       uint64_t *seed);

/* A key file's contents without a leading byte order mark and trailing white space. */
const uint8_t *tern_parse_key(const uint8_t *bytes, size_t *len);
