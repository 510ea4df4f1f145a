/* The hashed matcher, against a search of everything in order. */
#include "ops/match.h"

#include <criterion/criterion.h>

#include "ops/state.h"
#include "sim/memory.h"
#include "sim/world.h"

#define COUNT 3000

static struct tern_matcher matcher;
static struct tern_peer peers[3];
static struct tern_posted receives[COUNT];
static struct tern_arrived messages[COUNT];
static bool posted[COUNT], waiting[COUNT];

static bool accepts(const struct tern_posted *receive, const struct tern_arrived *message)
{
	return (receive->tag | receive->ignore) == (message->tag | receive->ignore) &&
	       (!receive->source || receive->source == message->source);
}

static void post(size_t now)
{
	struct tern_posted *receive = &receives[now];
	size_t i = 0;

	receive->tag = sim_below(256);
	receive->source = sim_chance(0.5) ? &peers[sim_below(3)] : NULL;
	/* More shapes than have a slot or an index. */
	if (sim_chance(0.3))
		receive->ignore = sim_chance(0.95) ? sim_below(32) : UINT64_MAX;
	while (i < now && !(waiting[i] && accepts(receive, &messages[i])))
		i++;
	cr_assert_eq(tern_match_find_arrived(&matcher, receive), i < now ? &messages[i] : NULL);
	waiting[i] = false;
	posted[now] = i == now;
	if (posted[now])
		tern_match_add_posted(&matcher, receive);
	else
		tern_match_remove_arrived(&matcher, &messages[i]);
}

static void arrive(size_t now)
{
	struct tern_arrived *message = &messages[now];
	size_t i = 0;

	message->tag = sim_below(256);
	message->source = &peers[sim_below(3)];
	while (i < now && !(posted[i] && accepts(&receives[i], message)))
		i++;
	cr_assert_eq(tern_match_find_posted(&matcher, message->source, message->tag),
		     i < now ? &receives[i] : NULL);
	posted[i] = false;
	waiting[now] = i == now;
	if (waiting[now])
		tern_match_add_arrived(&matcher, message);
	else
		tern_match_remove_posted(&matcher, &receives[i]);
}

Test(match, the_oldest_that_suits_is_found_however_tags_are_hashed)
{
	tern_match_init(&matcher, 1);
	for (size_t now = 0; now < COUNT; now++) {
		sim_memory.failure_share = now > COUNT / 2 ? 0.1 : 0;
		(sim_chance(now / 500 % 2 ? 0.1 : 0.9) ? post : arrive)(now);
	}
	for (size_t i = 0; i < COUNT; i++) {
		if (posted[i])
			tern_match_remove_posted(&matcher, &receives[i]);
		if (waiting[i])
			tern_match_remove_arrived(&matcher, &messages[i]);
	}
	tern_match_trim(&matcher);
	cr_assert_eq(sim_memory.blocks, 0);
}
