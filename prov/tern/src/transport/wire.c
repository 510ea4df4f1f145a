#include "transport/wire.h"

bool tern_wire_get_quoted_id(const uint8_t *quote, size_t len, uint64_t *id)
{
	if (len < TERN_PREFIX_SIZE)
		return false;
	quote += TERN_PREFIX_SIZE - sizeof(*id);
	*id = tern_get(&quote, sizeof(*id));
	return true;
}

static void put_name(uint8_t *at, const struct tern_name *name)
{
	tern_put(&at, name->len, 1);
	if (name->len)
		memcpy(at, name->bytes, name->len);
}

/* The length byte lies before end. */
static bool get_name(const uint8_t *at, const uint8_t *end, struct tern_name *name)
{
	name->len = tern_get(&at, 1);
	name->bytes = at;
	return name->len <= TERN_ADDR_MAX && name->len <= end - at;
}

void tern_wire_put_control(uint8_t *packet, uint32_t ack, const struct tern_control *control)
{
	uint8_t *at = packet + TERN_HEADER_SIZE;

	tern_put(&at, control->marked_pkts, 2);
	tern_put(&at, control->spurious_resends, 2);
	tern_put(&at, control->spurious_probes, 2);
	tern_put(&at, control->probed_size, 2);
	tern_put(&at, control->range_count, 1);
	for (size_t i = 0; i < control->range_count; i++) {
		tern_put(&at, control->ranges[i].start - ack, 2);
		tern_put(&at, control->ranges[i].end - ack, 2);
	}
	put_name(at, &control->name);
}

bool tern_wire_get_control(const uint8_t *packet, size_t len, uint32_t ack,
			   struct tern_control *control, struct tern_range room[TERN_RANGES_MAX])
{
	const uint8_t *at = packet + TERN_HEADER_SIZE;
	uint32_t floor = 0;

	if (len < TERN_CONTROL_SIZE)
		return false;
	control->marked_pkts = tern_get(&at, 2);
	control->spurious_resends = tern_get(&at, 2);
	control->spurious_probes = tern_get(&at, 2);
	control->probed_size = tern_get(&at, 2);
	control->range_count = tern_get(&at, 1);
	control->ranges = room;
	if (control->range_count > TERN_RANGES_MAX ||
	    len < TERN_CONTROL_SIZE + 4 * (size_t)control->range_count)
		return false;
	for (size_t i = 0; i < control->range_count; i++) {
		uint32_t start = tern_get(&at, 2);
		uint32_t end = tern_get(&at, 2);

		if (start < floor || end <= start)
			return false;
		room[i] = (struct tern_range){ ack + start, ack + end };
		floor = end;
	}
	return get_name(at, packet + len, &control->name);
}

void tern_wire_put_hello(uint8_t *packet, const struct tern_hello *hello)
{
	uint8_t *at = packet + TERN_PREFIX_SIZE;

	memset(at, 0, TERN_HELLO_SIZE - TERN_PREFIX_SIZE);
	tern_put(&at, hello->id, 8);
	tern_put(&at, hello->incarnation, 8);
	tern_put(&at, hello->age_ns, 8);
	tern_put(&at, hello->features, 4);
	tern_put(&at, hello->max_datagram, 2);
	put_name(at, &hello->name);
	if (hello->name.len < TERN_ADDR_MAX)
		at[TERN_ADDR_MAX] = hello->context_index;
}

bool tern_wire_get_hello(const uint8_t *packet, size_t len, struct tern_hello *hello)
{
	const uint8_t *at = packet + TERN_PREFIX_SIZE;

	if (len < TERN_HELLO_SIZE)
		return false;
	hello->id = tern_get(&at, 8);
	hello->incarnation = tern_get(&at, 8);
	hello->age_ns = tern_get(&at, 8);
	hello->features = tern_get(&at, 4);
	hello->max_datagram = tern_get(&at, 2);
	hello->context_index = at[0] < TERN_ADDR_MAX ? at[TERN_ADDR_MAX] : 0;
	return hello->max_datagram >= TERN_DATAGRAM_MIN && get_name(at, packet + len, &hello->name);
}

void tern_wire_put_share(uint8_t *packet, const struct tern_key_share *share)
{
	packet[TERN_HELLO_SIZE] = share->ciphers;
	memcpy(packet + TERN_HELLO_SIZE + 1, share->public_key, TERN_PUBLIC_KEY_SIZE);
}

bool tern_wire_get_share(const uint8_t *packet, size_t len, struct tern_key_share *share)
{
	if (len < TERN_HELLO_WITH_SHARE_SIZE)
		return false;
	share->ciphers = packet[TERN_HELLO_SIZE];
	memcpy(share->public_key, packet + TERN_HELLO_SIZE + 1, TERN_PUBLIC_KEY_SIZE);
	return true;
}

