#include "ops/peer.h"

void tern_peer_forget_recent(struct tern_engine *engine)
{
	if (engine->recent)
		tern_peer_release(engine, engine->recent);
	engine->recent = NULL;
	engine->recent_generation = 0;
}

int tern_peer_look_up(struct tern_engine *engine, fi_addr_t index)
{
	const struct tern_directory *directory = engine->config.directory;
	struct tern_conn *conn;
	struct tern_addr addr;

	if (!directory->lookup(directory, index, &addr))
		return -FI_EINVAL;
	conn = tern_transport_conn(&engine->transport, &addr);
	if (!conn)
		return -FI_EAGAIN;
	tern_peer_hold(tern_peer_of(conn));
	tern_peer_forget_recent(engine);
	engine->recent = tern_peer_of(conn);
	engine->recent_index = index;
	engine->recent_generation = directory->generation;
	return 0;
}

void tern_peer_name_source(struct tern_engine *engine, struct tern_peer *peer,
			   struct tern_completion *completion)
{
	const struct tern_directory *directory = engine->config.directory;

	if (peer->index_generation != directory->generation) {
		peer->index = (uint32_t)directory->reverse(directory, &peer->conn.dest.addr);
		peer->index_generation = directory->generation;
	}
	if (peer->index != UINT32_MAX) {
		completion->source = peer->index;
	} else if ((engine->config.caps & FI_SOURCE_ERR) && !completion->err) {
		struct tern_cause cause = tern_peer_cause(peer, TERN_CAUSE_UNKNOWN_SOURCE);

		tern_completion_set_cause(completion, &cause);
	}
}
