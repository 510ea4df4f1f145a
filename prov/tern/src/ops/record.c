#include "ops/record.h"

/* The bytes of each kind's fields, less the tag, the data and the ranges. */
static const uint8_t fixed_size[] = {
	[TERN_REC_SHORT] = 0,
	[TERN_REC_LONG] = 14,
	[TERN_REC_GRANT] = TERN_GRANT_SIZE,
	[TERN_REC_CREDIT] = TERN_CREDIT_SIZE,
	[TERN_REC_RETURN] = TERN_CREDIT_SIZE,
	[TERN_REC_WRITE] = 5,
	[TERN_REC_READ] = 5,
	[TERN_REC_ATOMIC] = 8,
	[TERN_REC_REPLY] = TERN_REPLY_SIZE,
};

static void put_ranges(uint8_t **at, const struct tern_record *record)
{
	tern_put(at, record->range_count, 1);
	for (size_t i = 0; i < record->range_count; i++) {
		tern_put(at, record->ranges[i].key, 8);
		tern_put(at, record->ranges[i].addr, 8);
		tern_put(at, record->ranges[i].len, 6);
	}
}

static uint8_t *put_fields(uint8_t *at, const struct tern_record *record)
{
	enum tern_record_kind kind = tern_record_kind(record->type);

	if (kind == TERN_REC_CREDIT || kind == TERN_REC_RETURN) {
		tern_put(&at, record->credit[TERN_ENVELOPES], 4);
		tern_put(&at, record->credit[TERN_BYTES], 4);
		return at;
	}
	tern_put(&at, record->id, 4);
	if (kind == TERN_REC_REPLY) {
		tern_put(&at, record->status, 1);
	} else if (kind == TERN_REC_LONG || kind == TERN_REC_GRANT) {
		tern_put(&at, record->len, 6);
		if (kind == TERN_REC_LONG)
			tern_put(&at, record->eager_len, 4);
	} else {
		if (kind == TERN_REC_ATOMIC) {
			tern_put(&at, record->form, 1);
			tern_put(&at, record->datatype, 1);
			tern_put(&at, record->op, 1);
		}
		put_ranges(&at, record);
	}
	return at;
}

TERN_HOT_INLINE uint8_t *tern_record_write(uint8_t *at, const struct tern_record *record)
{
	if (record->type & TERN_REC_TAGGED)
		tern_put(&at, record->tag, 8);
	if (record->type & TERN_REC_HAS_DATA)
		tern_put(&at, record->data, 8);
	return tern_record_kind(record->type) == TERN_REC_SHORT ? at : put_fields(at, record);
}

void tern_record_load(struct tern_tx_item *item, uint8_t *head, const struct tern_record *record)
{
	tern_tx_item_init(item);
	item->type = record->type;
	item->head = head;
	item->head_len = tern_record_write(head, record) - head;
	item->limit = 0;
}

static bool get_ranges(const uint8_t **at, const uint8_t *end, struct tern_record *record)
{
	record->range_count = tern_get(at, 1);
	if (record->range_count > TERN_RMA_IOV_LIMIT ||
	    end - *at < (ptrdiff_t)record->range_count * TERN_RANGE_WIRE_SIZE)
		return false;
	record->len = 0;
	for (size_t i = 0; i < record->range_count; i++) {
		record->ranges[i].key = tern_get(at, 8);
		record->ranges[i].addr = tern_get(at, 8);
		record->ranges[i].len = tern_get(at, 6);
		record->len += record->ranges[i].len;
	}
	return record->len <= TERN_MAX_MSG_SIZE;
}

/* The fields of the kinds that have an id. */
static bool get_fields_with_id(const uint8_t **at, const uint8_t *end, struct tern_record *record)
{
	record->id = tern_get(at, 4);
	if (record->id & TERN_ID_RETURNING)
		return false;
	switch (tern_record_kind(record->type)) {
	case TERN_REC_REPLY:
		record->status = tern_get(at, 1);
		return true;
	case TERN_REC_GRANT:
		record->len = tern_get(at, 6);
		return true;
	case TERN_REC_LONG:
		record->len = tern_get(at, 6);
		record->eager_len = tern_get(at, 4);
		return record->eager_len <= record->len && end - *at <= record->eager_len;
	case TERN_REC_ATOMIC:
		record->form = tern_get(at, 1);
		record->datatype = tern_get(at, 1);
		record->op = tern_get(at, 1);
		return get_ranges(at, end, record);
	default:
		return get_ranges(at, end, record) && (uint64_t)(end - *at) <= record->len;
	}
}

bool tern_record_read(const struct tern_frame *frame, struct tern_record *record)
{
	const uint8_t *at = frame->body, *end = at + frame->len;
	enum tern_record_kind kind = tern_record_kind(frame->type);
	bool tagged = frame->type & TERN_REC_TAGGED, has_data = frame->type & TERN_REC_HAS_DATA;

	if (kind < TERN_REC_SHORT || kind > TERN_REC_REPLY ||
	    frame->len < 8 * tagged + 8 * has_data + fixed_size[kind])
		return false;
	record->type = frame->type;
	record->tag = tagged ? tern_get(&at, 8) : 0;
	record->data = has_data ? tern_get(&at, 8) : 0;
	if (kind == TERN_REC_SHORT) {
		record->len = end - at;
		record->eager_len = 0;
		if (record->len > TERN_INJECT_SIZE)
			return false;
	} else if (kind == TERN_REC_CREDIT || kind == TERN_REC_RETURN) {
		record->credit[TERN_ENVELOPES] = tern_get(&at, 4);
		record->credit[TERN_BYTES] = tern_get(&at, 4);
	} else if (!get_fields_with_id(&at, end, record)) {
		return false;
	}
	record->payload = at;
	record->payload_len = end - at;
	return true;
}
