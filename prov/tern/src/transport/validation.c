#include "transport/validation.h"

#include "transport/ack.h"
#include "transport/handshake.h"
#include "transport/keepalive.h"
#include "transport/multipath.h"
#include "transport/rails.h"
#include "transport/retry.h"

/* So that the loss of a packet or two does not hand the connection to whoever copied one. */
#define MOVE_TRIES 4
#define MOVE_WAIT_MIN_NS TERN_MS
/* After the old address has answered. */
#define MOVE_REST_NS (100 * TERN_MS)

static uint64_t draw_nonce(struct tern_active_conn *active)
{
	const struct tern_transport_config *config = &active->transport->config;

	return config->random(config->context) | 1;
}

static void send(struct tern_active_conn *active, struct tern_path *path, struct tern_dest *dest,
		 uint8_t type, uint64_t nonce)
{
	struct tern_challenge challenge = { .nonce = nonce };

	tern_rails_list(path->link, &challenge);
	tern_ack_send_challenge(active, path, dest, type, &challenge);
}

static void challenge_path(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_far_rail *far = &active->multipath.set->far[path->far_rail];

	if (!far->nonce)
		far->nonce = draw_nonce(active);
	send(active, path, &path->info->dest, TERN_PKT_CHALLENGE, far->nonce);
}

void tern_validation_probe(struct tern_active_conn *active, struct tern_path *path)
{
	if (active->conn->unconfirmed)
		tern_handshake_send_confirm(active, path);
	/* The peer may have forgotten our rails, and so be unable to answer a ping. */
	if (!tern_path_validated(active, path) ||
	    (TERN_LABEL_RAIL(path->label) && !TERN_LABEL_PORT(path->label) &&
	     (!path->multipath.works || path->failover.probes > 1)))
		challenge_path(active, path);
	else
		tern_ack_send(active, path, TERN_PKT_ACK, TERN_HDR_ACK_NOW, 0, 0);
}

void tern_validation_ask_for_rails(struct tern_active_conn *active)
{
	struct tern_path_set *set = tern_multipath_set(active);
	struct tern_path *best = active->multipath.best;

	if (!set || set->far_count || active->transport->now_ns < set->list_due_ns)
		return;
	set->list_requests += set->list_requests < UINT8_MAX;
	set->list_due_ns =
		active->transport->now_ns + tern_rtt_probe_ns(&best->info->rtt, set->list_requests);
	challenge_path(active, best);
}

static void take_answer(struct tern_active_conn *active, uint64_t nonce)
{
	struct tern_path_set *set = active->multipath.set;
	struct tern_move *move = &set->move;

	for (size_t i = 0; i < set->far_count; i++) {
		if (set->far[i].validated || !nonce || nonce != set->far[i].nonce)
			continue;
		set->far[i].validated = true;
		/* What came from there meanwhile was not acked on its own path. */
		tern_for_each_path(path, active)
			if (path->far_rail == i && path->ack.echo.valid)
				tern_ack_soon(active, path);
	}
	if (move->tries && nonce == move->old_nonce)
		*move = (struct tern_move){ .due_ns = active->transport->now_ns + MOVE_REST_NS };
	else if (move->tries && nonce == move->new_nonce)
		move->answered = true;
}

void tern_validation_learn(struct tern_active_conn *active, uint8_t type,
			   const struct tern_challenge *challenge)
{
	if (!tern_multipath_set(active))
		return;
	tern_rails_learn(active, challenge);
	if (type == TERN_PKT_ANSWER)
		take_answer(active, challenge->nonce);
	tern_schedule_timer(active, active->transport->now_ns);
}

void tern_validation_answer(struct tern_active_conn *active, struct tern_path *path,
			    const struct tern_challenge *challenge)
{
	send(active, path, &path->info->dest, TERN_PKT_ANSWER, challenge->nonce);
	active->validation.peer_searches |= !path->multipath.wanted;
	if (path->multipath.wanted || !tern_path_validated(active, path))
		return;
	/* It has forgotten our rails and called our name, from which there may be no way back. */
	tern_for_each_path(other, active)
		if (other->far_rail == path->far_rail && other->multipath.usable &&
		    !TERN_LABEL_PORT(other->label))
			send(active, other, &other->info->dest, TERN_PKT_ANSWER, challenge->nonce);
}

/* The new address gets at most one challenge for each packet that came from it. */
static void try_move(struct tern_active_conn *active, struct tern_move *move)
{
	struct tern_path *first = &active->path;
	struct tern_dest dest = { .addr = move->to,
				  .local = first->info->dest.local,
				  .unmarked = true };

	send(active, first, &first->info->dest, TERN_PKT_CHALLENGE, move->old_nonce);
	if (move->heard && !move->answered) {
		send(active, first, &dest, TERN_PKT_CHALLENGE, move->new_nonce);
		first->link->ops->forget(first->link, &dest);
	}
	move->heard = false;
	move->due_ns = active->transport->now_ns + tern_max(tern_rtt_probe_ns(&first->info->rtt, 0),
							    MOVE_WAIT_MIN_NS << move->tries);
	move->tries++;
	tern_schedule_timer(active, move->due_ns);
}

void tern_validation_on_new_address(struct tern_active_conn *active, const struct tern_addr *addr)
{
	struct tern_path_set *set = tern_multipath_set(active);

	if (!set)
		return;
	if (set->move.tries) {
		set->move.heard |= !memcmp(&set->move.to, addr, sizeof(*addr));
	} else if (active->transport->now_ns >= set->move.due_ns) {
		set->move = (struct tern_move){ .to = *addr, .heard = true };
		set->move.old_nonce = draw_nonce(active);
		set->move.new_nonce = draw_nonce(active);
		try_move(active, &set->move);
	}
}

static void follow(struct tern_active_conn *active, const struct tern_addr *addr)
{
	tern_multipath_move(active, addr);
	active->transport->stats.rebindings++;
	tern_keepalive_start(active->transport, active->conn, true);
	tern_ack_soon(active, &active->path);
	tern_retry_reset(active);
}

uint64_t tern_validation_on_timer(struct tern_active_conn *active)
{
	struct tern_move *move = &active->multipath.set->move;

	if (move->tries && move->due_ns <= active->transport->backlog.read_until_ns) {
		if (move->tries < MOVE_TRIES) {
			try_move(active, move);
		} else {
			move->tries = 0;
			if (move->answered)
				follow(active, &move->to);
		}
	}
	return move->tries ? move->due_ns : TERN_NEVER;
}
