#include "ops/service.h"

#include "ops/credit.h"
#include "ops/partner.h"
#include "ops/report.h"
#include "util/iov.h"

/*
 * Once a read completes, its target may unmap the memory, so no resend may still read it. A small
 * read is therefore served from a copy. A large one, or any past the endpoint's allowance, gets its
 * verdict only after its data is acknowledged, which costs a round trip.
 */
#define READ_COPY_MAX (16 << 10)
#define READ_COPIES_BYTES (UINT64_C(8) << 20)

static void use_regions(struct tern_service *service)
{
	service->uses_regions = true;
	for (size_t i = 0; i < service->region_count; i++) {
		service->uses[i].service = service;
		tern_list_append(&service->regions[i]->uses, &service->uses[i].link);
	}
}

static void leave_regions(struct tern_service *service)
{
	for (size_t i = 0; service->uses_regions && i < service->region_count; i++)
		tern_list_remove(&service->uses[i].link);
	service->uses_regions = false;
}

static void free_service(struct tern_service *service)
{
	struct tern_session *session = service->session;
	struct tern_engine *engine = tern_session_engine(session);

	tern_transfer_unlist(&service->transfer);
	tern_list_remove(&service->link);
	leave_regions(service);
	if (service->event)
		tern_completion_free(service->event);
	if (service->copy) {
		TERN_ASSERT(engine->read_copy_bytes >= service->len);
		engine->read_copy_bytes -= service->len;
		free(service->copy);
	}
	tern_pool_put(&engine->services, service);
	tern_session_end_wait(session);
	tern_credit_release(engine, tern_session_partner(session), 0);
}

/* The reply has head_data_len bytes of data in its head, or else a payload of payload_len. */
static void send_reply(struct tern_service *service, enum tern_status status, size_t head_data_len,
		       uint64_t payload_len)
{
	struct tern_out *reply = &service->reply;
	struct tern_record record;

	record.type = TERN_REC_REPLY;
	record.id = service->id;
	record.status = status;
	tern_record_load(reply, service->head, &record);
	reply->head_len += head_data_len;
	reply->id = service->id | TERN_ID_RETURNING;
	reply->iov = service->iov;
	reply->iov_count = service->iov_count;
	reply->limit = payload_len;
	tern_out_queue(&service->session->flow, reply, true);
}

static enum tern_status add_range(struct tern_service *service, const struct fi_rma_iov *range,
				  uint64_t access)
{
	struct tern_shared *shared = tern_session_engine(service->session)->config.shared;
	struct tern_region *region = tern_region_find(shared, range->key);
	uint64_t offset, size;

	if (!region)
		return TERN_STATUS_BAD_KEY;
	if ((region->access & access) != access)
		return TERN_STATUS_BAD_ACCESS;
	offset = range->addr - region->base;
	size = tern_iov_len(region->iov, region->iov_count);
	if (range->addr < region->base || offset > size || range->len > size - offset)
		return TERN_STATUS_BAD_RANGE;
	service->iov_count += tern_iov_slice(service->iov + service->iov_count, region->iov,
					     region->iov_count, offset, range->len);
	for (size_t i = 0; i < service->region_count; i++)
		if (service->regions[i] == region)
			return TERN_STATUS_DONE;
	service->regions[service->region_count++] = region;
	return TERN_STATUS_DONE;
}

/* Checks every range, before any byte moves, and lists the memory that they name. */
static enum tern_status authorise(struct tern_service *service, const struct tern_record *record,
				  uint64_t kind_cap, uint64_t access)
{
	struct tern_engine *engine = tern_session_engine(service->session);
	enum tern_status status = TERN_STATUS_DONE;

	if (engine->closing)
		return TERN_STATUS_WITHDRAWN;
	if ((engine->config.caps & (kind_cap | access)) != (kind_cap | access))
		return TERN_STATUS_BAD_ACCESS;
	for (size_t i = 0; i < record->range_count && status == TERN_STATUS_DONE; i++)
		status = add_range(service, &record->ranges[i], access);
	return status;
}

/* Tells the target's application that the operation has taken effect. */
static void announce(struct tern_service *service, enum tern_counter_role role, bool wrote)
{
	struct tern_engine *engine = tern_session_engine(service->session);

	leave_regions(service);
	tern_counter_count(engine->config.counters[role], false);
	for (size_t i = 0; wrote && i < service->region_count; i++)
		tern_counter_count(service->regions[i]->counter, false);
	if (!service->event)
		return;
	if (engine->config.caps & FI_SOURCE)
		tern_partner_name_source(engine, tern_session_partner(service->session),
					 service->event);
	tern_report(engine->config.rx_queue, service->event, true);
	service->event = NULL;
}

