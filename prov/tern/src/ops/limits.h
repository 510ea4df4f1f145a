/* The limits that applications can see. */
#pragma once
#include <stdint.h>

#define TERN_IOV_LIMIT 4     /* iovec entries of a local buffer, or of a region */
#define TERN_RMA_IOV_LIMIT 4 /* remote ranges of one RMA or atomic operation */
#define TERN_INJECT_SIZE 128
#define TERN_MAX_MSG_SIZE ((UINT64_C(1) << 48) - 1) /* offsets take six bytes on the wire */

/* The bytes of one atomic's operands. With as many of compare values, it still fits one frame. */
#define TERN_ATOMIC_SIZE 384

/* Unfinished operations to one peer. Past it, posting makes progress and gives -FI_EAGAIN. */
#define TERN_PEER_OPS_LIMIT (UINT32_C(1) << 18)

/*
 * For each lane and each kind (transmit operations, receives, entries for remote writes): those
 * unfinished plus those whose completion is unread. Past it, posting gives -FI_EAGAIN and remote
 * writers wait.
 */
#define TERN_DOMAIN_OPS_LIMIT (UINT32_C(1) << 22)

/* A domain's triggered operations and deferred work. Past it, posting gives -FI_EAGAIN. */
#define TERN_TRIGGERS_LIMIT (UINT32_C(1) << 20)

/* The transmit contexts of a scalable endpoint, and its receive contexts. */
#define TERN_CONTEXTS_LIMIT 64

/* The members of a collective group; and the different memberships that an endpoint ever joins. */
#define TERN_GROUP_SIZE_LIMIT (UINT32_C(1) << 20)
#define TERN_MEMBERSHIPS_LIMIT (UINT32_C(1) << 20)

/* The size of an endpoint's pool of envelope credit (ops/credit.h). Past it, senders wait. */
#define TERN_ENVELOPE_LIMIT (UINT32_C(1) << 19)

#define TERN_UNEXPECTED_DEFAULT (UINT64_C(32) << 20)
#define TERN_UNEXPECTED_MAX (UINT64_C(2) << 30) /* a peer's credit is counted in 32 bits */
