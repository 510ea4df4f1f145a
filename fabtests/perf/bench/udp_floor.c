/*
 * What bare UDP costs on this path, with no reliability: the floor under any transport built on it.
 * The sockets are unconnected and the payload is copied once a side, as such a transport's must be.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define PORT 7472
#define DATAGRAM 1472
#define PAYLOAD (DATAGRAM - sizeof(struct header))
#define SEGMENTS 44 /* as many datagrams as one GSO send holds */
#define RECEIVE_BATCH 16
#define SOCKET_BUFFER (4 << 20)
#define PATIENCE_NS (5 * NS_PER_S)
#define PING_AGAIN_NS (100 * NS_PER_MS) /* the server may not have been listening yet */
#define AGAIN_NS (10 * NS_PER_MS) /* before asking again, should a datagram be lost after all */

enum {
	PING,
	DATA,
	ASK,
	STOP
};

/* A ping is its first 8 bytes. */
struct header {
	uint64_t type;
	uint64_t position; /* bytes sent so far; in an answer, the most that the server has seen */
	uint64_t amount;   /* where DATA goes in the user's buffer; in an answer, bytes received */
};

struct side {
	int fd;
	struct sockaddr_in peer;
	char *user;
	size_t size;
	uint64_t window; /* bytes in flight that the socket buffer is sure to hold */
	struct header progress;
	uint64_t reported; /* server: the position of its last answer. Client: bytes sent */
};

static struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		fail("\"%s\" is not an IPv4 address", text);
	return address;
}

static void set_option(int fd, int level, int option, int value)
{
	must_sys(setsockopt(fd, level, option, &value, sizeof(value)), "setsockopt");
}

static void open_side(struct side *side, const char *local, const char *peer, size_t size)
{
	struct sockaddr_in own = parse_address(local);
	socklen_t length = sizeof(int);
	int granted;

	*side = (struct side){ .peer = parse_address(peer), .size = size };
	side->user = memset(must_alloc(size, 1), 1, size);
	side->fd = (int)must_sys(socket(AF_INET, SOCK_DGRAM, 0), "socket");
	set_option(side->fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
	set_option(side->fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER);
	set_option(side->fd, SOL_UDP, UDP_GRO, 1);
	set_option(side->fd, SOL_UDP, UDP_SEGMENT, DATAGRAM);
	must_sys(getsockopt(side->fd, SOL_SOCKET, SO_RCVBUF, &granted, &length), "getsockopt");
	side->window = (uint64_t)granted / 4; /* the kernel charges its own overhead too */
	must_sys(bind(side->fd, (struct sockaddr *)&own, sizeof(own)), "bind");
}

static void put(const struct side *side, const void *data, size_t length)
{
	if (sendto(side->fd, data, length, 0, (const struct sockaddr *)&side->peer,
		   sizeof(side->peer)) < 0 &&
	    errno != ENOBUFS)
		must_sys(-1, "sendto");
}

/* Spins for one small datagram, and returns false if none comes in time. */
static bool get(const struct side *side, struct header *header, uint64_t limit_ns)
{
	uint64_t deadline_ns = 0;

	for (unsigned spins = 1; recv(side->fd, header, sizeof(*header), MSG_DONTWAIT) < 0;
	     spins++) {
		if (spins % 256)
			continue;
		if (!deadline_ns)
			deadline_ns = now_ns() + limit_ns;
		if (now_ns() > deadline_ns)
			return false;
	}
	return true;
}

static void echo(const struct side *side)
{
	struct header ping;

	while (get(side, &ping, PATIENCE_NS) && ping.type != STOP)
		put(side, &ping, sizeof(ping.type));
}

/* Returns microseconds for half a round trip. */
static double ping_for(struct side *side, uint64_t duration_ns)
{
	uint64_t started_ns = now_ns(), elapsed_ns, count = 0;
	struct header ping = { PING, 0, 0 };

	do {
		do
			put(side, &ping, sizeof(ping.type));
		while (!get(side, &ping, PING_AGAIN_NS));
		count++;
	} while ((elapsed_ns = now_ns() - started_ns) < duration_ns);
	return (double)elapsed_ns / 2000 / (double)count;
}

/* Returns false on STOP. */
static bool absorb(struct side *side, const char *data, size_t length)
{
	struct header header = { DATA, 0, 0 };

	for (size_t at = 0; at + sizeof(header) <= length; at += DATAGRAM) {
		size_t payload = (length - at < DATAGRAM ? length - at : DATAGRAM) - sizeof(header);

		memcpy(&header, data + at, sizeof(header));
		if (header.amount > side->size || payload > side->size - header.amount)
			fail("a datagram does not fit the buffer; give both sides the same size");
		memcpy(side->user + header.amount, data + at + sizeof(header), payload);
		side->progress.position = header.position;
		side->progress.amount += payload;
	}
	if (header.type == ASK || side->progress.position - side->reported >= side->window / 4) {
		side->reported = side->progress.position;
		put(side, &side->progress, sizeof(side->progress));
	}
	return header.type != STOP;
}

static void sink(struct side *side)
{
	static char buffers[RECEIVE_BATCH][1 << 16];
	struct mmsghdr messages[RECEIVE_BATCH];
	struct iovec segments[RECEIVE_BATCH];

	for (int i = 0; i < RECEIVE_BATCH; i++) {
		segments[i] = (struct iovec){ buffers[i], sizeof(buffers[i]) };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &segments[i], .msg_iovlen = 1 };
	}
	for (;;) {
		int count = recvmmsg(side->fd, messages, RECEIVE_BATCH, MSG_DONTWAIT, NULL);

		for (int i = 0; i < count; i++)
			if (!absorb(side, buffers[i], messages[i].msg_len))
				return;
	}
}