static void finish_write(struct tern_service *service)
{
	tern_transfer_unlist(&service->transfer);
	announce(service, TERN_COUNT_REMOTE_WRITE, true);
	send_reply(service, TERN_STATUS_DONE, 0, 0);
}

static void on_write_ended(struct tern_transfer *transfer, bool withdrawn)
{
	struct tern_service *service = tern_container_of(transfer, struct tern_service, transfer);

	if (withdrawn)
		free_service(service); /* the writer has given up, and wants no verdict */
	else
		finish_write(service);
}

static enum tern_status serve_write(struct tern_service *service, const struct tern_record *record)
{
	enum tern_status status = authorise(service, record, FI_RMA, FI_REMOTE_WRITE);
	struct tern_transfer *transfer = &service->transfer;

	if (status != TERN_STATUS_DONE)
		return status;
	if (record->payload_len == record->len) {
		tern_iov_write(service->iov, service->iov_count, 0, record->payload, record->len);
		finish_write(service);
		return status;
	}
	transfer->iov = service->iov;
	transfer->iov_count = service->iov_count;
	transfer->expected = record->len;
	transfer->ended = on_write_ended;
	tern_transfer_list(service->session, transfer, record->id);
	tern_transfer_place(transfer, 0, record->payload, record->payload_len);
	use_regions(service);
	return status;
}

static enum tern_status serve_read(struct tern_service *service, const struct tern_record *record)
{
	struct tern_engine *engine = tern_session_engine(service->session);
	enum tern_status status = authorise(service, record, FI_RMA, FI_REMOTE_READ);
	uint64_t len = record->len;

	if (status != TERN_STATUS_DONE)
		return status;
	if (len <= TERN_ATOMIC_SIZE) {
		tern_iov_read(service->head + TERN_REPLY_SIZE, service->iov, service->iov_count, 0,
			      len);
		send_reply(service, status, len, 0);
	} else if (len <= READ_COPY_MAX && engine->read_copy_bytes + len <= READ_COPIES_BYTES &&
		   (service->copy = malloc(len))) {
		engine->read_copy_bytes += len;
		tern_iov_read(service->copy, service->iov, service->iov_count, 0, len);
		service->iov[0] = (struct iovec){ service->copy, len };
		service->iov_count = 1;
		send_reply(service, status, 0, len);
	} else {
		service->streaming = true;
		use_regions(service);
		send_reply(service, TERN_STATUS_STREAMING, 0, len);
		return status;
	}
	announce(service, TERN_COUNT_REMOTE_READ, false);
	return status;
}

/* Applies an atomic to len bytes from offset on, which are one range, and keeps the old values. */
static void apply_range(struct tern_service *service, const struct tern_record *record,
			size_t offset, size_t len, size_t unit)
{
	uint8_t *old = service->head + TERN_REPLY_SIZE + offset;
	const uint8_t *operand = record->payload + offset;
	const uint8_t *compare = record->form == TERN_ATOMIC_COMPARE ? operand + record->len : NULL;
	struct iovec pieces[TERN_SERVICE_PIECES];
	size_t count = tern_iov_slice(pieces, service->iov, service->iov_count, offset, len);
	uint8_t joined[TERN_ATOMIC_SIZE];

	tern_iov_read(old, pieces, count, 0, len);
	if (record->op == FI_ATOMIC_READ)
		return;
	if (count == 1) {
		tern_atomic_apply(record->datatype, record->op, pieces->iov_base, operand, compare,
				  len / unit);
		return;
	}
	/* An element may lie across two pieces of its region. */
	memcpy(joined, old, len);
	tern_atomic_apply(record->datatype, record->op, joined, operand, compare, len / unit);
	tern_iov_write(pieces, count, 0, joined, len);
}

static bool atomic_adds_up(const struct tern_record *record, size_t unit)
{
	size_t operands = (record->op != FI_ATOMIC_READ) + (record->form == TERN_ATOMIC_COMPARE);

	for (size_t i = 0; i < record->range_count; i++)
		if (record->ranges[i].len % unit)
			return false;
	return record->len <= TERN_ATOMIC_SIZE && record->payload_len == operands * record->len;
}

