#include "api/closed_peers.h"

#include <criterion/criterion.h>
#include <string.h>

static struct tern_closed_peers closed;

static void free_closed(void)
{
	tern_closed_peers_free(&closed);
}

TestSuite(closed_peers, .fini = free_closed);

static void add(uint32_t number, uint64_t tx_pkts, uint64_t resent_pkts)
{
	struct tern_peer_stats peer = { .traffic = { .tx_pkts = tx_pkts,
						     .resent_pkts = resent_pkts } };

	memcpy(peer.addr.bytes, &number, sizeof(number));
	tern_closed_peers_add(&closed, &peer);
}

Test(closed_peers, a_peer_has_one_entry_and_none_without_traffic)
{
	add(1, 10, 1);
	add(2, 0, 0);
	add(1, 5, 2);
	cr_assert_eq(closed.count, 1);
	cr_assert(closed.items[0].traffic.tx_pkts == 15 &&
		  closed.items[0].traffic.resent_pkts == 3);
}

Test(closed_peers, past_the_bound_the_lossy_ones_stay)
{
	uint64_t resent_pkts = 0;

	for (uint32_t i = 0; i < 3 * TERN_CLOSED_PEERS_MAX; i++)
		add(i, 100, i % 1000 == 0);
	cr_assert_eq(closed.count, TERN_CLOSED_PEERS_MAX);
	cr_assert_eq(closed.omitted, 2 * TERN_CLOSED_PEERS_MAX);
	for (uint32_t i = 0; i < closed.count; i++)
		resent_pkts += closed.items[i].traffic.resent_pkts;
	cr_assert_eq(resent_pkts, 4);
}
