/* The udp link's sending side. */
#include <netinet/udp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

/* A failure may be another peer's ICMP error, which that failure clears; more may be on the way. */
#define SEND_ATTEMPTS 4

/* Room for a segment size and a source address. */
union controls {
	char bytes[CMSG_SPACE(sizeof(uint16_t)) + CMSG_SPACE(sizeof(struct in6_pktinfo))];
	struct cmsghdr header;
};

static uint32_t unsent(const struct tern_udp *udp)
{
	return udp->tx_count - udp->tx_next;
}

/* A send that names its destination looks up a route, even on a connected socket. */
static struct tern_addr *name_for(struct tern_udp *udp, const struct tern_udp_socket *socket)
{
	return socket == &udp->dedicated ? NULL : &udp->tx_to;
}

/* The three ways to send each return how many datagrams left, or -1 with errno. */

static long send_last(struct tern_udp *udp, struct tern_udp_socket *socket)
{
	long ret = syscall(SYS_sendto, socket->fd, udp->tx_buf + udp->tx_next * udp->reserved_size,
			   (size_t)udp->tx_last_size, 0, name_for(udp, socket), udp->link.name_len);

	return ret < 0 ? ret : 1;
}

static struct msghdr message_of(struct tern_udp *udp, const struct tern_udp_socket *socket,
				struct iovec *iov, uint32_t first, uint32_t count)
{
	iov->iov_base = udp->tx_buf + first * udp->reserved_size;
	iov->iov_len = (count - 1) * udp->reserved_size +
		       (first + count == udp->tx_count ? udp->tx_last_size : udp->reserved_size);
	return (struct msghdr){
		.msg_name = name_for(udp, socket),
		.msg_namelen = udp->link.name_len,
		.msg_iov = iov,
		.msg_iovlen = 1,
	};
}

static long send_segmented(struct tern_udp *udp, struct tern_udp_socket *socket)
{
	uint16_t segment = udp->reserved_size;
	union controls controls = { 0 };
	struct iovec iov;
	struct msghdr message = message_of(udp, socket, &iov, udp->tx_next, unsent(udp));

	controls.header.cmsg_len = CMSG_LEN(sizeof(segment));
	controls.header.cmsg_level = IPPROTO_UDP;
	controls.header.cmsg_type = UDP_SEGMENT;
	memcpy(controls.bytes + CMSG_LEN(0), &segment, sizeof(segment));
	message.msg_control = &controls;
	message.msg_controllen = CMSG_SPACE(sizeof(segment));
	if (udp->link.aliases)
		message.msg_controllen += tern_udp_write_alias(
			udp, (struct cmsghdr *)(controls.bytes + message.msg_controllen));
	return syscall(SYS_sendmsg, socket->fd, &message, 0) < 0 ? -1 : (long)unsent(udp);
}

static long send_plain(struct tern_udp *udp, struct tern_udp_socket *socket)
{
	struct mmsghdr messages[TERN_UDP_TX_DATAGRAMS];
	struct iovec iovs[TERN_UDP_TX_DATAGRAMS];
	union controls controls = { 0 };
	size_t controls_len = udp->link.aliases ? tern_udp_write_alias(udp, &controls.header) : 0;
	long sent;

	for (uint32_t i = 0; i < unsent(udp); i++) {
		messages[i] = (struct mmsghdr){
			.msg_hdr = message_of(udp, socket, &iovs[i], udp->tx_next + i, 1),
		};
		messages[i].msg_hdr.msg_control = &controls;
		messages[i].msg_hdr.msg_controllen = controls_len;
	}
	sent = syscall(SYS_sendmmsg, socket->fd, messages, unsent(udp), 0);
	/* sendmmsg swallows the error that stops it part of the way. */
	if (sent != (long)unsent(udp))
		socket->errors_queued = true;
	return sent;
}

