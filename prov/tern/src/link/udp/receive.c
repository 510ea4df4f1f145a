/* The udp link's receiving side. */
#include <time.h>

#include <linux/errqueue.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

/*
 * recvfrom is the cheapest call, but tells neither ECN marks nor the time of arrival. It is used
 * while neither matters: datagrams are small, come singly, and cannot have waited for long.
 * Without it, the latency of small messages on one host is 13% higher.
 */
#define LIGHT_POLL_GAP_NS (50 * TERN_US)
#define LIGHT_CALLS 3

/* A socket that was empty so recently rarely holds two datagrams: do not look for a second. */
#define JUST_EMPTY_NS (2 * TERN_US)

/* Beside a dedicated socket, a quiet shared one is polled about once a round trip. */
#define SHARED_POLL_GAP_NS (6 * TERN_US)

/* Enough for one recvmmsg to copy a full batch. */
#define RECEIVE_CALL_NS (200 * TERN_US)

/* Errors read in one receive call, of which only some become items. */
#define ERRORS_PER_CALL 64

_Static_assert(TERN_UDP_RX_BYTES / TERN_UDP_RX_SLOTS_GRO >= 65536, "a slot holds what GRO joins");
_Static_assert(TERN_UDP_RX_BYTES / TERN_UDP_RX_SLOTS > TERN_DATAGRAM_MAX, "or any one datagram");

void tern_udp_receive_init(struct tern_udp *udp)
{
	udp->rx_slots = udp->link.gro ? TERN_UDP_RX_SLOTS_GRO : TERN_UDP_RX_SLOTS;
	udp->rx_slot_bytes = TERN_UDP_RX_BYTES / udp->rx_slots / 64 * 64;
	for (uint32_t i = 0; i < udp->rx_slots; i++) {
		udp->iovs[i].iov_base = udp->rx_buf + i * udp->rx_slot_bytes;
		udp->iovs[i].iov_len = udp->rx_slot_bytes;
		udp->items[i].data = udp->iovs[i].iov_base;
		/* The kernel writes a sender's name in what is already our canonical form. */
		udp->messages[i].msg_hdr = (struct msghdr){
			.msg_name = &udp->items[i].from,
			.msg_namelen = udp->link.name_len,
			.msg_iov = &udp->iovs[i],
			.msg_iovlen = 1,
			.msg_control = &udp->controls[i],
			.msg_controllen = sizeof(udp->controls[i]),
		};
	}
}

static bool reports_closed_port(struct msghdr *message)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		struct sock_extended_err error;

		if ((c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_RECVERR) ||
		    (c->cmsg_level == IPPROTO_IPV6 && c->cmsg_type == IPV6_RECVERR)) {
			memcpy(&error, CMSG_DATA(c), sizeof(error));
			return error.ee_errno == ECONNREFUSED;
		}
	}
	return false;
}

/* Every other error is just loss, but must be read too, or the socket would stay readable. */
static uint32_t receive_errors(struct tern_udp *udp, struct tern_udp_socket *socket)
{
	uint32_t count = 0;

	socket->errors_recent = true;
	for (int i = 0; i < ERRORS_PER_CALL && count < udp->rx_slots; i++) {
		struct tern_rx *item = &udp->items[count];
		_Alignas(struct cmsghdr) char control[256];
		union tern_sockaddr to;
		struct msghdr message = {
			.msg_name = &to,
			.msg_namelen = sizeof(to),
			.msg_iov = &udp->iovs[count],
			.msg_iovlen = 1,
			.msg_control = control,
			.msg_controllen = sizeof(control),
		};
		ssize_t len = syscall(SYS_recvmsg, socket->fd, &message, MSG_ERRQUEUE);

		if (len < 0) {
			socket->errors_queued = errno == EINTR;
			break;
		}
		if (reports_closed_port(&message) &&
		    tern_inet_canonical(udp->device, &to, message.msg_namelen, &item->from)) {
			item->len = len;
			item->flags = TERN_RX_FROM | TERN_RX_PORT_CLOSED;
			item->waited_ns = 0;
			count++;
		}
	}
	return count;
}

