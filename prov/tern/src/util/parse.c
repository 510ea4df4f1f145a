#include "util/parse.h"

#include <string.h>

#define KIB UINT64_C(1024)

/* The text that is left to read. */
struct span {
	const char *at, *end;
};

struct unit {
	const char *name;
	uint64_t factor;
};

static bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static int lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static struct span trim(struct span span)
{
	while (span.at < span.end && is_space(*span.at))
		span.at++;
	while (span.at < span.end && is_space(span.end[-1]))
		span.end--;
	return span;
}

static struct span whole(const char *text)
{
	return trim((struct span){ text, text + strlen(text) });
}

/* Cuts off and returns what comes before the separator, or all of rest if there is none. */
static struct span split(struct span *rest, char separator)
{
	const char *found = memchr(rest->at, separator, rest->end - rest->at);
	struct span first = { rest->at, found ? found : rest->end };

	rest->at = found ? found + 1 : rest->end;
	return trim(first);
}

static bool is_word(struct span span, const char *word)
{
	for (span = trim(span); span.at < span.end; span.at++, word++)
		if (!*word || lower(*span.at) != *word)
			return false;
	return !*word;
}

static bool take_digit(struct span *span, unsigned int base, unsigned int *digit)
{
	int c = span->at < span->end ? lower(*span->at) : 0;

	if (c >= '0' && c <= '9')
		*digit = c - '0';
	else if (base == 16 && c >= 'a' && c <= 'f')
		*digit = c - 'a' + 10;
	else
		return false;
	span->at++;
	return true;
}

/* False on overflow. No digit at all is 0. */
static bool take_digits(struct span *span, unsigned int base, uint64_t *value)
{
	*value = 0;
	for (unsigned int digit; take_digit(span, base, &digit);)
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit, value))
			return false;
	return true;
}

static bool take_decimal(struct span *span, uint64_t *integer, double *fraction)
{
	const char *start = span->at;
	double weight = 1;

	*fraction = 0;
	if (!take_digits(span, 10, integer))
		return false;
	if (span->at == span->end || *span->at != '.')
		return span->at > start;
	span->at++;
	for (unsigned int digit; take_digit(span, 10, &digit);) {
		weight /= 10;
		*fraction += digit * weight;
	}
	return span->at > start + 1;
}

static bool parse_uint(struct span span, uint64_t max, uint64_t *value)
{
	bool hex = span.end - span.at > 2 && span.at[0] == '0' && lower(span.at[1]) == 'x';
	uint64_t number;

	if (hex)
		span.at += 2;
	if (span.at == span.end || !take_digits(&span, hex ? 16 : 10, &number) ||
	    span.at != span.end || number > max)
		return false;
	*value = number;
	return true;
}

static bool parse_quantity(const char *text, const struct unit *units, size_t count, uint64_t max,
			   uint64_t *value)
{
	struct span span = whole(text);
	uint64_t total;
	double fraction;

	if (!take_decimal(&span, &total, &fraction))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (!is_word(span, units[i].name))
			continue;
		/* 0 often means "never", so a small quantity must not round down to it. */
		uint64_t part = tern_max((uint64_t)(fraction * (double)units[i].factor + 0.5),
					 !total && fraction > 0);

		if (__builtin_mul_overflow(total, units[i].factor, &total) ||
		    __builtin_add_overflow(total, part, &total) || total > max)
			return false;
		*value = total;
		return true;
	}
	return false;
}

static bool parse_share(struct span span, double *share)
{
	uint64_t integer;
	double value;

	if (!take_decimal(&span, &integer, &value))
		return false;
	value += (double)integer;
	if (is_word(span, "%"))
		value /= 100;
	else if (!is_word(span, ""))
		return false;
	*share = value;
	return value <= 1;
}

const char *tern_parse_trim(const char *text, size_t *len)
{
	struct span span = whole(text);

	*len = span.end - span.at;
	return span.at;
}

bool tern_parse_word(const char *text, size_t len, const char *const *words, size_t count,
		     size_t *index)
{
	for (size_t i = 0; i < count; i++) {
		if (is_word((struct span){ text, text + len }, words[i])) {
			*index = i;
			return true;
		}
	}
	return false;
}

bool tern_parse_bool(const char *text, bool *value)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true", "0", "1" };
	size_t index;

	if (!tern_parse_word(text, strlen(text), words, TERN_COUNT_OF(words), &index))
		return false;
	*value = index % 2;
	return true;
}

bool tern_parse_uint(const char *text, uint64_t max, uint64_t *value)
{
	return parse_uint(whole(text), max, value);
}

bool tern_parse_size(const char *text, uint64_t max, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	    { "b", 1 },		 { "k", KIB },	       { "kb", KIB },
		{ "kib", KIB },	    { "m", KIB << 10 },	 { "mb", KIB << 10 },  { "mib", KIB << 10 },
		{ "g", KIB << 20 }, { "gb", KIB << 20 }, { "gib", KIB << 20 },
	};

	return parse_quantity(text, units, TERN_COUNT_OF(units), max, bytes);
}

bool tern_parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "", TERN_MS },
		{ "us", TERN_US },
		{ "ms", TERN_MS },
		{ "s", TERN_SECOND },
		{ "sec", TERN_SECOND },
		{ "m", 60 * TERN_SECOND },
		{ "min", 60 * TERN_SECOND },
		{ "h", 3600 * TERN_SECOND },
	};

	return parse_quantity(text, units, TERN_COUNT_OF(units), TERN_DURATION_MAX_NS, ns);
}

bool tern_parse_port_range(const char *text, uint16_t *min, uint16_t *max)
{
	struct span rest = whole(text);
	struct span first = split(&rest, '-');
	uint64_t low, high;

	if (!parse_uint(first, UINT16_MAX, &low) ||
	    !parse_uint(strchr(text, '-') ? trim(rest) : first, UINT16_MAX, &high) || !low ||
	    low > high)
		return false;
	*min = low;
	*max = high;
	return true;
}

bool tern_parse_faults(const char *text, double *drop, double *dup, double *reorder, uint64_t *seed)
{
	static const char *const names[] = { "drop", "dup", "reorder" };
	double shares[] = { *drop, *dup, *reorder };
	uint64_t new_seed = *seed;

	for (struct span rest = whole(text); rest.at < rest.end;) {
		struct span value = split(&rest, ',');
		struct span name = split(&value, '=');
		size_t index;

		if (tern_parse_word(name.at, name.end - name.at, names, TERN_COUNT_OF(names),
				    &index)) {
			if (!parse_share(trim(value), &shares[index]))
				return false;
		} else if (!is_word(name, "seed") ||
			   !parse_uint(trim(value), UINT64_MAX, &new_seed)) {
			return false;
		}
	}
	*drop = shares[0];
	*dup = shares[1];
	*reorder = shares[2];
	*seed = new_seed;
	return true;
}

const uint8_t *tern_parse_key(const uint8_t *bytes, size_t *len)
{
	static const uint8_t byte_order_mark[] = { 0xef, 0xbb, 0xbf };

	if (*len >= sizeof(byte_order_mark) &&
	    !memcmp(bytes, byte_order_mark, sizeof(byte_order_mark))) {
		bytes += sizeof(byte_order_mark);
		*len -= sizeof(byte_order_mark);
	}
	while (*len && is_space((char)bytes[*len - 1]))
		--*len;
	return bytes;
}
