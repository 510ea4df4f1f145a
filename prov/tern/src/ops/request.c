/* Validates the sends, RMA and atomics that an application posts, and builds a tx op for each. */
#include "ops/peer.h"
#include "ops/receive.h"
#include "ops/tx_op.h"
#include "util/iov.h"

#define POLL_EVERY_WAITING_OPS 64

/* NULL at a limit or without memory. */
static TERN_HOT_INLINE struct tern_tx_op *
new_tx_op(struct tern_engine *engine, struct tern_active_peer *active,
	  const struct tern_request *request, uint64_t entry_flags, enum tern_counter_role role)
{
	const void *next_write = tern_active_peer_channel(active)->next_write;
	struct tern_tx_op *tx_op;

	if (next_write)
		tern_prefetch_for_writing(next_write);
	if (tern_unlikely(active->tx_op_count >= TERN_PEER_OPS_LIMIT ||
			  !(tx_op = tern_completion_new(&engine->config.domain->tx_ops,
							request->context, entry_flags))))
		return NULL;
	tx_op->observer = request->observer;
	tx_op->counter = tern_observer_counter(request->observer, engine->config.counters[role]);
	tx_op->long_head = NULL;
	tx_op->wants_entry = request->flags & FI_COMPLETION;
	tx_op->fetches = false;
	tx_op->rx_context = 0;
	tx_op->item.head = tx_op->head;
	tx_op->item.iov = tx_op->iov;
	tx_op->item.iov_count = 0;
	return tx_op;
}

/* Finds and activates the peer, and allocates a tx op. */
static TERN_HOT_INLINE int begin(struct tern_engine *engine, const struct tern_request *request,
				 uint64_t entry_flags, enum tern_counter_role role,
				 struct tern_active_peer **active, struct tern_tx_op **made)
{
	int ret = tern_peer_resolve(engine, request->addr);

	if (tern_unlikely(ret))
		return ret;
	*active = tern_peer_activate(engine, engine->recent);
	if (tern_unlikely(!*active ||
			  !(*made = new_tx_op(engine, *active, request, entry_flags, role)))) {
		/* The caller may retry without making progress, so make some here. */
		tern_engine_progress(engine);
		return -FI_EAGAIN;
	}
	(*made)->rx_context = engine->recent_context;
	return 0;
}

/* Skips ids that are still in use, which can happen once the counter has wrapped. */
static uint32_t new_id(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	struct tern_peer *peer = active->peer;

	do {
		tx_op->item.id = peer->next_id++;
	} while (tern_rx_sink_find(active, tx_op->item.id | TERN_ID_RETURNING));
	return tx_op->item.id;
}

static void borrow_buffer(struct tern_tx_op *tx_op, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tx_op->iov[i] = iov[i];
	tx_op->item.iov_count = count;
}

static TERN_HOT_INLINE uint8_t *write_fields(struct tern_tx_op *tx_op, uint8_t *head,
					     struct tern_record *record,
					     const struct tern_request *request)
{
	if (request->flags & FI_REMOTE_CQ_DATA) {
		record->type |= TERN_REC_HAS_DATA;
		record->data = request->data;
	}
	tx_op->item.type = record->type;
	return tern_record_write(head, record);
}

/* Copies a small payload into the head at at, or refers to a large one. Returns the head's end. */
static TERN_HOT_INLINE uint8_t *attach_payload(struct tern_tx_op *tx_op, uint8_t *at,
					       const struct tern_request *request, uint64_t len)
{
	if (len > TERN_INJECT_SIZE) {
		borrow_buffer(tx_op, request->iov, request->iov_count);
		return at;
	}
	tern_iov_read(at, request->iov, request->iov_count, 0, len);
	return at + len;
}

static TERN_HOT_INLINE int submit(struct tern_active_peer *active, struct tern_tx_op *tx_op,
				  const uint8_t *head_end, const struct tern_request *request)
{
	struct tern_tx_item *item;

	tx_op->item.head_len = head_end - tx_op->item.head;
	item = tern_tx_op_submit(active, tx_op, request->flags & FI_FENCE);
	/* Make progress now and then, or an application that only posts would never get credit. */
	if (tern_unlikely(!tern_list_empty(&active->waiting)) &&
	    active->tx_op_count % POLL_EVERY_WAITING_OPS == 0)
		tern_engine_progress(active->engine);
	else
		tern_channel_post(tern_active_peer_channel(active), item, request->flags & FI_MORE);
	return 0;
}

