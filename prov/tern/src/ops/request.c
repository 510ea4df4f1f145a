/* Checks the sends, RMA and atomics that an application posts, and makes operations of them. */
#include "ops/partner.h"
#include "ops/report.h"
#include "ops/transmit.h"
#include "util/iov.h"

#define POLL_EVERY_WAITING_OPS 64

/* Finds the peer's session, and makes an operation for it. */
static inline int begin(struct tern_engine *engine, const struct tern_request *request,
			uint64_t entry_flags, enum tern_counter_role role,
			struct tern_session **session, struct tern_transmit **made)
{
	int ret = tern_partner_resolve(engine, request->addr);
	struct tern_transmit *transmit;
	struct tern_flow *flow;

	if (tern_unlikely(ret))
		return ret;
	flow = tern_transport_flow(&engine->transport, &engine->recent->peer);
	if (tern_unlikely(!flow || tern_session_of(flow)->transmit_count >= TERN_PEER_OPS_LIMIT ||
			  !(transmit = tern_report_new(&engine->config.shared->transmits,
						       request->context, entry_flags)))) {
		/* The caller may well retry with no progress call between. */
		tern_transport_progress(&engine->transport);
		return -FI_EAGAIN;
	}
	transmit->counter = engine->config.counters[role];
	transmit->long_head = NULL;
	transmit->wants_entry = request->flags & FI_COMPLETION;
	transmit->fetches = false;
	transmit->out.head = transmit->head;
	transmit->out.iov = transmit->iov;
	transmit->out.iov_count = 0;
	*session = tern_session_of(flow);
	*made = transmit;
	return 0;
}

/* Not one that a long-lived transfer still has, after a wrap. */
static uint32_t new_id(struct tern_session *session, struct tern_transmit *transmit)
{
	struct tern_partner *partner = tern_session_partner(session);

	do {
		transmit->out.id = partner->next_id++;
	} while (tern_transfer_find(session, transmit->out.id | TERN_ID_RETURNING));
	return transmit->out.id;
}

static void borrow_buffer(struct tern_transmit *transmit, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		transmit->iov[i] = iov[i];
	transmit->out.iov_count = count;
}

static inline uint8_t *write_fields(struct tern_transmit *transmit, uint8_t *head,
				    struct tern_record *record, const struct tern_request *request)
{
	if (request->flags & FI_REMOTE_CQ_DATA) {
		record->type |= TERN_REC_HAS_DATA;
		record->data = request->data;
	}
	transmit->out.type = record->type;
	return tern_record_write(head, record);
}

/* A small payload is copied into the head, which ends at the result; a large one is borrowed. */
static inline uint8_t *attach_payload(struct tern_transmit *transmit, uint8_t *at,
				      const struct tern_request *request, uint64_t len)
{
	if (len > TERN_INJECT_SIZE) {
		borrow_buffer(transmit, request->iov, request->iov_count);
		return at;
	}
	tern_iov_read(at, request->iov, request->iov_count, 0, len);
	return at + len;
}

static inline int submit(struct tern_session *session, struct tern_transmit *transmit,
			 const uint8_t *head_end, const struct tern_request *request)
{
	transmit->out.head_len = head_end - transmit->out.head;
	tern_transmit_submit(session, transmit, request->flags & FI_FENCE);
	/* An application that only posts would never see the credit that it waits for. */
	if (tern_unlikely(!tern_list_empty(&session->waiting)) &&
	    session->transmit_count % POLL_EVERY_WAITING_OPS == 0)
		tern_transport_progress(session->flow.transport);
	else
		tern_transport_post(&session->flow, request->flags & FI_MORE);
	return 0;
}

static inline int measure(const struct tern_request *request, uint64_t *len)
{
	if (tern_unlikely(request->iov_count > TERN_IOV_LIMIT))
		return -FI_EINVAL;
	*len = tern_iov_len(request->iov, request->iov_count);
	return *len > (request->flags & FI_INJECT ? TERN_INJECT_SIZE : TERN_MAX_MSG_SIZE)
		       ? -FI_EMSGSIZE
		       : 0;
}

