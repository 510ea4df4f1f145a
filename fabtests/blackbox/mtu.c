/* Paths on which large datagrams do or do not get through, between two hosts. */
#include "harness/test.h"

#define IP_AND_UDP_HEADERS 28
#define ON_UDP (OWN_NETWORK | UDP_LINK)

struct path {
	struct node *near, *far;
};

static struct path open_path(int near_mtu, int far_mtu)
{
	struct path path;

	add_far_host(near_mtu, far_mtu);
	path.near = OPEN();
	go_far();
	path.far = OPEN();
	come_back();
	introduce(path.near, path.far);
	return path;
}

static bool settled_between(const struct path *path, uint64_t least_mtu, uint64_t most_mtu)
{
	uint64_t mtu;

	exchange(path->near, path->far);
	mtu = node_peer_stats(path->near).datagram_size + IP_AND_UDP_HEADERS;
	if (mtu >= least_mtu && mtu <= most_mtu)
		return true;
	settle();
	return false;
}

static void check_path(const struct path *path, uint64_t least_mtu, uint64_t most_mtu)
{
	WAIT_UNTIL(settled_between(path, least_mtu, most_mtu));
	transfer(path->near, path->far, 2 * MIB);
	CHECK(settled_between(path, least_mtu, most_mtu));
	CHECK_EQ(node_stats(path->near).deaths, 0);
	CHECK_EQ(fragments_made(), 0);
	go_far();
	CHECK_EQ(fragments_made(), 0);
	come_back();
}

TEST_WITH(ON_UDP, jumbo_frames_are_filled)
{
	struct path path = open_path(9000, 9000);

	check_path(&path, 9000, 9000);
}

TEST_WITH(ON_UDP, unequal_mtus_settle_on_the_smaller)
{
	struct path path = open_path(9000, 1500);

	check_path(&path, 1500, 1500);
}

TEST_WITH(ON_UDP, a_tunnel_sized_mtu_is_filled)
{
	struct path path = open_path(1280, 1280);

	check_path(&path, 1280, 1280);
}

TEST_WITH(ON_UDP, a_path_that_silently_drops_jumbo_frames_carries_ordinary_ones)
{
	struct path path = open_path(9000, 9000);

	go_far();
	drop_packets("input", "meta length > 1500");
	come_back();
	check_path(&path, 1500, 1500);
}

TEST_WITH(ON_UDP, a_black_hole_that_opens_later_loses_nothing)
{
	struct path path = open_path(9000, 9000);

	check_path(&path, 9000, 9000);
	go_far();
	drop_packets("input", "meta length > 1400");
	come_back();
	check_path(&path, 1000, 1400);
}

TEST_WITH(ON_UDP, lowering_our_own_mtu_loses_nothing)
{
	struct path path = open_path(9000, 9000);

	check_path(&path, 9000, 9000);
	shell("ip link set eth0 mtu 1500");
	check_path(&path, 1000, 1500);
}
