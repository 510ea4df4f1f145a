#include "ops/transfer.h"

#include "util/iov.h"

static uint32_t hash_of(const struct tern_session *session, uint32_t id)
{
	return tern_hash_pair(session->flow.peer->slot, id, tern_session_engine(session)->seed);
}

void tern_transfer_list(struct tern_session *session, struct tern_transfer *transfer, uint32_t id)
{
	TERN_ASSERT(!tern_transfer_find(session, id));
	transfer->session = session;
	transfer->id = id;
	transfer->arrived = transfer->extent = 0;
	tern_hash_insert(&tern_session_engine(session)->transfers, &transfer->node,
			 hash_of(session, id));
}

void tern_transfer_unlist(struct tern_transfer *transfer)
{
	struct tern_session *session = transfer->session;

	if (!session)
		return;
	if (session->last_transfer == transfer)
		session->last_transfer = NULL;
	tern_hash_remove(&tern_session_engine(session)->transfers, &transfer->node);
	transfer->session = NULL;
}

struct tern_transfer *tern_transfer_find(struct tern_session *session, uint32_t id)
{
	if (session->last_transfer && session->last_transfer->id == id)
		return session->last_transfer;
	tern_hash_for_each(link, &tern_session_engine(session)->transfers, hash_of(session, id)) {
		struct tern_transfer *transfer =
			tern_container_of(link, struct tern_transfer, node.link);

		if (transfer->session == session && transfer->id == id)
			return session->last_transfer = transfer;
	}
	return NULL;
}

bool tern_transfer_place(struct tern_transfer *transfer, uint64_t offset, const void *data,
			 uint32_t len)
{
	if (offset + len > transfer->expected || transfer->arrived + len > transfer->expected)
		return false;
	tern_iov_write(transfer->iov, transfer->iov_count, offset, data, len);
	transfer->arrived += len;
	transfer->extent = tern_max(transfer->extent, offset + len);
	return true;
}

enum tern_verdict tern_transfer_on_bulk(struct tern_flow *flow, const struct tern_bulk *bulk)
{
	struct tern_transfer *transfer = tern_transfer_find(tern_session_of(flow), bulk->id);

	if (tern_unlikely(!transfer))
		return TERN_LATER;
	if (tern_unlikely(bulk->withdrawn))
		transfer->ended(transfer, true);
	else if (!tern_transfer_place(transfer, bulk->offset, bulk->data, bulk->len))
		return TERN_REJECTED;
	else if (transfer->arrived == transfer->expected)
		transfer->ended(transfer, false);
	return TERN_TAKEN;
}
