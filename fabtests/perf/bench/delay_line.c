/*
 * A long link, for kernels without netem: two TUN devices, and between them in each direction a
 * drop-tail queue, a rate limit and a delay. The queue holds one round trip's worth of data.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define PACKET_MAX 1500
#define RING_PACKETS 32768 /* past this many on the way, more are dropped */
#define READ_BATCH 64	   /* then due packets get their turn */
#define TICK_NS 100000	   /* the shortest sleep: one wake-up for each packet would cost a core */

struct packet {
	uint64_t due_ns;
	size_t length;
	char data[PACKET_MAX];
};

struct direction {
	int in, out;
	uint64_t free_ns; /* when all that is queued has left */
	uint64_t head, tail;
	struct packet ring[RING_PACKETS];
};

struct link {
	uint64_t delay_ns, mbit_per_s;
	struct direction directions[2];
};

static int open_tun(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	int fd = (int)must_sys(open("/dev/net/tun", O_RDWR | O_NONBLOCK), "/dev/net/tun");

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	must_sys(ioctl(fd, TUNSETIFF, &request), name);
	return fd;
}

/* Returns how many packets it read. */
static int admit(const struct link *link, struct direction *way, uint64_t now)
{
	int count = 0;

	if (way->free_ns < now)
		way->free_ns = now;
	for (; count < READ_BATCH; count++) {
		/* One entry always stays free, so a packet can be read before it is judged. */
		struct packet *packet = &way->ring[way->tail % RING_PACKETS];
		ssize_t length = read(way->in, packet->data, sizeof(packet->data));

		if (length <= 0)
			break;
		if (way->free_ns - now > 2 * link->delay_ns ||
		    way->tail - way->head == RING_PACKETS - 1)
			continue;
		packet->length = (size_t)length;
		way->free_ns += packet->length * 8000 / link->mbit_per_s;
		packet->due_ns = way->free_ns + link->delay_ns;
		way->tail++;
	}
	return count;
}

static void deliver(struct direction *way, uint64_t now)
{
	for (; way->head != way->tail; way->head++) {
		const struct packet *packet = &way->ring[way->head % RING_PACKETS];

		if (packet->due_ns > now)
			break;
		if (write(way->out, packet->data, packet->length) < 0)
			continue; /* the device is down, so the packet is lost */
	}
}

static _Noreturn void carry(struct link *link)
{
	struct direction *there = &link->directions[0], *back = &link->directions[1];
	struct pollfd fds[2] = { { there->in, POLLIN, 0 }, { back->in, POLLIN, 0 } };

	for (;;) {
		uint64_t now = now_ns();
		int admitted = admit(link, there, now) + admit(link, back, now);

		deliver(there, now);
		deliver(back, now);
		if (admitted >= READ_BATCH)
			continue;
		if (there->head != there->tail || back->head != back->tail)
			nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
		else if (poll(fds, 2, -1) > 0 && (fds[0].revents | fds[1].revents) & POLLERR)
			nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS },
				  NULL); /* not up yet */
	}
}

int main(int argc, char **argv)
{
	struct link *link = must_alloc(1, sizeof(*link));

	if (argc != 5)
		fail("usage: delay-line DEVICE DEVICE ONE_WAY_MS MBIT_PER_S");
	link->delay_ns = number_parse(argv[3], 1, 1000, "ONE_WAY_MS") * NS_PER_MS;
	link->mbit_per_s = number_parse(argv[4], 1, 10000, "MBIT_PER_S");
	for (int i = 0; i < 2; i++)
		link->directions[i].in = link->directions[!i].out = open_tun(argv[1 + i]);
	/* A link that waits for a core stands still. Without the right to do this, carry on. */
	setpriority(PRIO_PROCESS, 0, -15);
	puts("ready");
	fflush(stdout);
	carry(link);
}
