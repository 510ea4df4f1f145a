#include "ops/target_op.h"

#include "ops/credit.h"
#include "ops/peer.h"
#include "util/iov.h"

/*
 * Once a read has completed, the target may unmap the memory, so no resend may still read it. A
 * small read is therefore served from a copy. A large one, or any once READ_COPIES_BYTES are in
 * use, is sent from the region, and its final reply waits until the data is acked. That costs a
 * round trip.
 */
#define READ_COPY_MAX (16 << 10)
#define READ_COPIES_BYTES (UINT64_C(8) << 20)

static struct tern_regions *regions_of(const struct tern_target_op *target_op)
{
	return target_op->active->engine->config.domain->regions;
}

static void use_regions(struct tern_target_op *target_op)
{
	target_op->uses_regions = true;
	tern_regions_set_locked(regions_of(target_op), true);
	for (size_t i = 0; i < target_op->region_count; i++) {
		target_op->uses[i].target_op = target_op;
		tern_list_append(&target_op->regions[i]->uses, &target_op->uses[i].link);
	}
	tern_regions_set_locked(regions_of(target_op), false);
}

static void leave_regions(struct tern_target_op *target_op)
{
	if (!target_op->uses_regions)
		return;
	target_op->uses_regions = false;
	tern_regions_set_locked(regions_of(target_op), true);
	for (size_t i = 0; i < target_op->region_count; i++)
		tern_list_remove(&target_op->uses[i].link);
	tern_regions_set_locked(regions_of(target_op), false);
}

static void free_target_op(struct tern_target_op *target_op)
{
	struct tern_active_peer *active = target_op->active;
	struct tern_engine *engine = active->engine;

	tern_rx_sink_unregister(&target_op->sink);
	tern_list_remove(&target_op->link);
	leave_regions(target_op);
	if (target_op->event)
		tern_completion_free(target_op->event);
	if (target_op->copy) {
		TERN_ASSERT(engine->read_copy_bytes >= target_op->len);
		engine->read_copy_bytes -= target_op->len;
		free(target_op->copy);
	}
	tern_pool_put(&engine->target_ops, target_op);
	tern_channel_stop_expecting(tern_active_peer_channel(active));
	tern_credit_release(engine, active->peer, 0);
}

/* The reply has head_data_len bytes of data in its head, or else a payload of payload_len. */
static void send_reply(struct tern_target_op *target_op, enum tern_status status,
		       size_t head_data_len, uint64_t payload_len)
{
	struct tern_tx_item *reply = &target_op->reply;
	struct tern_record record;

	record.type = TERN_REC_REPLY;
	record.id = target_op->id;
	record.status = status;
	tern_record_load(reply, target_op->head, &record);
	reply->head_len += head_data_len;
	reply->id = target_op->id | TERN_ID_RETURNING;
	reply->iov = target_op->iov;
	reply->iov_count = target_op->iov_count;
	reply->limit = payload_len;
	reply->single_copy = true;
	tern_channel_queue(tern_active_peer_channel(target_op->active), reply, true);
}

static enum tern_status add_range(struct tern_target_op *target_op, const struct fi_rma_iov *range,
				  uint64_t access)
{
	struct tern_region *region = tern_region_find(regions_of(target_op), range->key);
	uint64_t offset, size;

	if (!region)
		return TERN_STATUS_BAD_KEY;
	if ((region->access & access) != access)
		return TERN_STATUS_BAD_ACCESS;
	offset = range->addr - region->base;
	size = tern_iov_len(region->iov, region->iov_count);
	if (range->addr < region->base || offset > size || range->len > size - offset)
		return TERN_STATUS_BAD_RANGE;
	target_op->iov_count += tern_iov_slice(target_op->iov + target_op->iov_count, region->iov,
					       region->iov_count, offset, range->len);
	for (size_t i = 0; i < target_op->region_count; i++)
		if (target_op->regions[i] == region)
			return TERN_STATUS_DONE;
	target_op->regions[target_op->region_count++] = region;
	return TERN_STATUS_DONE;
}

/* Checks every range before any byte moves, and collects their memory in the operation's iov. */
static enum tern_status authorise(struct tern_target_op *target_op,
				  const struct tern_record *record, uint64_t kind_cap,
				  uint64_t access)
{
	struct tern_engine *engine = target_op->active->engine;
	enum tern_status status = TERN_STATUS_DONE;

	if (engine->closing)
		return TERN_STATUS_WITHDRAWN;
	if ((engine->config.caps & (kind_cap | access)) != (kind_cap | access))
		return TERN_STATUS_BAD_ACCESS;
	for (size_t i = 0; i < record->range_count && status == TERN_STATUS_DONE; i++)
		status = add_range(target_op, &record->ranges[i], access);
	return status;
}