static void lose(struct tern_udp *udp, uint32_t count, int error)
{
	char to[TERN_DEVICE_NAME_MAX];

	udp->tx_next += count;
	udp->link.send_errors += count;
	/* A full queue and a probe that is too large are everyday events. */
	if (error == ENOBUFS || error == EMSGSIZE)
		return;
	tern_device_format(udp->device, &udp->tx_to, to, sizeof(to));
	TERN_WARN_SPARSE(FI_LOG_EP_DATA, "cannot send to %s: %s\n", to, strerror(error));
}

static struct tern_udp_socket *socket_for_batch(struct tern_udp *udp)
{
	struct tern_udp_socket *port = tern_unlikely(udp->tx_port) ? tern_udp_port(udp) : NULL;

	if (port)
		return port;
	if (udp->dedicated_state == TERN_UDP_DEDICATED_ON && tern_udp_sends_to_busy_peer(udp))
		return &udp->dedicated;
	return tern_likely(udp->spare.fd < 0) ? &udp->shared : &udp->spare;
}

void tern_udp_flush(struct tern_udp *udp)
{
	struct tern_udp_socket *socket = socket_for_batch(udp);
	int attempts = 0, gso_error = 0;

	if (tern_unlikely(socket->unmarked != udp->tx_unmarked))
		tern_udp_set_marking(udp, socket, !udp->tx_unmarked);
	udp->link.backlogged = false;
	while (unsent(udp)) {
		bool segmented = udp->tx_segmented && !gso_error && unsent(udp) > 1;
		long sent = segmented				   ? send_segmented(udp, socket)
			    : unsent(udp) > 1 || udp->link.aliases ? send_plain(udp, socket)
								   : send_last(udp, socket);
		int error;

		if (tern_likely(sent > 0)) {
			/* EINVAL also means "too large", but then a plain one would fail too. */
			if (tern_unlikely(gso_error && udp->tx_segmented)) {
				udp->link.gso = udp->tx_segmented = false;
				TERN_UNCANCELLED(FI_WARN_ONCE(
					&tern_provider, FI_LOG_EP_DATA,
					"%s refuses GSO (%s): that route gets plain datagrams\n",
					udp->device->domain_name, strerror(gso_error)));
			}
			udp->tx_next += sent;
			udp->blocked_since_ns = 0;
			attempts = 0;
			continue;
		}

		error = errno;
		if (error == EAGAIN) {
			udp->link.backlogged = true;
			return;
		}
		if (error == EINTR)
			continue;
		if (error == ENOBUFS || error == ENOMEM || error == EPERM) {
			/* These affect one send, and no ICMP error is reported as one of them. */
			lose(udp, segmented || (gso_error && udp->tx_segmented) ? unsent(udp) : 1,
			     error);
			continue;
		}
		socket->errors_queued = true;
		if (segmented && (error == EIO || error == EINVAL))
			gso_error = error;
		else if (++attempts == SEND_ATTEMPTS)
			lose(udp, unsent(udp), error);
	}
}

bool tern_udp_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	struct tern_udp *udp = tern_udp_of(link);

	if (tern_unlikely(link->backlogged)) {
		tern_udp_flush(udp);
		if (link->backlogged)
			return false;
	}
	udp->reserved_size = size;
	batch->buf = udp->tx_buf;
	batch->stride = size;
	batch->count = size <= TERN_UDP_TX_BYTES / TERN_UDP_TX_DATAGRAMS ? TERN_UDP_TX_DATAGRAMS
									 : TERN_UDP_TX_BYTES / size;
	return true;
}

void tern_udp_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
		   uint32_t last_size)
{
	struct tern_udp *udp = tern_udp_of(link);
	bool segmented = udp->has_gso && !dest->refuses_gso && !dest->unbatched;

	udp->tx_to = dest->addr;
	udp->tx_port = dest->port;
	udp->tx_alias = dest->local;
	udp->tx_unmarked = dest->unmarked;
	udp->tx_segmented = segmented;
	udp->tx_next = 0;
	udp->tx_count = count;
	udp->tx_last_size = last_size;
	tern_udp_count_send(udp);
	tern_udp_flush(udp);
	if (tern_unlikely(segmented != udp->tx_segmented))
		dest->refuses_gso = true;
}