static void on_failed_receive(struct tern_udp *udp, struct tern_udp_socket *socket,
			      struct tern_rx_batch *batch)
{
	if (tern_likely(errno == EAGAIN)) {
		batch->drained = true;
		socket->errors_recent = false;
		if (socket->light_calls || socket->read_one_small)
			socket->light_calls = LIGHT_CALLS;
	} else if (errno != EINTR) {
		socket->errors_queued = true;
		batch->count = receive_errors(udp, socket);
	}
}

static void receive_one(struct tern_udp *udp, struct tern_udp_socket *socket,
			struct tern_rx_batch *batch)
{
	struct tern_rx *item = &udp->items[0];
	socklen_t name_len = udp->link.name_len;
	long len = syscall(SYS_recvfrom, socket->fd, udp->rx_buf, (size_t)udp->rx_slot_bytes,
			   MSG_TRUNC, &item->from, &name_len);

	if (len < 0) {
		on_failed_receive(udp, socket, batch);
		return;
	}
	item->len = len > udp->rx_slot_bytes ? 0 : len;
	item->flags = TERN_RX_FROM;
	item->waited_ns = 0;
	batch->count = 1;
	socket->read_one_small = false;
	socket->light_calls = len < TERN_DATAGRAM_MIN ? socket->light_calls - 1 : 0;
}

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * TERN_SECOND + (uint64_t)time.tv_nsec;
}

static void read_controls(struct tern_udp *udp, struct msghdr *message, uint64_t wall_ns,
			  struct tern_rx *item)
{
	int traffic_class = 0;
	struct timespec arrival;

	item->waited_ns = 0;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_TIMESTAMPNS) {
			memcpy(&arrival, CMSG_DATA(c), sizeof(arrival));
			item->waited_ns = tern_excess(wall_ns, nanoseconds(arrival));
		} else if (c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_TOS) {
			traffic_class = *CMSG_DATA(c);
		} else if (c->cmsg_level == IPPROTO_IPV6 && c->cmsg_type == IPV6_TCLASS) {
			memcpy(&traffic_class, CMSG_DATA(c), sizeof(traffic_class));
		} else if (udp->link.aliases && c->cmsg_level != IPPROTO_UDP) {
			item->local = tern_udp_read_alias(udp, c);
		}
	}
	item->flags = TERN_RX_FROM;
	if (IPTOS_ECN(traffic_class) == IPTOS_ECN_CE)
		item->flags |= TERN_RX_CONGESTED;
}

static void receive_many(struct tern_udp *udp, struct tern_udp_socket *socket, uint32_t slots,
			 uint64_t now_ns, struct tern_rx_batch *batch)
{
	long count = syscall(SYS_recvmmsg, socket->fd, udp->messages, slots, 0, NULL);
	struct timespec wall;
	uint64_t wall_ns;

	if (count <= 0) {
		on_failed_receive(udp, socket, batch);
		return;
	}
	/* Arrivals are stamped by the wall clock. */
	clock_gettime(CLOCK_REALTIME, &wall);
	wall_ns = nanoseconds(wall);

	for (long i = 0; i < count; i++) {
		struct msghdr *message = &udp->messages[i].msg_hdr;
		struct tern_rx *item = &udp->items[i];

		/* What is left of an oversized datagram must not pass for a whole one. */
		item->len = message->msg_flags & MSG_TRUNC ? 0 : udp->messages[i].msg_len;
		read_controls(udp, message, wall_ns, item);
		/* This bounds the harm when someone sets the wall clock. */
		item->waited_ns = tern_min(
			item->waited_ns, tern_excess(now_ns, socket->drained_ns) + RECEIVE_CALL_NS);
		message->msg_controllen = sizeof(udp->controls[i]);
	}
	batch->count = count;
	/* An ICMP error also cuts a batch short, and those come in bursts. */
	batch->drained = count < slots && !socket->errors_recent;
	socket->read_one_small = count == 1 && udp->items[0].len < TERN_DATAGRAM_MIN;
	/* With one slot, only the next call shows whether it came singly. */
	socket->light_calls = socket->read_one_small && slots > 1 ? LIGHT_CALLS : 0;
}

