/* The target's side of RMA and atomics: carries out peers' requests on the domain's regions. */
#pragma once
#include "ops/rx_sink.h"

#define TERN_TARGET_IOV_LIMIT (TERN_RMA_IOV_LIMIT * TERN_IOV_LIMIT)

_Static_assert(TERN_TARGET_IOV_LIMIT <= TERN_LOCATE_MAX, "a channel can place a write's payload");

struct tern_region_use {
	struct tern_list link;
	struct tern_target_op *target_op;
};

/* One read, write or atomic of a peer, kept until the peer has acked our final reply. */
struct tern_target_op {
	struct tern_rx_sink sink; /* registered while a write's payload is arriving */
	struct tern_active_peer *active;
	struct tern_list link;
	struct tern_completion *event; /* for remote CQ data */
	void *copy;		       /* a snapshot of a small read's data, or NULL */
	uint64_t len;
	uint32_t id;
	uint8_t region_count, iov_count;
	bool streaming;	   /* the data is sent from the region itself; a final reply follows */
	bool uses_regions; /* it still accesses the regions, and is on their lists of uses */
	struct tern_region *regions[TERN_RMA_IOV_LIMIT];
	struct tern_region_use uses[TERN_RMA_IOV_LIMIT];
	struct tern_tx_item reply;
	struct iovec iov[TERN_TARGET_IOV_LIMIT];
	uint8_t head[TERN_REPLY_SIZE + TERN_ATOMIC_SIZE];
};

/* A WRITE, READ or ATOMIC record, which the peer's credit covers. */
enum tern_verdict tern_target_op_on_record(struct tern_active_peer *active,
					   const struct tern_record *record);
void tern_target_op_on_settled(struct tern_tx_item *reply);

/* Stops all access to the regions' memory, and fails the operation if it had not finished. */
void tern_target_op_withdraw(struct tern_target_op *target_op);
void tern_target_op_withdraw_all(struct tern_active_peer *active);

void tern_target_op_on_lost(struct tern_active_peer *active);
