/* Why an operation failed, in enough detail to tell the user. */
#pragma once
#include "util/addr.h"

/* These numbers reach applications as prov_errno: add to the end. */
enum tern_cause_kind {
	TERN_CAUSE_NONE,
	TERN_CAUSE_TIMED_OUT,	   /* detail: milliseconds of silence */
	TERN_CAUSE_NEVER_LISTENED, /* its port stayed closed; detail: for how many milliseconds */
	TERN_CAUSE_PORT_CLOSED,	   /* the peer's process is gone; outcome unknown */
	TERN_CAUSE_RESTARTED,	   /* another process has its address; outcome unknown */
	TERN_CAUSE_RESET,	   /* the peer gave up on us; outcome unknown */
	TERN_CAUSE_PEER_CLOSED,	   /* it closed its endpoint */
	TERN_CAUSE_WRONG_KEY,	   /* the job keys differ, or only one side has one */
	TERN_CAUSE_WRONG_VERSION,  /* detail: the peer's wire version */
	TERN_CAUSE_RETIRED,	   /* an idle connection ended; fails no operation */
	TERN_CAUSE_WITHDRAWN,	   /* the peer cancelled it, or closed the endpoint or region */
	TERN_CAUSE_BAD_KEY,	   /* the peer has no region with that key */
	TERN_CAUSE_BAD_RANGE,	   /* outside the region */
	TERN_CAUSE_BAD_ACCESS,	   /* the region or the peer's endpoint does not allow it */
	TERN_CAUSE_UNSUPPORTED,	   /* the peer lacks that atomic operation */
	TERN_CAUSE_PROTOCOL,	   /* the peer's answer made no sense */
	TERN_CAUSE_UNKNOWN_SOURCE, /* FI_SOURCE_ERR: the sender is not in the address vector */
	TERN_CAUSE_OLD_PEER,	   /* the peer's release lacks what this needs; nothing was sent */
	TERN_CAUSE_FENCED,	   /* an operation before its fence failed; nothing was sent */
	TERN_CAUSE_PEER_OUT_OF_ROOM, /* it refused a message that it needs to get room again */
	TERN_CAUSE_SHARED_MEMORY,    /* what we share with a local peer makes no sense */
	TERN_CAUSE_MEMBER_LEFT, /* of a collective group: it closed, or cancelled a collective */
	TERN_CAUSE_MISMATCH,	/* it called another collective, or with other arguments */
	TERN_CAUSE_PEER_CANNOT_ENCRYPT, /* and we must */
	TERN_CAUSE_PEER_MUST_ENCRYPT,	/* and we cannot */
	TERN_CAUSE_FORGERIES,		/* too many for the cipher; outcome unknown */
	TERN_CAUSE_NO_SUCH_CONTEXT,	/* another endpoint has its port; nothing was sent */
	TERN_CAUSE_COUNT,
};

struct tern_cause {
	uint32_t kind;
	uint32_t detail;
	struct tern_addr peer; /* set unless kind is TERN_CAUSE_NONE */
};

/* Whether a connection that ends for this reason ended badly. */
static inline bool tern_cause_is_death(uint32_t kind)
{
	return kind != TERN_CAUSE_PEER_CLOSED && kind != TERN_CAUSE_RETIRED;
}
