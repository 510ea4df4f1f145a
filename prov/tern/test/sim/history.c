#include "sim/history.h"

#include <string.h>

#include "sim/adversary.h"
#include "sim/memory.h"

struct history {
	bool started, closed, crashed, other_version, rejected, out_of_room;
	const char *key;
	bool encrypts, must_encrypt;
	uint64_t peer_timeout_ns;
	uint64_t up_since_ns; /* TERN_NEVER while it has no running process */
	bool was_down;
	uint64_t outage_ns;
};

static struct history *histories;

void sim_history_open(void)
{
	histories = sim_keep(sim_network.host_count * sizeof(*histories));
	for (uint32_t i = 0; i < sim_network.host_count; i++)
		histories[i].up_since_ns = TERN_NEVER;
}

void sim_history_started(const struct sim_process *process)
{
	struct history *history = &histories[process->host->index];

	history->was_down = history->started || sim_now_ns;
	history->started = true;
	history->key = process->config.key;
	history->encrypts = process->config.key && process->config.ciphers;
	history->must_encrypt = process->config.must_encrypt;
	history->peer_timeout_ns = process->config.peer_timeout_ns;
	history->up_since_ns = sim_now_ns;
}

void sim_history_ending(const struct sim_host *host, enum sim_life how)
{
	struct history *history = &histories[host->index];

	history->closed |= how == SIM_CLOSED;
	history->crashed |= how == SIM_CRASHED;
	history->up_since_ns = TERN_NEVER;
}

void sim_history_outage(const struct sim_host *host, uint64_t duration_ns)
{
	histories[host->index].outage_ns += duration_ns;
}

void sim_history_other_version(const struct sim_host *host)
{
	histories[host->index].other_version = true;
}

void sim_partition(struct sim_host *host, uint64_t duration_ns, bool deaf, bool mute)
{
	SIM_TRACE("%u is%s%s for %" PRIu64 " ns", host->index, deaf ? " deaf" : "",
		  mute ? " mute" : "", duration_ns);
	if (deaf)
		host->deaf_until_ns = sim_now_ns + duration_ns;
	if (mute)
		host->mute_until_ns = sim_now_ns + duration_ns;
	sim_history_outage(host, duration_ns);
}

void sim_switch_off(struct sim_host *host, uint64_t duration_ns)
{
	host->off_until_ns = sim_now_ns + duration_ns;
	sim_partition(host, duration_ns, true, true);
}

void sim_reject(struct sim_host *host, uint64_t duration_ns)
{
	SIM_TRACE("%u rejects for %" PRIu64 " ns", host->index, duration_ns);
	host->rejects_until_ns = sim_now_ns + duration_ns;
	histories[host->index].rejected = true;
	sim_history_outage(host, duration_ns);
}

void sim_history_out_of_room(const struct sim_host *host)
{
	histories[host->index].out_of_room = true;
}

/* Whether the host lacked a running process at any time from since_ns - slack_ns on. */
static bool was_down(const struct history *history, uint64_t since_ns, uint64_t slack_ns)
{
	return history->up_since_ns == TERN_NEVER ||
	       (history->was_down && history->up_since_ns + slack_ns >= since_ns);
}

bool sim_history_ended_since(const struct sim_host *host, uint64_t since_ns)
{
	return was_down(&histories[host->index], since_ns, 0);
}

static bool has_other_key(const struct history *ours, const struct history *theirs)
{
	return theirs->started && (ours->key && theirs->key ? strcmp(ours->key, theirs->key) != 0
							    : ours->key != theirs->key);
}

static bool refuses_plaintext(const struct history *one, const struct history *other)
{
	return one->must_encrypt && other->started && !other->encrypts;
}

bool sim_history_keys_differ(const struct sim_process *process, const struct sim_host *peer)
{
	const struct history *ours = &histories[process->host->index];
	const struct history *theirs = &histories[peer->index];

	return has_other_key(ours, theirs) || refuses_plaintext(ours, theirs) ||
	       refuses_plaintext(theirs, ours);
}

bool sim_history_justifies(const struct sim_process *process, const struct sim_host *peer,
			   uint64_t since_ns, enum tern_cause_kind kind)
{
	const struct history *ours = &histories[process->host->index];
	const struct history *theirs = &histories[peer->index];
	uint64_t outage_ns = ours->outage_ns + theirs->outage_ns;
	/* Loss may lengthen an outage, so one of half the timeout counts. */
	bool we_waited = ours->peer_timeout_ns && outage_ns >= ours->peer_timeout_ns / 2;
	bool they_waited = theirs->peer_timeout_ns && outage_ns >= theirs->peer_timeout_ns / 2;
	/* News of an end may still be on its way when the next process starts. */
	uint64_t news_ns = outage_ns + 5 * TERN_SECOND;
	bool gone = was_down(theirs, since_ns, news_ns);
	bool ended = gone && (theirs->closed || theirs->crashed);
	bool was_away = ours->peer_timeout_ns &&
			was_down(theirs, since_ns, news_ns + ours->peer_timeout_ns / 2);
	/* A forged refusal counts once an attempt has had no real answer for a second. */
	bool refused = sim_adversary.attacks &&
		       sim_now_ns >= sim_adversary.first_attack_ns + 999 * TERN_MS &&
		       (outage_ns || theirs->was_down || !theirs->started || gone ||
			sim_network.ever_lost || sim_memory.failures);

	/* A forged ICMP report changes only what a timeout is called. */
	if (sim_adversary.attacks && (we_waited || was_away) &&
	    (kind == TERN_CAUSE_NEVER_LISTENED || kind == TERN_CAUSE_PORT_CLOSED))
		return true;
	switch (kind) {
	case TERN_CAUSE_TIMED_OUT:
		/* An offer takes several allocations, and one may fail for every request. */
		return we_waited || was_away ||
		       (sim_memory.failure_share > 0.25 && peer->sent_at_ns < since_ns);
	case TERN_CAUSE_NEVER_LISTENED:
		return was_away || (theirs->rejected && we_waited);
	case TERN_CAUSE_PORT_CLOSED:
		/* Loss or a pause can make a short rejection look like a death. */
		return ended || theirs->rejected;
	case TERN_CAUSE_RESTARTED:
		return ended;
	case TERN_CAUSE_RESET:
		return they_waited || ours->rejected || ours->out_of_room ||
		       (gone && theirs->closed);
	case TERN_CAUSE_PEER_CLOSED:
	case TERN_CAUSE_WITHDRAWN:
		return gone && theirs->closed;
	case TERN_CAUSE_WRONG_KEY:
		return has_other_key(ours, theirs) || refused;
	case TERN_CAUSE_PEER_CANNOT_ENCRYPT:
		return refuses_plaintext(ours, theirs);
	case TERN_CAUSE_PEER_MUST_ENCRYPT:
		return refuses_plaintext(theirs, ours);
	case TERN_CAUSE_WRONG_VERSION:
		return theirs->other_version || refused;
	case TERN_CAUSE_PEER_OUT_OF_ROOM:
		return theirs->out_of_room || we_waited || was_away;
	default:
		return false;
	}
}

bool sim_history_troubled(const struct sim_process *process, const struct sim_host *peer,
			  uint64_t since_ns)
{
	for (int kind = 0; kind < TERN_CAUSE_COUNT; kind++)
		if (sim_history_justifies(process, peer, since_ns, kind))
			return true;
	return false;
}
