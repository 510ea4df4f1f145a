/*
 * Latency of sends, alone or beside a stream of bulk messages to the same peer. An empty message
 * ends each exchange, so that no receive has to be cancelled.
 */
#include "common/clock.h"
#include "tool/pattern.h"
#include "tool/test.h"

#define BULK_IN_FLIGHT 2 /* one follows the other without a gap for pings to slip through */

struct player {
	const struct test *test;
	struct fabric *fabric;
	fi_addr_t peer;
	struct slots out, in, bulk;
	uint64_t number;
};

static void player_open(struct player *player, const struct test *test, struct session *session,
			unsigned bulk_flags)
{
	struct fabric *fabric = &session->fabric;

	*player = (struct player){ .test = test, .fabric = fabric, .peer = session->peer };
	/* Two, so that a send's completion may trail its answer. */
	slots_open(&player->out, fabric, 2, test->size, test->check ? SLOTS_OWN_BUFFERS : 0);
	slots_open(&player->in, fabric, 1, test->size, SLOTS_COLLECT);
	if (test->bulk_size)
		slots_open(&player->bulk, fabric, BULK_IN_FLIGHT, test->bulk_size, bulk_flags);
}

static void player_close(struct player *player)
{
	slots_close(&player->bulk);
	slots_close(&player->in);
	slots_close(&player->out);
}

/* The receive is posted while the message travels, and before its answer can be seen. */
static void send_and_listen(struct player *player)
{
	struct slot *slot = slots_take(&player->out);

	if (player->test->check)
		pattern_fill(slot->buffer, player->test->size, player->number++);
	slot_send(slot, player->test->size, player->peer, TAG_DATA);
	slot_receive(slots_take(&player->in), player->test->size, TAG_DATA, 0);
}

/* Returns false for the empty message. */
static bool take_message(struct player *player)
{
	struct slot *slot = slots_collect(&player->in);

	if (player->test->check && slot->length)
		pattern_verify_received(slot, player->test->size, player->number++);
	slot_release(slot);
	return slot->length;
}

static void ping_for(struct player *player, uint64_t duration_ns, struct result *result)
{
	uint64_t started_ns = now_ns(), sent_ns = started_ns, answered_ns;

	*result = (struct result){ .window = 1 };
	do {
		for (int i = 0; player->bulk.idle && i < BULK_IN_FLIGHT; i++) {
			slot_send(slots_take(&player->bulk), player->test->bulk_size, player->peer,
				  TAG_BULK);
			result->bulk_count++;
		}
		send_and_listen(player);
		take_message(player);
		answered_ns = now_ns();
		histogram_add(&result->round_trips, answered_ns - sent_ns);
		sent_ns = answered_ns;
	} while (answered_ns - started_ns < duration_ns);
	result->count = result->round_trips.count;
	result->elapsed_ns = answered_ns - started_ns;
}

void pingpong_client(const struct test *test, struct session *session, struct result *result)
{
	struct player player;

	player_open(&player, test, session, 0);
	control_expect(&session->control, "ready");
	ping_for(&player, test_warm_up_ns(test), result);
	ping_for(&player, test->duration_ns, result);
	slot_send(slots_take(&player.out), 0, player.peer, TAG_DATA);
	for (int i = 0; test->bulk_size && i < BULK_IN_FLIGHT; i++)
		slot_send(slots_take(&player.bulk), 0, player.peer, TAG_BULK);
	player_close(&player);
}

static void repost_bulk(struct player *player)
{
	struct slot *slot = slots_collect(&player->bulk);

	if (slot->length)
		slot_receive(slot, player->test->bulk_size, TAG_BULK, 0);
}

void pingpong_server(const struct test *test, struct session *session)
{
	struct player player;

	player_open(&player, test, session, SLOTS_COLLECT);
	while (player.bulk.idle)
		slot_receive(slots_take(&player.bulk), test->bulk_size, TAG_BULK, 0);
	slot_receive(slots_take(&player.in), test->size, TAG_DATA, 0);
	control_send(&session->control, "ready");
	for (;;) {
		if (player.in.finished) {
			if (take_message(&player))
				send_and_listen(&player);
		} else if (player.bulk.finished) {
			repost_bulk(&player);
		} else if (player.in.in_flight || player.bulk.in_flight) {
			transfer_wait(player.fabric);
		} else {
			break;
		}
	}
	player_close(&player);
}
