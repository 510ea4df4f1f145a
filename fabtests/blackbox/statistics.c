/* Statistics, through fi_ext_tern.h and FI_TERN_STATS. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/test.h"

TEST_WITH(NETWORK_PATH, an_endpoint_counts_its_traffic)
{
	char address[FI_TERN_ADDRESS_MAX];
	size_t len = sizeof(address);
	PAIR(a, b);
	struct fi_tern_ep_stats sender = node_stats(a), receiver;

	CHECK(sender.tx_pkts == 0 && sender.peers == 0);
	transfer(a, b, LARGE);
	sender = node_stats(a);
	receiver = node_stats(b);
	CHECK_EQ(sender.size, sizeof(sender));
	OK(strcmp(sender.address, fi_av_straddr(a->av, a->name.bytes, address, &len)));
	CHECK_EQ(strcmp(sender.link, "udp") == 0, link_is_udp());
	CHECK(sender.tx_bytes > LARGE && receiver.rx_bytes > LARGE && receiver.tx_bytes < LARGE);
	CHECK_THAT(sender.tx_pkts, >, LARGE / sender.max_datagram);
	CHECK(sender.connects == 1 && sender.peers == 1 && sender.deaths == 0);
}

TEST(each_peer_is_listed_once)
{
	struct node *node = OPEN(), *known = OPEN(), *unknown = OPEN();
	const struct fi_tern_ops_stats *ops = node_stats_ops(node);
	struct fi_tern_peer_stats peers[3];
	uint64_t cursor = 0;

	introduce(node, known);
	exchange(node, known);
	unknown->peer = node_insert(unknown, &node->name);
	transfer(unknown, node, SMALL);
	OK(ops->peer_stats(node->ep, &cursor, &peers[0], sizeof(peers[0])));
	OK(ops->peer_stats(node->ep, &cursor, &peers[1], sizeof(peers[1])));
	CHECK_EQ(ops->peer_stats(node->ep, &cursor, &peers[2], sizeof(peers[2])), -FI_ENODATA);

	int first = peers[0].fi_addr == FI_ADDR_NOTAVAIL;
	const struct fi_tern_peer_stats *busy = &peers[first], *quiet = &peers[!first];

	CHECK(busy->fi_addr == node->peer && quiet->fi_addr == FI_ADDR_NOTAVAIL);
	OK(strcmp(busy->address, node_stats(known).address));
	OK(strcmp(quiet->address, node_stats(unknown).address));
	CHECK(busy->connected && busy->tx_bytes > LARGE && quiet->rx_bytes < LARGE);
	CHECK(busy->min_rtt_ns > 0 && busy->rtt_ns > 0 && busy->datagram_size > 0);
}

TEST_WITH(NETWORK_PATH, resends_and_duplicates_are_counted)
{
	set("FI_TERN_FAULTS", "drop=10%%,dup=10%%,seed=9");
	PAIR(a, b);

	for (int i = 0; i < 200; i++)
		transfer(a, b, SMALL);
	CHECK(node_stats(a).resent_pkts > 0 && node_peer_stats(a).resent_pkts > 0);
	CHECK_THAT(node_stats(b).drop_duplicate, >, 0);
}

TEST(unexpected_memory_rises_and_falls)
{
	PAIR(a, b);

	AWAIT(&post_send(a, MEDIUM, 1)->op);
	CHECK(node_stats(b).unexpected_msgs == 1 && node_stats(b).unexpected_bytes >= MEDIUM);
	AWAIT_MESSAGE(post_receive(b, MEDIUM, 1));
	CHECK(node_stats(b).unexpected_msgs == 0 && node_stats(b).unexpected_bytes == 0);
	CHECK_THAT(node_stats(b).unexpected_peak_bytes, >=, MEDIUM);
}

ROLE(posts_nothing)
{
	exchange_with_peer(node, SMALL);
	serve_forever();
}

TEST(operations_are_counted_by_what_they_wait_for)
{
	struct node *node = OPEN();
	struct process *peer = START(posts_nothing, node);
	struct fi_msg fenced = { .addr = node->peer, .context = zeroed(sizeof(struct op)) };
	struct fi_tern_peer_stats stats;

	process_stop(peer);
	post_receive(node, SMALL, 77);
	post_send(node, LARGE, 77);
	CHECK(node_stats(node).waiting_message == 1 &&
	      node_peer_stats(node).waiting_connection == 1);
	process_continue(peer);
	exchange_with_peer(node, SMALL);
	WAIT_UNTIL(node_peer_stats(node).waiting_match == 1);

	process_stop(peer);
	post_send(node, SMALL, 78);
	WAIT_UNTIL(node_peer_stats(node).waiting_ack == 1);
	for (int i = 0; i < 10000; i++)
		POST(fi_inject(node->ep, &stats, 128, node->peer));
	stats = node_peer_stats(node);
	CHECK(stats.waiting_credit && stats.waiting_match == 1 && !stats.waiting_connection);
	CHECK_EQ(stats.waiting_ack + stats.waiting_window + stats.waiting_credit, 10001);
	process_continue(peer);
	WAIT_UNTIL(!node_peer_stats(node).waiting_credit);

	POST(fi_sendmsg(node->ep, &fenced, FI_FENCE));
	CHECK_EQ(node_peer_stats(node).waiting_fence, 1);
}

TEST(a_transfer_under_way_waits_for_the_window_its_payload_or_a_reply)
{
	void *source = mirrored(ENDLESS, 0), *sink = mirrored(ENDLESS, 0);
	struct op send = { 0 }, receive = { 0 }, read = { 0 };
	PAIR(a, b);

	POST(fi_recv(b->ep, sink, ENDLESS, NULL, FI_ADDR_UNSPEC, &receive));
	POST(fi_send(a->ep, source, ENDLESS, NULL, a->peer, &send));
	WAIT_UNTIL(node_peer_stats(a).waiting_window == 1 && node_stats(b).peers &&
		   node_peer_stats(b).waiting_payload == 1);
	node_expose(a, source, ENDLESS, FI_REMOTE_READ, 1);
	POST(fi_read(b->ep, sink, ENDLESS, NULL, b->peer, 0, 1, &read));
	WAIT_UNTIL(node_peer_stats(b).waiting_reply == 1);
	node_close(a);
	node_close(b);
}

TEST(the_last_record_keeps_closed_peers_and_lists_what_still_waited)
{
	set("FI_TERN_STATS", "text");
	struct node *node = OPEN();
	set("FI_TERN_STATS", "off");
	struct node *early = OPEN(), *late = OPEN();
	char line[256];

	introduce(node, early);
	exchange(node, early);
	snprintf(line, sizeof(line), "  closed_peer %s connected=0", node_stats(early).address);
	node_close(early);
	introduce(node, late);
	post_receive(node, SMALL, 5);
	post_send(node, LARGE, 6);
	WAIT_UNTIL(node_stats(node).peers == 1 && node_peer_stats(node).waiting_match);
	node_close(node);
	CHECK_EQ(logged(line), 1);
	CHECK(logged("  operation - kind=tagged_receive bytes=100 tag=5 waits_for=message"));
	CHECK(logged(" kind=tagged_send bytes=300000 tag=6 waits_for=match"));
}

TEST(callers_of_other_versions_get_what_fits)
{
	const size_t older = offsetof(struct fi_tern_ep_stats, tx_pkts), extra = 64;
	const size_t current = sizeof(struct fi_tern_ep_stats);
	struct fi_tern_ep_stats *stats = zeroed(current + extra);
	PAIR(a, b);

	exchange(a, b);
	OK(node_stats_ops(a)->ep_stats(a->ep, stats, older));
	CHECK_EQ(stats->size, older);
	CHECK_ZERO((char *)stats + older, current + extra - older);

	memset(stats, 1, current + extra);
	OK(node_stats_ops(a)->ep_stats(a->ep, stats, current + extra));
	CHECK_EQ(stats->size, current);
	CHECK_ZERO((char *)stats + current, extra);
}

TEST(text_goes_to_standard_error_at_close)
{
	set("FI_TERN_STATS", "text");
	PAIR(a, b);
	struct fi_tern_ep_stats stats = node_stats(a);

	exchange(a, b);
	CHECK(!logged(stats.address));
	node_close(a);
	CHECK(logged(stats.address));
}

TEST(json_goes_to_a_file_named_after_the_process)
{
	char folder[] = "/tmp/tern-stats-XXXXXX", path[64], json[8192] = "";
	const char *field;
	FILE *file;

	CHECK(mkdtemp(folder));
	set("FI_TERN_STATS", "json:%s/%%p.json", folder);
	PAIR(a, b);

	transfer(a, b, LARGE);
	node_close(a);
	snprintf(path, sizeof(path), "%s/%d.json", folder, getpid());
	file = fopen(path, "re");
	CHECK(file && fread(json, 1, sizeof(json) - 1, file));
	fclose(file);
	node_close(b);
	OK(unlink(path));
	OK(rmdir(folder));

	field = strstr(json, "\"tx_bytes\":");
	CHECK(json[0] == '{' && field);
	CHECK_THAT(strtol(strchr(field, ':') + 1, NULL, 10), >, LARGE);
}