/* The operation has taken effect: updates the counters, and delivers any remote CQ data. */
static void notify_application(struct tern_target_op *target_op, enum tern_counter_role role,
			       bool wrote)
{
	struct tern_engine *engine = target_op->active->engine;

	leave_regions(target_op);
	tern_counter_count(engine->config.counters[role], false);
	for (size_t i = 0; wrote && i < target_op->region_count; i++)
		tern_counter_count(target_op->regions[i]->counter, false);
	if (!target_op->event)
		return;
	if (engine->config.caps & FI_SOURCE)
		tern_peer_name_source(engine, target_op->active->origin, target_op->event);
	tern_completion_deliver(engine->config.rx_queue, target_op->event, true);
	target_op->event = NULL;
}

static void finish_write(struct tern_target_op *target_op)
{
	tern_rx_sink_unregister(&target_op->sink);
	notify_application(target_op, TERN_COUNT_REMOTE_WRITE, true);
	send_reply(target_op, TERN_STATUS_DONE, 0, 0);
}

static void on_write_ended(struct tern_rx_sink *sink, bool withdrawn)
{
	struct tern_target_op *target_op = tern_container_of(sink, struct tern_target_op, sink);

	if (withdrawn)
		free_target_op(target_op); /* the initiator cancelled, and expects no reply */
	else
		finish_write(target_op);
}

static enum tern_status serve_write(struct tern_target_op *target_op,
				    const struct tern_record *record)
{
	enum tern_status status = authorise(target_op, record, FI_RMA, FI_REMOTE_WRITE);
	struct tern_rx_sink *sink = &target_op->sink;

	if (status != TERN_STATUS_DONE)
		return status;
	if (record->payload_len == record->len) {
		tern_iov_write(target_op->iov, target_op->iov_count, 0, record->payload,
			       record->len);
		finish_write(target_op);
		return status;
	}
	sink->iov = target_op->iov;
	sink->iov_count = target_op->iov_count;
	sink->expected = record->len;
	sink->ended = on_write_ended;
	tern_rx_sink_register(target_op->active, sink, record->id);
	tern_rx_sink_place(sink, 0, record->payload, record->payload_len);
	use_regions(target_op);
	return status;
}

static enum tern_status serve_read(struct tern_target_op *target_op,
				   const struct tern_record *record)
{
	struct tern_engine *engine = target_op->active->engine;
	enum tern_status status = authorise(target_op, record, FI_RMA, FI_REMOTE_READ);
	uint64_t len = record->len;

	if (status != TERN_STATUS_DONE)
		return status;
	if (len <= TERN_ATOMIC_SIZE) {
		tern_iov_read(target_op->head + TERN_REPLY_SIZE, target_op->iov,
			      target_op->iov_count, 0, len);
		send_reply(target_op, status, len, 0);
	} else if (len <= READ_COPY_MAX && engine->read_copy_bytes + len <= READ_COPIES_BYTES &&
		   (target_op->copy = malloc(len))) {
		engine->read_copy_bytes += len;
		tern_iov_read(target_op->copy, target_op->iov, target_op->iov_count, 0, len);
		target_op->iov[0] = (struct iovec){ target_op->copy, len };
		target_op->iov_count = 1;
		send_reply(target_op, status, 0, len);
	} else {
		target_op->streaming = true;
		use_regions(target_op);
		send_reply(target_op, TERN_STATUS_STREAMING, 0, len);
		return status;
	}
	notify_application(target_op, TERN_COUNT_REMOTE_READ, false);
	return status;
}

/* Applies an atomic to len bytes from offset on, which are one range, and keeps the old values. */
static void apply_range(struct tern_target_op *target_op, const struct tern_record *record,
			size_t offset, size_t len, size_t unit)
{
	uint8_t *old = target_op->head + TERN_REPLY_SIZE + offset;
	const uint8_t *operand = record->payload + offset;
	const uint8_t *compare = record->form == TERN_ATOMIC_COMPARE ? operand + record->len : NULL;
	struct iovec segments[TERN_TARGET_IOV_LIMIT];
	size_t count = tern_iov_slice(segments, target_op->iov, target_op->iov_count, offset, len);
	uint8_t joined[TERN_ATOMIC_SIZE];

	tern_iov_read(old, segments, count, 0, len);
	if (record->op == FI_ATOMIC_READ)
		return;
	if (count == 1) {
		tern_atomic_apply(record->datatype, record->op, segments->iov_base, operand,
				  compare, len / unit);
		return;
	}
	/* An element may straddle two iovec entries of its region, so work on a contiguous copy. */
	memcpy(joined, old, len);
	tern_atomic_apply(record->datatype, record->op, joined, operand, compare, len / unit);
	tern_iov_write(segments, count, 0, joined, len);
}

static bool atomic_lengths_agree(const struct tern_record *record, size_t unit)
{
	size_t operands = (record->op != FI_ATOMIC_READ) + (record->form == TERN_ATOMIC_COMPARE);

	for (size_t i = 0; i < record->range_count; i++)
		if (record->ranges[i].len % unit)
			return false;
	return record->len <= TERN_ATOMIC_SIZE && record->payload_len == operands * record->len;
}