static TERN_HOT_INLINE int measure(const struct tern_request *request, uint64_t *len)
{
	if (tern_unlikely(request->iov_count > TERN_IOV_LIMIT))
		return -FI_EINVAL;
	*len = tern_iov_len(request->iov, request->iov_count);
	return *len > (request->flags & FI_INJECT ? TERN_INJECT_SIZE : TERN_MAX_MSG_SIZE)
		       ? -FI_EMSGSIZE
		       : 0;
}

/* FI_INJECT_COMPLETE: the payload is copied, so complete now and send it like an inject. */
static void complete_early(struct tern_engine *engine, struct tern_tx_op *tx_op)
{
	struct tern_completion *entry = tern_completion_new(
		&engine->config.domain->events, tx_op->completion.context, tx_op->completion.flags);

	if (!entry)
		return;
	entry->len = tx_op->completion.len;
	entry->tag = tx_op->completion.tag;
	tern_counter_count(tx_op->counter, false);
	tern_completion_deliver(engine->config.tx_queue, entry, true);
	tx_op->completion.context = NULL;
	tx_op->counter = NULL;
	tx_op->wants_entry = false;
}

/*
 * FI_MATCH_COMPLETE. The grant signals the match, and only a LONG record has an id for a grant to
 * name, so even a small message is sent as LONG. The request is a copy: see tern_post.
 */
static __attribute__((noinline)) int send_until_matched(struct tern_active_peer *active,
							struct tern_tx_op *tx_op, uint8_t type,
							struct tern_request request)
{
	struct tern_record record = { .type = type,
				      .tag = tx_op->completion.tag,
				      .len = tx_op->completion.len };
	struct iovec copy = { tx_op->head + TERN_RECORD_FIELDS_MAX, record.len };

	if (record.len > TERN_INJECT_SIZE) {
		borrow_buffer(tx_op, request.iov, request.iov_count);
	} else {
		tern_iov_read(copy.iov_base, request.iov, request.iov_count, 0, record.len);
		borrow_buffer(tx_op, &copy, 1);
	}
	record.type |= TERN_REC_LONG | TERN_REC_ON_MATCH;
	record.id = new_id(active, tx_op);
	record.eager_len = 0;
	return submit(active, tx_op, write_fields(tx_op, tx_op->head, &record, &request), &request);
}

TERN_HOT_INLINE int tern_engine_send(struct tern_engine *engine, const struct tern_request *request)
{
	const uint64_t level = FI_COMPLETION | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |
			       FI_DELIVERY_COMPLETE | FI_FENCE;
	bool tagged = request->flags & FI_TAGGED;
	struct tern_tx_op *tx_op;
	struct tern_active_peer *active;
	struct tern_record record;
	uint8_t *at;
	int ret = measure(request, &record.len);

	if (ret || (ret = begin(engine, request, FI_SEND | (tagged ? FI_TAGGED : FI_MSG),
				TERN_COUNT_SEND, &active, &tx_op)))
		return ret;
	tx_op->completion.len = record.len;
	tx_op->completion.tag = record.tag = tagged ? request->tag : 0;
	record.type = tagged ? TERN_REC_TAGGED : 0;
	if (tern_unlikely(request->flags & FI_MATCH_COMPLETE))
		return send_until_matched(active, tx_op, record.type, *request);
	if (record.len <= TERN_INJECT_SIZE) {
		record.type |= TERN_REC_SHORT;
		if (tern_unlikely((request->flags & level) == (FI_COMPLETION | FI_INJECT_COMPLETE)))
			complete_early(engine, tx_op);
	} else {
		record.type |= TERN_REC_LONG;
		record.id = new_id(active, tx_op);
		record.eager_len = 0;
	}
	at = write_fields(tx_op, tx_op->head, &record, request);
	return submit(active, tx_op, attach_payload(tx_op, at, request, record.len), request);
}

