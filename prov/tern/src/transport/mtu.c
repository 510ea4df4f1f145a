#include "transport/mtu.h"

#include "transport/schedule.h"

#define TRIES_PER_SIZE 4
#define PROBE_WAIT_MIN_NS TERN_MS

/* Chance loss can end a search too low, and paths change. */
#define SEARCH_AGAIN_NS (2 * TERN_SECOND)

void tern_mtu_start(struct tern_path *path, uint16_t limit)
{
	path->info->mtu_limit = limit;
	path->info->mtu = TERN_DATAGRAM_MIN;
}

static void send_probe(struct tern_active_conn *active, struct tern_path *path)
{
	path->mtu.sent_ns = active->transport->now_ns;
	path->mtu.due_ns = path->mtu.sent_ns +
			   tern_max(tern_rtt_probe_ns(&path->info->rtt, 0), PROBE_WAIT_MIN_NS);
	path->mtu.unsent = true;
	tern_schedule_control(active, TERN_PENDING_SIZE_PROBE);
	tern_schedule_timer(active, path->mtu.due_ns);
}

/* The limit first, since it usually works, and then by halves. */
static void try_next_size(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_mtu_search *search = &path->mtu;

	search->tries = 0;
	if (path->info->mtu + 1 >= search->too_large) {
		search->size = 0;
		search->due_ns = active->transport->now_ns + SEARCH_AGAIN_NS;
		search->unsent = false;
		return;
	}
	search->size = search->too_large > path->info->mtu_limit
			       ? path->info->mtu_limit
			       : (path->info->mtu + search->too_large) / 2;
	send_probe(active, path);
}

void tern_mtu_search(struct tern_active_conn *active, struct tern_path *path)
{
	if (path->mtu.size || active->transport->now_ns < path->mtu.due_ns)
		return;
	path->mtu.too_large = path->info->mtu_limit + 1;
	try_next_size(active, path);
}

void tern_mtu_on_answer(struct tern_active_conn *active, struct tern_path *path, uint16_t size)
{
	if (size <= path->info->mtu || size > path->info->mtu_limit)
		return;
	path->info->mtu = size;
	/* A late answer shows that a size that we gave up on does work. */
	if (size >= path->mtu.too_large)
		path->mtu.too_large = path->info->mtu_limit + 1;
	if (path->mtu.size)
		try_next_size(active, path);
}

uint64_t tern_mtu_on_timer(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_mtu_search *search = &path->mtu;

	if (search->size && search->due_ns <= active->transport->backlog.read_until_ns) {
		/* A peer that answers nothing is slow or gone, and says nothing about sizes. */
		if (active->liveness.silent_since_ns <= search->sent_ns && active->sent.oldest) {
			search->due_ns +=
				tern_min(search->due_ns - search->sent_ns, TERN_PROBE_MAX_NS);
		} else if (++search->tries < TRIES_PER_SIZE) {
			send_probe(active, path);
		} else {
			search->too_large = search->size;
			try_next_size(active, path);
		}
	}
	return search->size ? search->due_ns : TERN_NEVER;
}

void tern_mtu_on_resend(struct tern_active_conn *active, struct tern_path *path,
			const struct tern_packet *packet)
{
	if (!tern_mtu_suspects(active, packet) ||
	    tern_conn_overhead(active->conn) + packet->body_len > path->info->mtu)
		return;
	path->info->mtu = TERN_DATAGRAM_MIN;
	path->mtu = (struct tern_mtu_search){ 0 };
}