/* A copied send that asks only for its buffer back completes now, and goes on as an inject. */
static void complete_early(struct tern_engine *engine, struct tern_transmit *transmit)
{
	struct tern_completion *entry =
		tern_report_new(&engine->config.shared->events, transmit->completion.context,
				transmit->completion.flags);

	if (!entry)
		return;
	entry->len = transmit->completion.len;
	entry->tag = transmit->completion.tag;
	tern_counter_count(transmit->counter, false);
	tern_report(engine->config.tx_queue, entry, true);
	transmit->completion.context = NULL;
	transmit->counter = NULL;
	transmit->wants_entry = false;
}

/* Only a LONG has an id for a grant to name, so even a small message goes as one. */
static int send_until_matched(struct tern_session *session, struct tern_transmit *transmit,
			      struct tern_record *record, const struct tern_request *request)
{
	struct iovec copy = { transmit->head + TERN_RECORD_FIELDS_MAX, record->len };

	if (record->len > TERN_INJECT_SIZE) {
		borrow_buffer(transmit, request->iov, request->iov_count);
	} else {
		tern_iov_read(copy.iov_base, request->iov, request->iov_count, 0, record->len);
		borrow_buffer(transmit, &copy, 1);
	}
	record->type |= TERN_REC_LONG | TERN_REC_ON_MATCH;
	record->id = new_id(session, transmit);
	record->eager_len = 0;
	return submit(session, transmit, write_fields(transmit, transmit->head, record, request),
		      request);
}

int tern_engine_send(struct tern_engine *engine, const struct tern_request *request)
{
	const uint64_t level = FI_COMPLETION | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |
			       FI_DELIVERY_COMPLETE | FI_FENCE;
	bool tagged = request->flags & FI_TAGGED;
	struct tern_transmit *transmit;
	struct tern_session *session;
	struct tern_record record;
	uint8_t *at;
	int ret = measure(request, &record.len);

	if (ret || (ret = begin(engine, request, FI_SEND | (tagged ? FI_TAGGED : FI_MSG),
				TERN_COUNT_SEND, &session, &transmit)))
		return ret;
	transmit->completion.len = record.len;
	transmit->completion.tag = record.tag = tagged ? request->tag : 0;
	record.type = tagged ? TERN_REC_TAGGED : 0;
	if (tern_unlikely(request->flags & FI_MATCH_COMPLETE))
		return send_until_matched(session, transmit, &record, request);
	if (record.len <= TERN_INJECT_SIZE) {
		record.type |= TERN_REC_SHORT;
		if (tern_unlikely((request->flags & level) == (FI_COMPLETION | FI_INJECT_COMPLETE)))
			complete_early(engine, transmit);
	} else {
		record.type |= TERN_REC_LONG;
		record.id = new_id(session, transmit);
		record.eager_len = 0;
	}
	at = write_fields(transmit, transmit->head, &record, request);
	return submit(session, transmit, attach_payload(transmit, at, request, record.len),
		      request);
}

/* The ranges must add up to len, each in whole units. */
static int take_ranges(struct tern_record *record, const struct fi_rma_iov *ranges, size_t count,
		       uint64_t len, size_t unit)
{
	if (count > TERN_RMA_IOV_LIMIT)
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (ranges[i].len > len || ranges[i].len % unit)
			return -FI_EINVAL;
		len -= ranges[i].len;
		record->ranges[i] = ranges[i];
	}
	record->range_count = count;
	return len ? -FI_EINVAL : 0;
}