bool tern_request_collective(struct tern_active_peer *active, const struct tern_request *request,
			     bool expendable, struct tern_tx_op **made)
{
	struct tern_record record = { .type = TERN_REC_TAGGED | TERN_REC_HAS_DATA,
				      .tag = request->tag,
				      .data = request->data,
				      .len = tern_iov_len(request->iov, request->iov_count) };
	struct tern_tx_op *tx_op = *made = new_tx_op(active->engine, active, request,
						     FI_COLLECTIVE | FI_SEND, TERN_COUNT_SEND);
	uint8_t *at;

	if (!tx_op)
		return false;
	tx_op->expendable = expendable;
	tx_op->completion.len = record.len;
	record.type |= record.len > TERN_INJECT_SIZE ? TERN_REC_COLLECTIVE_LONG
						     : TERN_REC_COLLECTIVE_SHORT;
	if (record.len > TERN_INJECT_SIZE)
		record.id = new_id(active, tx_op);
	at = write_fields(tx_op, tx_op->head, &record, request);
	tx_op->item.head_len = attach_payload(tx_op, at, request, record.len) - tx_op->head;
	tern_tx_op_submit_collective(active, tx_op);
	return true;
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
	struct tern_tx_op *tx_op;
	struct tern_active_peer *active;
	struct tern_record record;
	uint8_t *at;
	int ret = measure(request, &record.len);

	if (ret || (ret = take_ranges(&record, ranges, range_count, record.len, 1)) ||
	    (ret = begin(engine, request, FI_RMA | (reads ? FI_READ : FI_WRITE),
			 reads ? TERN_COUNT_READ : TERN_COUNT_WRITE, &active, &tx_op)))
		return ret;
	tx_op->completion.len = record.len;
	tx_op->fetches = reads;
	record.type = reads ? TERN_REC_READ : TERN_REC_WRITE;
	record.id = new_id(active, tx_op);
	at = write_fields(tx_op, tx_op->head, &record, request);
	if (reads)
		borrow_buffer(tx_op, request->iov, request->iov_count);
	else
		at = attach_payload(tx_op, at, request, record.len);
	return submit(active, tx_op, at, request);
}

/* Finds an atomic's length in bytes, and checks that all its vectors agree on it. */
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
	struct tern_tx_op *tx_op;
	struct tern_active_peer *active;
	struct tern_record record;
	size_t operand_len, compare_len;
	uint8_t *at;
	int ret = unit ? measure_atomic(request, atomic, &record.len) : -FI_EOPNOTSUPP;

	if (ret || (ret = take_ranges(&record, ranges, range_count, record.len, unit)) ||
	    (ret = begin(engine, request, FI_ATOMIC | (fetches ? FI_READ : FI_WRITE),
			 fetches ? TERN_COUNT_READ : TERN_COUNT_WRITE, &active, &tx_op)))
		return ret;
	operand_len = atomic->op == FI_ATOMIC_READ ? 0 : record.len;
	compare_len = atomic->form == TERN_ATOMIC_COMPARE ? record.len : 0;
	at = tx_op->head;
	if (operand_len + compare_len > TERN_INJECT_SIZE) {
		at = malloc(TERN_RECORD_FIELDS_MAX + operand_len + compare_len);
		if (!at) {
			tern_completion_free(&tx_op->completion);
			return -FI_EAGAIN;
		}
		tx_op->item.head = tx_op->long_head = at;
	}
	tx_op->completion.len = record.len;
	tx_op->fetches = fetches;
	if (fetches)
		borrow_buffer(tx_op, atomic->result, atomic->result_count);
	record.type = TERN_REC_ATOMIC;
	record.id = new_id(active, tx_op);
	record.form = atomic->form;
	record.datatype = atomic->datatype;
	record.op = atomic->op;
	at = write_fields(tx_op, at, &record, request);
	if (operand_len)
		tern_iov_read(at, request->iov, request->iov_count, 0, operand_len);
	if (compare_len)
		tern_iov_read(at + operand_len, atomic->compare, atomic->compare_count, 0,
			      compare_len);
	return submit(active, tx_op, at + operand_len + compare_len, request);
}

static int check_lengths(const struct tern_operation *operation)
{
	const struct tern_atomic_request *atomic = operation->atomic;
	struct tern_record record;
	size_t unit = 1;
	int ret;

	if (operation->kind == TERN_OP_ATOMIC) {
		unit = tern_atomic_size(atomic->form, atomic->datatype, atomic->op);
		if (!unit)
			return -FI_EOPNOTSUPP;
		ret = measure_atomic(operation->request, atomic, &record.len);
	} else {
		ret = measure(operation->request, &record.len);
	}
	if (ret || operation->kind == TERN_OP_SEND)
		return ret;
	return take_ranges(&record, operation->ranges, operation->range_count, record.len, unit);
}

int tern_engine_check(const struct tern_engine *engine, const struct tern_operation *operation)
{
	const struct tern_directory *directory = engine->config.directory;
	const struct tern_request *request = operation->request;
	fi_addr_t peer = request->addr;
	bool addressed = true;
	struct tern_addr addr;
	int ret = operation->kind == TERN_OP_RECV ? tern_receive_check(engine, request, &addressed)
						  : check_lengths(operation);

	if (ret)
		return ret;
	if (operation->kind == TERN_OP_RECV)
		peer = tern_directory_index(directory, peer);
	return addressed && !tern_directory_find(directory, peer, &addr) ? -FI_EINVAL : 0;
}