static enum tern_status serve_atomic(struct tern_target_op *target_op,
				     const struct tern_record *record)
{
	size_t unit = tern_atomic_size(record->form, record->datatype, record->op);
	bool fetches = record->form != TERN_ATOMIC_PLAIN, writes = record->op != FI_ATOMIC_READ;
	enum tern_status status;
	size_t offset = 0;

	if (!unit || !atomic_lengths_agree(record, unit))
		return TERN_STATUS_UNSUPPORTED;
	status = authorise(target_op, record, FI_ATOMIC,
			   (fetches ? FI_REMOTE_READ : 0) | (writes ? FI_REMOTE_WRITE : 0));
	if (status != TERN_STATUS_DONE)
		return status;
	tern_regions_set_locked(regions_of(target_op), true);
	for (size_t i = 0; i < record->range_count; offset += record->ranges[i++].len)
		if (record->ranges[i].len)
			apply_range(target_op, record, offset, record->ranges[i].len, unit);
	tern_regions_set_locked(regions_of(target_op), false);
	notify_application(target_op, fetches ? TERN_COUNT_REMOTE_READ : TERN_COUNT_REMOTE_WRITE,
			   writes);
	send_reply(target_op, status, fetches ? record->len : 0, 0);
	return status;
}

/* NULL without memory. */
static struct tern_target_op *new_target_op(struct tern_active_peer *active,
					    const struct tern_record *record)
{
	struct tern_engine *engine = active->engine;
	struct tern_target_op *target_op = tern_pool_get(&engine->target_ops);
	enum tern_record_kind kind = tern_record_kind(record->type);

	if (!target_op)
		return NULL;
	target_op->event = NULL;
	if ((record->type & TERN_REC_HAS_DATA) && kind != TERN_REC_READ) {
		target_op->event =
			tern_completion_new(&engine->config.domain->events, NULL,
					    (kind == TERN_REC_WRITE ? FI_RMA : FI_ATOMIC) |
						    FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		if (!target_op->event) {
			tern_pool_put(&engine->target_ops, target_op);
			return NULL;
		}
		target_op->event->len = record->len;
		target_op->event->data = record->data;
	}
	target_op->sink.active = NULL;
	target_op->active = active;
	target_op->copy = NULL;
	target_op->len = record->len;
	target_op->id = record->id;
	target_op->region_count = target_op->iov_count = 0;
	target_op->streaming = target_op->uses_regions = false;
	tern_list_append(&active->target_ops, &target_op->link);
	tern_channel_expect_answer(tern_active_peer_channel(active));
	tern_credit_hold(engine, active->peer, 0);
	return target_op;
}

enum tern_verdict tern_target_op_on_record(struct tern_active_peer *active,
					   const struct tern_record *record)
{
	enum tern_record_kind kind = tern_record_kind(record->type);
	struct tern_target_op *target_op;
	enum tern_status status;

	if (tern_unlikely(active->engine->config.holds_remote_access))
		return TERN_LATER;
	if (kind == TERN_REC_WRITE && record->payload_len < record->len &&
	    tern_rx_sink_find(active, record->id))
		return TERN_REJECTED;
	target_op = new_target_op(active, record);
	if (!target_op)
		return TERN_LATER;
	if (kind == TERN_REC_WRITE)
		status = serve_write(target_op, record);
	else if (kind == TERN_REC_READ)
		status = serve_read(target_op, record);
	else
		status = serve_atomic(target_op, record);
	if (status != TERN_STATUS_DONE)
		send_reply(target_op, status, 0, 0);
	return status == TERN_STATUS_UNSUPPORTED ? TERN_REJECTED : TERN_TAKEN;
}

void tern_target_op_on_settled(struct tern_tx_item *reply)
{
	struct tern_target_op *target_op = tern_container_of(reply, struct tern_target_op, reply);
	bool withdrawn = reply->withdrawn;

	if (!target_op->streaming) {
		free_target_op(target_op);
		return;
	}
	target_op->streaming = false;
	if (!withdrawn)
		notify_application(target_op, TERN_COUNT_REMOTE_READ, false);
	send_reply(target_op, withdrawn ? TERN_STATUS_WITHDRAWN : TERN_STATUS_DONE, 0, 0);
}

void tern_target_op_withdraw(struct tern_target_op *target_op)
{
	if (!target_op->uses_regions)
		return;
	leave_regions(target_op);
	if (target_op->streaming) {
		tern_channel_withdraw(tern_active_peer_channel(target_op->active),
				      &target_op->reply);
	} else {
		tern_rx_sink_unregister(&target_op->sink);
		send_reply(target_op, TERN_STATUS_WITHDRAWN, 0, 0);
	}
}

void tern_target_op_withdraw_all(struct tern_active_peer *active)
{
	tern_list_for_each(link, &active->target_ops)
		tern_target_op_withdraw(tern_container_of(link, struct tern_target_op, link));
}

void tern_target_op_on_lost(struct tern_active_peer *active)
{
	tern_list_for_each(link, &active->target_ops)
		free_target_op(tern_container_of(link, struct tern_target_op, link));
}