/* Only a send's last datagram may be short, so one that would overrun the buffer wraps early. */
static void send_batch(struct side *side, uint64_t *offset)
{
	static char batch[SEGMENTS][DATAGRAM];

	for (int i = 0; i < SEGMENTS; i++, *offset += PAYLOAD) {
		if (*offset + PAYLOAD > side->size)
			*offset = 0;
		side->reported += PAYLOAD;
		memcpy(batch[i], &(struct header){ DATA, side->reported, *offset },
		       sizeof(struct header));
		memcpy(batch[i] + sizeof(struct header), side->user + *offset, PAYLOAD);
	}
	put(side, batch, sizeof(batch));
}

static void await_position(struct side *side, uint64_t position)
{
	while (side->progress.position < position)
		if (!get(side, &side->progress, AGAIN_NS))
			put(side, &(struct header){ ASK, side->reported, 0 },
			    sizeof(struct header));
}

/* Returns megabytes a second that arrived. */
static double send_for(struct side *side, uint64_t duration_ns)
{
	uint64_t started_ns = now_ns(), before = side->progress.amount, offset = 0;

	do {
		send_batch(side, &offset);
		if (side->reported > side->window)
			await_position(side, side->reported - side->window);
	} while (now_ns() - started_ns < duration_ns);
	put(side, &(struct header){ ASK, side->reported, 0 }, sizeof(struct header));
	await_position(side, side->reported);
	return 1000 * (double)(side->progress.amount - before) / (double)(now_ns() - started_ns);
}

static void measure(struct side *side, double (*run)(struct side *, uint64_t), const char *key,
		    uint64_t duration_ns)
{
	run(side, duration_ns / 4);
	printf("{\"%s\":%g}\n", key, run(side, duration_ns));
	put(side, &(struct header){ STOP, 0, 0 }, sizeof(struct header));
}

int main(int argc, char **argv)
{
	static struct side side;
	uint64_t duration_ns;
	bool server, bulk;

	if (argc != 6 || (strcmp(argv[1], "server") != 0 && strcmp(argv[1], "client") != 0))
		fail("usage: udp-floor server|client LOCAL PEER SIZE SECONDS\n"
		     "A SIZE of 8 measures latency; from %zu, bandwidth out of and into a buffer "
		     "that large.",
		     PAYLOAD);
	server = !strcmp(argv[1], "server");
	bulk = strcmp(argv[4], "8") != 0;
	duration_ns = number_parse_seconds(argv[5], "SECONDS");
	fail_after(2 * duration_ns + PATIENCE_NS);
	open_side(&side, argv[2], argv[3],
		  bulk ? number_parse(argv[4], PAYLOAD, 1 << 30, "SIZE") : 8);
	if (!server)
		measure(&side, bulk ? send_for : ping_for, bulk ? "mb_per_s" : "mean_us",
			duration_ns);
	else if (bulk)
		sink(&side);
	else
		echo(&side);
	return 0;
}