int tern_engine_rma(struct tern_engine *engine, const struct tern_request *request,
		    const struct fi_rma_iov *ranges, size_t range_count)
{
	bool reads = request->flags & FI_READ;
	struct tern_transmit *transmit;
	struct tern_session *session;
	struct tern_record record;
	uint8_t *at;
	int ret = measure(request, &record.len);

	if (ret || (ret = take_ranges(&record, ranges, range_count, record.len, 1)) ||
	    (ret = begin(engine, request, FI_RMA | (reads ? FI_READ : FI_WRITE),
			 reads ? TERN_COUNT_READ : TERN_COUNT_WRITE, &session, &transmit)))
		return ret;
	transmit->completion.len = record.len;
	transmit->fetches = reads;
	record.type = reads ? TERN_REC_READ : TERN_REC_WRITE;
	record.id = new_id(session, transmit);
	at = write_fields(transmit, transmit->head, &record, request);
	if (reads)
		borrow_buffer(transmit, request->iov, request->iov_count);
	else
		at = attach_payload(transmit, at, request, record.len);
	return submit(session, transmit, at, request);
}

/* The length that an atomic's vectors must agree on. */
static int measure_atomic(const struct tern_request *request,
			  const struct tern_atomic_request *atomic, uint64_t *len)
{
	bool fetches = atomic->form != TERN_ATOMIC_PLAIN;

	if (fetches && atomic->result_count > TERN_IOV_LIMIT)
		return -FI_EINVAL;
	if (atomic->op == FI_ATOMIC_READ)
		*len = tern_iov_len(atomic->result, atomic->result_count);
	else if (request->iov_count <= TERN_IOV_LIMIT)
		*len = tern_iov_len(request->iov, request->iov_count);
	else
		return -FI_EINVAL;
	if (*len > TERN_ATOMIC_SIZE)
		return -FI_EMSGSIZE;
	if (fetches && tern_iov_len(atomic->result, atomic->result_count) != *len)
		return -FI_EINVAL;
	if (atomic->form == TERN_ATOMIC_COMPARE &&
	    (atomic->compare_count > TERN_IOV_LIMIT ||
	     tern_iov_len(atomic->compare, atomic->compare_count) != *len))
		return -FI_EINVAL;
	return 0;
}

int tern_engine_atomic(struct tern_engine *engine, const struct tern_request *request,
		       const struct fi_rma_iov *ranges, size_t range_count,
		       const struct tern_atomic_request *atomic)
{
	size_t unit = tern_atomic_size(atomic->form, atomic->datatype, atomic->op);
	bool fetches = atomic->form != TERN_ATOMIC_PLAIN;
	struct tern_transmit *transmit;
	struct tern_session *session;
	struct tern_record record;
	size_t operand_len, compare_len;
	uint8_t *at;
	int ret = unit ? measure_atomic(request, atomic, &record.len) : -FI_EOPNOTSUPP;

	if (ret || (ret = take_ranges(&record, ranges, range_count, record.len, unit)) ||
	    (ret = begin(engine, request, FI_ATOMIC | (fetches ? FI_READ : FI_WRITE),
			 fetches ? TERN_COUNT_READ : TERN_COUNT_WRITE, &session, &transmit)))
		return ret;
	operand_len = atomic->op == FI_ATOMIC_READ ? 0 : record.len;
	compare_len = atomic->form == TERN_ATOMIC_COMPARE ? record.len : 0;
	at = transmit->head;
	if (operand_len + compare_len > TERN_INJECT_SIZE) {
		at = malloc(TERN_RECORD_FIELDS_MAX + operand_len + compare_len);
		if (!at) {
			tern_completion_free(&transmit->completion);
			return -FI_EAGAIN;
		}
		transmit->out.head = transmit->long_head = at;
	}
	transmit->completion.len = record.len;
	transmit->fetches = fetches;
	if (fetches)
		borrow_buffer(transmit, atomic->result, atomic->result_count);
	record.type = TERN_REC_ATOMIC;
	record.id = new_id(session, transmit);
	record.form = atomic->form;
	record.datatype = atomic->datatype;
	record.op = atomic->op;
	at = write_fields(transmit, at, &record, request);
	if (operand_len)
		tern_iov_read(at, request->iov, request->iov_count, 0, operand_len);
	if (compare_len)
		tern_iov_read(at + operand_len, atomic->compare, atomic->compare_count, 0,
			      compare_len);
	return submit(session, transmit, at + operand_len + compare_len, request);
}
