/* Opening and closing the udp link, which is bound to one interface's address. */
#include "link/udp/udp.h"

#include <netinet/udp.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/interface.h"
#include "util/log.h"

#define TX_BUFFER_BYTES ((size_t)65536)
#define BUFFER_BYTES (TX_BUFFER_BYTES + TERN_UDP_RX_BYTES)

static void enable_offloads(struct tern_link *link)
{
	/* A kernel without GSO would ignore the control message, and send one huge datagram. */
	link->gso = tern_udp_of(link)->has_gso =
		tern_udp_set_option(link->fd, IPPROTO_UDP, UDP_SEGMENT, 0);
	if (!link->gso)
		FI_WARN_ONCE(&tern_provider, FI_LOG_EP_CTRL,
			     "the kernel refuses GSO: sending plain datagrams\n");
	link->gro = tern_udp_set_option(link->fd, IPPROTO_UDP, UDP_GRO, 1);
	if (!link->gro)
		FI_WARN_ONCE(&tern_provider, FI_LOG_EP_CTRL,
			     "the kernel refuses GRO: receiving plain datagrams\n");
}

static int try_bind(void *context, const struct tern_addr *addr)
{
	struct tern_udp *udp = context;
	union tern_sockaddr name = { *addr };
	socklen_t len = udp->link.name_len;

	if (bind(udp->link.fd, &name.any, len) || getsockname(udp->link.fd, &name.any, &len))
		return -errno;
	tern_inet_canonical(udp->device, &name, len, &udp->bound);
	udp->link.name = udp->bound;
	if (!tern_inet_is_wildcard(addr))
		return 0;
	udp->link.name = tern_inet_with_port_of(&udp->device->addr, &udp->bound);
	return tern_udp_enable_aliases(udp) ? 0 : -errno;
}

static int open_shared_socket(struct tern_udp *udp, bool offload)
{
	struct tern_link *link = &udp->link;
	int fd = link->fd = udp->shared.fd = tern_udp_open_socket(udp);

	if (fd < 0 || !(link->rx_capacity_bytes = tern_inet_rx_capacity(fd))) {
		int error = fd < 0 ? -fd : errno;

		TERN_WARN(FI_LOG_EP_CTRL, "cannot set up a UDP socket: %s\n", strerror(error));
		return -error;
	}
	/* The kernel grants no more than net.core.rmem_max and wmem_max, silently. */
	if (link->rx_capacity_bytes < udp->socket_buffer_bytes * 0.9)
		TERN_INFO(FI_LOG_EP_CTRL,
			  "net.core.rmem_max limits the socket to %u bytes of datagrams, not %u\n",
			  link->rx_capacity_bytes, udp->socket_buffer_bytes);
	if (offload)
		enable_offloads(link);
	return 0;
}

/* Mapped, and kept off huge pages, so that only the pages that datagrams reach are resident. */
static int map_buffers(struct tern_udp *udp)
{
	uint8_t *buffers = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffers == MAP_FAILED)
		return -FI_ENOMEM;
	madvise(buffers, BUFFER_BYTES, MADV_NOHUGEPAGE);
	udp->tx_buf = buffers;
	udp->rx_buf = buffers + TX_BUFFER_BYTES;
	return 0;
}

static bool udp_import(struct tern_link *link, const void *name, size_t len, struct tern_addr *addr)
{
	return !tern_device_import(tern_udp_of(link)->device, name, len, addr);
}

/* A socket address needs no route. */
static void udp_forget(struct tern_link *link, struct tern_dest *dest)
{
	dest->route = 0;
}

static bool udp_arm(struct tern_link *link)
{
	struct tern_udp *udp = tern_udp_of(link);

	tern_udp_release(udp);
	return udp->dedicated_state == TERN_UDP_DEDICATED_OFF && !udp->shared.errors_queued;
}

static void udp_close(struct tern_link *link)
{
	struct tern_udp *udp = tern_udp_of(link);

	if (link->backlogged)
		tern_udp_flush(udp);
	tern_udp_close_spare(udp);
	tern_udp_sweep_ports(udp, TERN_NEVER);
	if (udp->dedicated.fd >= 0)
		close(udp->dedicated.fd);
	if (link->fd >= 0)
		close(link->fd);
	if (udp->tx_buf)
		munmap(udp->tx_buf, BUFFER_BYTES);
	free(udp);
}

static void udp_abandon(struct tern_link *link)
{
	const struct tern_udp *udp = tern_udp_of(link);

	tern_inet_close_inherited(udp->dedicated.fd, &udp->bound);
	tern_inet_close_inherited(udp->spare.fd, &udp->bound);
	tern_inet_close_inherited(link->fd, &udp->bound);
}

static const struct tern_link_ops udp_ops = {
	.reserve = tern_udp_reserve,
	.send = tern_udp_send,
	.receive = tern_udp_receive,
	.import = udp_import,
	.forget = udp_forget,
	.arm = udp_arm,
	.close = udp_close,
	.abandon = udp_abandon,
};

static int udp_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		    struct tern_link **link)
{
	struct tern_udp *udp = calloc(1, sizeof(*udp));
	int ret;

	if (!udp)
		return -FI_ENOMEM;
	udp->device = &domain->device;
	udp->dscp = dscp;
	udp->socket_buffer_bytes = tern_min(domain->settings.socket_buffer_bytes, INT32_MAX / 2);
	udp->dedicated.fd = udp->spare.fd = -1;
	for (size_t i = 0; i < TERN_SOURCE_PORTS; i++)
		udp->ports[i].fd = -1;
	/* Older kernels ignore the pin once a socket is connected. */
	udp->dedicated_refused = udp->pinned = domain->pinned;
	udp->link.host_mask = tern_inet_mask(udp->device, 128);
	udp->link.has_ports = udp->link.uncancellable = true;
	udp->link.ops = &udp_ops;
	udp->link.name_len = domain->device.name_len;
	udp->link.max_datagram = domain->device.max_datagram;
	udp->link.fd_always_armed = true;

	ret = open_shared_socket(udp, domain->settings.offload);
	if (!ret)
		ret = map_buffers(udp);
	if (!ret)
		ret = tern_inet_bind(domain, local, try_bind, udp);
	if (ret) {
		udp_close(&udp->link);
		return ret;
	}
	tern_udp_receive_init(udp);
	*link = &udp->link;
	return 0;
}

static const struct tern_link_class udp_class = {
	.names = &tern_inet_names,
	.domain_size = sizeof(struct tern_link_domain),
	.open = udp_open,
};

static int list_interface(struct tern_listing *listing, struct tern_interface *interface)
{
	struct tern_device_aliases aliases = {
		.interface = interface->device.domain_name,
		.host = &interface->host,
	};

	interface->device.class = &udp_class;
	interface->device.takes_wildcard = !listing->filter_count;
	return tern_listing_add(listing, &interface->device, &aliases, interface->rank);
}

int tern_udp_list(struct tern_listing *listing)
{
	struct tern_interface *interfaces = NULL;
	size_t count = 0;
	int ret = tern_interface_list(&interfaces, &count);

	for (size_t i = 0; i < count && !ret; i++)
		ret = list_interface(listing, &interfaces[i]);
	free(interfaces);
	return ret;
}