size_t tern_wire_put_challenge(uint8_t *tail, const struct tern_challenge *challenge)
{
	uint8_t *at = tail;

	tern_put(&at, challenge->nonce, 8);
	tern_put(&at, challenge->rail_count, 1);
	for (size_t i = 0; i < challenge->rail_count; i++) {
		const struct tern_named_rail *rail = &challenge->rails[i];

		tern_put(&at, rail->speed_mbps, 4);
		tern_put(&at, rail->max_datagram, 2);
		put_name(at, &rail->name);
		at += 1 + rail->name.len;
	}
	return at - tail;
}

bool tern_wire_get_challenge(const uint8_t *tail, size_t len, struct tern_challenge *challenge)
{
	const uint8_t *at = tail, *end = tail + len;

	if (len < 9)
		return false;
	challenge->nonce = tern_get(&at, 8);
	challenge->rail_count = tern_get(&at, 1);
	if (challenge->rail_count > TERN_RAILS_MAX)
		return false;
	for (size_t i = 0; i < challenge->rail_count; i++) {
		struct tern_named_rail *rail = &challenge->rails[i];

		if (end - at < 7)
			return false;
		rail->speed_mbps = tern_get(&at, 4);
		rail->max_datagram = tern_get(&at, 2);
		if (rail->max_datagram < TERN_DATAGRAM_MIN || !get_name(at, end, &rail->name))
			return false;
		at += 1 + rail->name.len;
	}
	return true;
}

void tern_wire_put_reset(uint8_t *packet, const struct tern_reset *reset)
{
	uint8_t *at = packet + TERN_PREFIX_SIZE;

	tern_put(&at, reset->incarnation, 8);
	tern_put(&at, reset->age_ns, 8);
	put_name(at, &reset->name);
}

bool tern_wire_get_reset(const uint8_t *packet, size_t len, struct tern_reset *reset)
{
	const uint8_t *at = packet + TERN_PREFIX_SIZE;

	if (len < TERN_RESET_SIZE)
		return false;
	reset->incarnation = tern_get(&at, 8);
	reset->age_ns = tern_get(&at, 8);
	return get_name(at, packet + len, &reset->name);
}

void tern_wire_put_query(uint8_t *packet, const struct tern_query *query)
{
	uint8_t *at = packet + TERN_PREFIX_SIZE;

	memset(at, 0, TERN_QUERY_SIZE - TERN_PREFIX_SIZE);
	tern_put(&at, query->nonce, 8);
	tern_put(&at, query->port, 1);
	put_name(at, &query->name);
}

bool tern_wire_get_query(const uint8_t *packet, size_t len, struct tern_query *query)
{
	const uint8_t *at = packet + TERN_PREFIX_SIZE;

	if (len < TERN_QUERY_SIZE)
		return false;
	query->nonce = tern_get(&at, 8);
	query->port = tern_get(&at, 1);
	return query->port < TERN_SOURCE_PORTS && get_name(at, packet + len, &query->name);
}

void tern_wire_put_fragment(uint8_t *body, const struct tern_fragment *fragment)
{
	tern_put(&body, fragment->body_len, 2);
	tern_put(&body, fragment->index, 2);
	memcpy(body, fragment->data, fragment->len);
}

bool tern_wire_get_fragment(const uint8_t *body, size_t len, size_t overhead,
			    struct tern_fragment *fragment)
{
	size_t offset;

	if (len < TERN_FRAGMENT_HEAD_SIZE)
		return false;
	fragment->body_len = tern_get(&body, 2);
	fragment->index = tern_get(&body, 2);
	fragment->data = body;
	fragment->len = len - TERN_FRAGMENT_HEAD_SIZE;
	offset = (size_t)fragment->index * TERN_FRAGMENT_SIZE(overhead);
	return fragment->body_len <= TERN_BODY_MAX && offset < fragment->body_len &&
	       fragment->len == tern_min(fragment->body_len - offset, TERN_FRAGMENT_SIZE(overhead));
}

bool tern_wire_check_frames(const uint8_t *body, size_t len, uint16_t header_flags)
{
	bool records = false;

	for (size_t at = 0; at < len && body[at] != TERN_FRAME_PADDING;) {
		const uint8_t *len_field = body + at + 1;
		size_t size;

		if (len - at < TERN_FRAME_HEAD_SIZE)
			return false;
		size = TERN_FRAME_HEAD_SIZE + tern_get(&len_field, 2);
		if (size > len - at)
			return false;
		if (!tern_wire_is_bulk(body[at]))
			records = true;
		else if (at || size < TERN_BULK_HEAD_SIZE)
			return false;
		at += size;
	}
	return records == !!(header_flags & TERN_HDR_RECORDS);
}
