/* Endpoints on different links that carry the same datagrams. */
#include <stdlib.h>

#include "harness/test.h"

#define KEY 1
#define REGION_SEED 7

/* Both ends run this, so each is the initiator once and the target once. */
static void work_together(struct node *node, struct process *other)
{
	void *region = zeroed(LARGE), *read_back = zeroed(LARGE);
	struct op written = { 0 }, read = { 0 };

	node_expose(node, region, LARGE, REMOTE_ACCESS, KEY);
	FOR_EACH_KIND_OF_SIZE(size)
		exchange_with_peer(node, size);
	POST(fi_write(node->ep, patterned(LARGE, REGION_SEED), LARGE, NULL, node->peer, 0, KEY,
		      &written));
	AWAIT(&written);
	POST(fi_read(node->ep, read_back, LARGE, NULL, node->peer, 0, KEY, &read));
	AWAIT(&read);
	process_meet(other);
	CHECK_PATTERN(region, LARGE, REGION_SEED);
	CHECK_PATTERN(read_back, LARGE, REGION_SEED);
}

ROLE(on_core)
{
	CHECK(strcmp(node_stats(node).link, "core") == 0);
	work_together(node, parent);
}

static void work_with_core(const char *link, const char *core)
{
	struct node *node = OPEN();
	struct process *peer;

	CHECK(strcmp(node_stats(node).link, link) == 0);
	set("FI_TERN_LINK", "core");
	set("FI_TERN_CORE_PROVIDER", "%s", core);
	peer = START(on_core, node);
	work_together(node, peer);
	process_join(peer);
}

TEST_WITH(UDP_LINK | NETWORK_PATH, udp_talks_to_core_over_udp)
{
	work_with_core("udp", "udp");
}

TEST_WITH(UDP_LINK | NETWORK_PATH, udp_talks_to_core_over_udp_through_loss)
{
	set("FI_TERN_FAULTS", "drop=5%%,dup=1%%,reorder=2%%,seed=1");
	work_with_core("udp", "udp");
}

TEST_WITH(SHORT | NETWORK_PATH, verbs_talks_to_core_over_verbs)
{
	if (!link_is_verbs())
		skip("needs the verbs link");
	work_with_core("verbs", "verbs");
}

TEST_WITH(NETWORK_PATH, an_rdma_port_that_goes_down_gives_a_timeout_and_works_once_it_is_back)
{
	if (!link_is_verbs() || !getenv("TERN_SOFT_ROCE"))
		skip("needs the verbs link on the devices of scripts/soft-roce");
	use_short_timeout();
	set("FI_TERN_IFACE", "rxe0");
	struct node *a = OPEN();

	set("FI_TERN_IFACE", "rxe1");
	struct node *b = OPEN();

	introduce(a, b);
	exchange(a, b);
	shell("ip -n wire link set wire0 down");
	struct message *lost = post_send(a, SMALL, 1);

	WAIT_UNTIL(lost->op.done);
	shell("ip -n wire link set wire0 up");
	CHECK_EQ(lost->op.entry.err, FI_ETIMEDOUT);
	run_for(short_timeout_ms());
	transfer(a, b, SMALL);
}
