/* Datagrams that a socket of the test's own sends to the test's own endpoints. */
#include <sys/socket.h>
#include <unistd.h>

#include "harness/test.h"

#define UDP_PAYLOAD_MAX 65507

struct stray {
	int fd;
	struct name name;
};

static struct stray open_stray(const struct node *neighbour)
{
	struct stray stray = { socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), neighbour->name };
	struct sockaddr *address = (struct sockaddr *)stray.name.bytes;
	socklen_t len = stray.name.len;

	memset(address->sa_data, 0, sizeof(uint16_t)); /* any port */
	OK(bind(stray.fd, address, len));
	OK(getsockname(stray.fd, address, &len));
	return stray;
}

static void send_stray(const struct stray *stray, const struct node *to, const void *data,
		       size_t len)
{
	CHECK_EQ(sendto(stray->fd, data, len, 0, (const struct sockaddr *)to->name.bytes,
			to->name.len),
		 len);
}

static size_t bytes_returned(const struct stray *stray)
{
	size_t total = 0;
	ssize_t len;

	while ((len = recv(stray->fd, NULL, 0, MSG_TRUNC)) >= 0)
		total += len;
	return total;
}

static uint64_t drops(const struct node *node)
{
	struct fi_tern_ep_stats stats = node_stats(node);

	return stats.drop_malformed + stats.drop_version + stats.drop_unknown_id + stats.drop_auth +
	       stats.drop_bad_frame;
}

TEST_WITH(OWN_NETWORK, empty_short_oversized_and_random_datagrams_are_counted_and_dropped)
{
	uint8_t *junk = zeroed(UDP_PAYLOAD_MAX);
	PAIR(a, b);
	struct stray stray = open_stray(b);
	size_t sent = 0, returned = 0;

	for (uint64_t i = 0; i < 2000; i++) {
		size_t len = i < 100 ? i : i % 200 ? scramble(i) % 1500 : UDP_PAYLOAD_MAX;

		pattern_fill(junk, len, i);
		send_stray(&stray, b, junk, len);
		sent += len;
		if (i % 20 == 0)
			transfer(a, b, MEDIUM);
		returned += bytes_returned(&stray);
	}
	exchange(a, b);
	CHECK_THAT(drops(b), >=, 1000);
	CHECK_THAT(returned + bytes_returned(&stray), <=, sent);
	CHECK(node_stats(b).peers == 1 && node_stats(b).deaths == 0);
	CHECK_EQ(node_stats(b).unexpected_msgs, 0);
	CHECK_THAT(logged("tern"), <, 50);
	close(stray.fd);
}

/* What an endpoint with a job key sends first. */
static size_t record_request(const struct stray *stray, void *request, size_t size)
{
	struct node *client = OPEN(.job_key = "a secret that must not travel");
	ssize_t len;

	client->peer = node_insert(client, &stray->name);
	post_send(client, LARGE, 1);
	WAIT_UNTIL((len = recv(stray->fd, request, size, 0)) > 0);
	CHECK(!memmem(request, len, "secret", strlen("secret")));
	node_close(client);
	settle();
	bytes_returned(stray);
	return len;
}

TEST_WITH(OWN_NETWORK, a_stale_or_damaged_request_connects_nobody)
{
	PAIR(a, b, .job_key = "a secret that must not travel");
	struct stray stray = open_stray(b);
	uint8_t request[2048];
	size_t len = record_request(&stray, request, sizeof(request)), sent = 0, returned = 0;

	for (size_t at = 0; at < len && at < 200; at++) {
		send_stray(&stray, b, request, len);
		send_stray(&stray, b, request, at);
		request[at] ^= 1;
		send_stray(&stray, b, request, len);
		request[at] ^= 1;
		sent += 2 * len + at;
		transfer(a, b, SMALL);
		returned += bytes_returned(&stray);
	}
	settle();
	CHECK_THAT(returned + bytes_returned(&stray), <=, sent);
	CHECK(node_stats(b).connects == 1 && node_stats(b).unexpected_msgs == 0);
	CHECK_THAT(drops(b), >, 0);
	close(stray.fd);
}