static void receive_from(struct tern_udp *udp, struct tern_udp_socket *socket, uint64_t now_ns,
			 struct tern_rx_batch *batch)
{
	bool light = socket->light_calls && now_ns - socket->polled_ns < LIGHT_POLL_GAP_NS &&
		     !udp->link.aliases;
	bool just_empty = now_ns - socket->drained_ns < JUST_EMPTY_NS;

	*batch = (struct tern_rx_batch){ .items = udp->items };
	/* Errors and datagrams take turns, so that neither starves the other. */
	if (tern_unlikely(socket->errors_queued) && !socket->errors_had_turn) {
		batch->count = receive_errors(udp, socket);
		socket->errors_had_turn = true;
		if (batch->count)
			return;
	}

	socket->errors_had_turn = false;
	socket->polled_ns = now_ns;
	if (light)
		receive_one(udp, socket, batch);
	else
		receive_many(udp, socket, just_empty ? 1 : udp->rx_slots, now_ns, batch);
	if (batch->drained)
		socket->drained_ns = now_ns;
}

/* One call reads datagrams from one socket only, and the two take turns when both have some. */
static void receive_from_both(struct tern_udp *udp, uint64_t now_ns, struct tern_rx_batch *batch)
{
	bool shared_due = now_ns - udp->shared.drained_ns >= SHARED_POLL_GAP_NS;
	bool shared = shared_due && !udp->shared_had_turn, both_drained = false;

	receive_from(udp, shared ? &udp->shared : &udp->dedicated, now_ns, batch);
	if (shared_due && !batch->count) {
		both_drained = batch->drained;
		shared = !shared;
		receive_from(udp, shared ? &udp->shared : &udp->dedicated, now_ns, batch);
	}
	udp->shared_had_turn = shared && batch->count;
	batch->drained &= both_drained;
}

/*
 * When the busy peer changes sockets, the old one is emptied first. Overtaken datagrams would be
 * taken for lost. False if it is empty now, and gave nothing.
 */
static bool hand_over(struct tern_udp *udp, uint64_t now_ns, struct tern_rx_batch *batch)
{
	bool drained;

	if (udp->dedicated_state == TERN_UDP_DEDICATED_DRAINING) {
		receive_from(udp, &udp->dedicated, now_ns, batch);
		drained = batch->drained && !udp->dedicated.errors_queued;
		if (drained)
			tern_udp_finish_release(udp);
	} else {
		receive_from(udp, &udp->shared, now_ns, batch);
		drained = batch->drained;
		udp->handover_calls = drained ? 0 : udp->handover_calls - 1;
	}
	batch->drained = false;
	return batch->count || !drained;
}

void tern_udp_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct tern_udp *udp = tern_udp_of(link);

	if (tern_unlikely(link->backlogged || udp->spare.fd >= 0))
		tern_udp_retry_backlog(udp, now_ns);
	if (tern_unlikely(udp->port_sweep_ns))
		tern_udp_sweep_ports(udp, now_ns);
	if (tern_unlikely(udp->dedicated_state == TERN_UDP_DEDICATED_DRAINING ||
			  udp->handover_calls) &&
	    hand_over(udp, now_ns, batch))
		return;
	if (udp->dedicated_state == TERN_UDP_DEDICATED_OFF)
		receive_from(udp, &udp->shared, now_ns, batch);
	else
		receive_from_both(udp, now_ns, batch);
}
