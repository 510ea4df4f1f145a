#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

TestSuite(stats, .fini = fixture_close);

static struct node a, b;

static void exchange(void)
{
	fixture_open();
	a = node_open();
	b = node_open();
	cr_assert_ok(fi_send(a.ep, "hello", 5, NULL, b.addr, NULL));
	next_entry(a.cq);
}

static void close_both(void)
{
	node_close(&a);
	node_close(&b);
}

Test(stats, count_an_endpoints_traffic_by_peer)
{
	struct fi_tern_peer_stats peer;
	struct fi_tern_ep_stats totals;
	uint64_t cursor = 0;

	exchange();
	totals = stats_of(&b);
	cr_assert_str_eq(totals.link, "udp");
	cr_assert(totals.peers == 1 && totals.unexpected_msgs == 1 && totals.rx_bytes > 5);
	cr_assert_ok(stats_ops(&a)->peer_stats(a.ep, &cursor, &peer, sizeof(peer)));
	cr_assert(peer.fi_addr == b.addr && peer.connected && peer.tx_pkts);
	cr_assert_str_eq(peer.address, totals.address);
	cr_assert_ret(stats_ops(&a)->peer_stats(a.ep, &cursor, &peer, sizeof(peer)), -FI_ENODATA);
	close_both();
}

Test(stats, serve_callers_with_shorter_and_longer_structs)
{
	const size_t shorter = offsetof(struct fi_tern_ep_stats, tx_pkts);
	struct {
		struct fi_tern_ep_stats known;
		uint64_t later;
	} stats = { .known.tx_pkts = UINT64_MAX, .later = UINT64_MAX };

	exchange();
	cr_assert_ok(stats_ops(&a)->ep_stats(a.ep, &stats.known, shorter));
	cr_assert(stats.known.size == shorter && stats.known.tx_pkts == UINT64_MAX);
	cr_assert_ok(stats_ops(&a)->ep_stats(a.ep, &stats.known, sizeof(stats)));
	cr_assert(stats.known.size == sizeof(stats.known) && !stats.later);
	close_both();
}

/* What two endpoints write at close. */
static const char *dump_at_close(const char *format)
{
	char directory[] = "/tmp/tern-stats-XXXXXX", path[128];
	static char text[8192];
	FILE *file;

	cr_assert(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s:%s/%%p.out", format, directory);
	setenv("FI_TERN_STATS", path, 1);
	exchange();
	close_both();
	snprintf(path, sizeof(path), "%s/%d.out", directory, getpid());
	file = fopen(path, "r");
	cr_assert(file);
	cr_assert_gt(fread(text, 1, sizeof(text) - 1, file), 0);
	fclose(file);
	unlink(path);
	rmdir(directory);
	return text;
}

Test(stats, json_is_a_line_for_each_endpoint)
{
	const char *text = dump_at_close("json");

	cr_assert(strstr(text, "\"connects\":1,") && strstr(text, "\"peers\":[{\"address\":\"fi_"),
		  "%s", text);
	cr_assert(strstr(text, "]}\n{\"address\":"), "%s", text);
}

Test(stats, text_is_a_line_for_each_endpoint_and_peer)
{
	const char *text = dump_at_close("text");

	cr_assert(strstr(text, " link=udp ") &&
			  strstr(text, "\n  peer fi_sockaddr_in://127.0.0.1:"),
		  "%s", text);
	cr_assert(strstr(text, "\ntern endpoint "), "%s", text);
}
