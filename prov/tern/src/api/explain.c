#include "api/explain.h"

#include <inttypes.h>
#include <rdma/fi_ext_tern.h>
#include <stdio.h>

/* A cause's detail goes between before and after, if it has one. */
static const struct {
	const char *summary, *before, *after;
} words[TERN_CAUSE_COUNT] = {
	[TERN_CAUSE_NONE] = { .summary = "no further detail" },
	[TERN_CAUSE_TIMED_OUT] = { "timed out", " after ", " ms of silence" },
	[TERN_CAUSE_NEVER_LISTENED] = { "timed out with its port closed", " for ",
					" ms: nothing listens there" },
	[TERN_CAUSE_PORT_CLOSED] = { .summary = "port closed: its process is gone" },
	[TERN_CAUSE_RESTARTED] = { .summary = "restarted: the operation's outcome is unknown" },
	[TERN_CAUSE_RESET] = { .summary =
				       "reset the connection: the operation's outcome is unknown" },
	[TERN_CAUSE_PEER_CLOSED] = { .summary = "closed its endpoint" },
	[TERN_CAUSE_WRONG_KEY] = { .summary = "wrong key: the job keys differ, or only one side "
					      "has one" },
	[TERN_CAUSE_WRONG_VERSION] = { "wrong version", ": it speaks wire version ", "" },
	[TERN_CAUSE_RETIRED] = { .summary = "the idle connection was retired" },
	[TERN_CAUSE_WITHDRAWN] = { .summary = "closed the endpoint or the region in mid-transfer, "
					      "or cancelled the send" },
	[TERN_CAUSE_BAD_KEY] = { .summary = "has no region with that key" },
	[TERN_CAUSE_BAD_RANGE] = { .summary = "the range lies outside its region" },
	[TERN_CAUSE_BAD_ACCESS] = { .summary =
					    "its region or endpoint does not permit that access" },
	[TERN_CAUSE_UNSUPPORTED] = { .summary = "does not support that atomic operation" },
	[TERN_CAUSE_PROTOCOL] = { .summary = "broke the protocol" },
	[TERN_CAUSE_UNKNOWN_SOURCE] = { .summary = "is not in the address vector" },
	[TERN_CAUSE_OLD_PEER] = { .summary = "runs a tern too old for collectives, or for "
					     "FI_MATCH_COMPLETE on a message of up to 64 KiB" },
	[TERN_CAUSE_PEER_OUT_OF_ROOM] = { .summary = "is out of memory: the operation's outcome is "
						     "unknown" },
	[TERN_CAUSE_SHARED_MEMORY] = { .summary = "the memory that is shared with it is damaged" },
	[TERN_CAUSE_FENCED] = { .summary = "not sent: an operation before its fence failed" },
	[TERN_CAUSE_MEMBER_LEFT] = { .summary = "has left the collective group" },
	[TERN_CAUSE_MISMATCH] = { .summary = "disagrees with another member on the collective or "
					     "its arguments" },
	[TERN_CAUSE_PEER_CANNOT_ENCRYPT] = { .summary = "does not encrypt, which "
							"FI_TERN_ENCRYPT=on requires here" },
	[TERN_CAUSE_PEER_MUST_ENCRYPT] = { .summary = "requires encryption, which FI_TERN_ENCRYPT "
						      "turns off here" },
	[TERN_CAUSE_FORGERIES] = { .summary = "too many forged packets: the operation's outcome is "
					      "unknown" },
	[TERN_CAUSE_NO_SUCH_CONTEXT] = { .summary = "not sent: it is another endpoint, and not the "
						    "receive context that was named" },
};

#define SEE_THE_PEER "Look for the first error in that process's output"
#define SAME_RELEASE "Install the same release of tern on every host"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long lines are split on purpose */
static const char *const remedies[TERN_CAUSE_COUNT] = {
	[TERN_CAUSE_TIMED_OUT] =
		"Check that its host and link are up, that no firewall blocks UDP, "
		"and that FI_TERN_IFACE names a network that both hosts share",
	[TERN_CAUSE_NEVER_LISTENED] = "Its process has ended, a firewall rejects UDP, or several "
				      "hosts have that address, "
				      "as on docker0: then set FI_TERN_IFACE",
	[TERN_CAUSE_PORT_CLOSED] = SEE_THE_PEER,
	[TERN_CAUSE_RESTARTED] = SEE_THE_PEER,
	[TERN_CAUSE_RESET] = "It may have timed out on this process, so see its output",
	[TERN_CAUSE_PEER_OUT_OF_ROOM] = "Give it more memory, or post its receives sooner",
	[TERN_CAUSE_PEER_CLOSED] = "It ended while this process still needed it",
	[TERN_CAUSE_WRONG_KEY] = "Give every host the same key in FI_TERN_AUTH_KEY_FILE",
	[TERN_CAUSE_PEER_CANNOT_ENCRYPT] = "It has FI_TERN_ENCRYPT=off, or its tern is too old",
	[TERN_CAUSE_PEER_MUST_ENCRYPT] = "Give every host the same FI_TERN_ENCRYPT",
	[TERN_CAUSE_FORGERIES] = "Someone who sees this traffic is attacking it",
	[TERN_CAUSE_WRONG_VERSION] = SAME_RELEASE,
	[TERN_CAUSE_PROTOCOL] = SAME_RELEASE,
	[TERN_CAUSE_OLD_PEER] = SAME_RELEASE,
	[TERN_CAUSE_SHARED_MEMORY] = "Look for a stray write in either process. FI_TERN_SHM=off "
				     "uses the network instead",
	[TERN_CAUSE_MEMBER_LEFT] = SEE_THE_PEER,
	[TERN_CAUSE_NO_SUCH_CONTEXT] = "Give fi_rx_addr an index below the peer's rx_ctx_cnt",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

const char *tern_explain_remedy(uint32_t kind)
{
	return kind < TERN_CAUSE_COUNT ? remedies[kind] : NULL;
}

const char *tern_explain_kind(int kind)
{
	return kind >= 0 && kind < TERN_CAUSE_COUNT && words[kind].summary ? words[kind].summary
									   : "unknown cause";
}

void tern_explain(const struct tern_device *device, const struct tern_cause *cause, char *text,
		  size_t size)
{
	const char *summary = tern_explain_kind((int)cause->kind);
	char peer[FI_TERN_ADDRESS_MAX];

	tern_device_format(device, cause->peer.bytes, peer, sizeof(peer));
	if (cause->kind < TERN_CAUSE_COUNT && words[cause->kind].before)
		snprintf(text, size, "peer %s: %s%s%" PRIu32 "%s", peer, summary,
			 words[cause->kind].before, cause->detail, words[cause->kind].after);
	else
		snprintf(text, size, "peer %s: %s", peer, summary);
}