static enum tern_status serve_atomic(struct tern_service *service, const struct tern_record *record)
{
	size_t unit = tern_atomic_size(record->form, record->datatype, record->op);
	bool fetches = record->form != TERN_ATOMIC_PLAIN, writes = record->op != FI_ATOMIC_READ;
	enum tern_status status;
	size_t offset = 0;

	if (!unit || !atomic_adds_up(record, unit)) {
		tern_transport_drop(service->session->flow.transport, TERN_DROP_BAD_FRAME);
		return TERN_STATUS_UNSUPPORTED;
	}
	status = authorise(service, record, FI_ATOMIC,
			   (fetches ? FI_REMOTE_READ : 0) | (writes ? FI_REMOTE_WRITE : 0));
	if (status != TERN_STATUS_DONE)
		return status;
	for (size_t i = 0; i < record->range_count; offset += record->ranges[i++].len)
		if (record->ranges[i].len)
			apply_range(service, record, offset, record->ranges[i].len, unit);
	announce(service, fetches ? TERN_COUNT_REMOTE_READ : TERN_COUNT_REMOTE_WRITE, writes);
	send_reply(service, status, fetches ? record->len : 0, 0);
	return status;
}

/* NULL without memory. */
static struct tern_service *new_service(struct tern_session *session,
					const struct tern_record *record)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_service *service = tern_pool_get(&engine->services);
	enum tern_record_kind kind = tern_record_kind(record->type);

	if (!service)
		return NULL;
	service->event = NULL;
	if ((record->type & TERN_REC_HAS_DATA) && kind != TERN_REC_READ) {
		service->event = tern_report_new(&engine->config.shared->events, NULL,
						 (kind == TERN_REC_WRITE ? FI_RMA : FI_ATOMIC) |
							 FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		if (!service->event) {
			tern_pool_put(&engine->services, service);
			return NULL;
		}
		service->event->len = record->len;
		service->event->data = record->data;
	}
	service->transfer.session = NULL;
	service->session = session;
	service->copy = NULL;
	service->len = record->len;
	service->id = record->id;
	service->region_count = service->iov_count = 0;
	service->streaming = service->uses_regions = false;
	tern_list_append(&session->services, &service->link);
	session->flow.waits++;
	tern_credit_hold(engine, tern_session_partner(session), 0);
	return service;
}

enum tern_verdict tern_service_on_record(struct tern_session *session,
					 const struct tern_record *record)
{
	enum tern_record_kind kind = tern_record_kind(record->type);
	struct tern_service *service;
	enum tern_status status;

	if (kind == TERN_REC_WRITE && record->payload_len < record->len &&
	    tern_transfer_find(session, record->id))
		return TERN_REJECTED;
	service = new_service(session, record);
	if (!service)
		return TERN_LATER;
	if (kind == TERN_REC_WRITE)
		status = serve_write(service, record);
	else if (kind == TERN_REC_READ)
		status = serve_read(service, record);
	else
		status = serve_atomic(service, record);
	if (status != TERN_STATUS_DONE)
		send_reply(service, status, 0, 0);
	return TERN_TAKEN;
}

void tern_service_on_settled(struct tern_out *reply)
{
	struct tern_service *service = tern_container_of(reply, struct tern_service, reply);
	bool withdrawn = reply->withdrawn;

	if (!service->streaming) {
		free_service(service);
		return;
	}
	service->streaming = false;
	if (!withdrawn)
		announce(service, TERN_COUNT_REMOTE_READ, false);
	send_reply(service, withdrawn ? TERN_STATUS_WITHDRAWN : TERN_STATUS_DONE, 0, 0);
}

void tern_service_withdraw(struct tern_service *service)
{
	if (!service->uses_regions)
		return;
	leave_regions(service);
	if (service->streaming) {
		tern_out_withdraw(&service->reply);
	} else {
		tern_transfer_unlist(&service->transfer);
		send_reply(service, TERN_STATUS_WITHDRAWN, 0, 0);
	}
}

void tern_service_withdraw_all(struct tern_session *session)
{
	tern_list_for_each(link, &session->services)
		tern_service_withdraw(tern_container_of(link, struct tern_service, link));
}

void tern_service_on_lost(struct tern_session *session)
{
	tern_list_for_each(link, &session->services)
		free_service(tern_container_of(link, struct tern_service, link));
}
