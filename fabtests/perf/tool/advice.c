#include "tool/advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/statistics.h"

#define AMPLE_BUFFER_BYTES (UINT64_C(1) << 20) /* about a millisecond at 10 Gbit/s */
#define ETHERNET_DATAGRAM 1472
#define BULK_BYTES (UINT64_C(16) << 20) /* after this much, the path's size has been probed */
#define NOTABLE_LOSS 0.001
#define NOTABLE_LOST_PKTS 5

__attribute__((format(printf, 3, 4))) static void say(const struct advice_sink *sink,
						      const char *topic, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	sink->emit(sink->arg, topic, text);
}

static void advise_on_socket(const struct fi_tern_ep_stats *ep, const struct advice_sink *sink)
{
	if (ep->rx_capacity_bytes < AMPLE_BUFFER_BYTES)
		say(sink, "socket-buffer",
		    "The socket buffer holds only %" PRIu64 " KiB, which caps bandwidth. Run "
		    "`sysctl -w net.core.rmem_max=4194304 net.core.wmem_max=4194304`, and leave "
		    "FI_TERN_SOCKET_BUFFER unset.",
		    ep->rx_capacity_bytes >> 10);
	if (!ep->gso)
		say(sink, "gso",
		    "UDP segmentation (GSO) is off, so each datagram crosses the kernel alone. It "
		    "needs Linux 4.18, `ethtool -K INTERFACE tx on`, and FI_TERN_OFFLOAD unset.");
	if (!ep->gro)
		say(sink, "gro",
		    "UDP receive coalescing (GRO) is off, so each datagram is read alone. It needs "
		    "Linux 5.0, `ethtool -K INTERFACE gro on`, and FI_TERN_OFFLOAD unset.");
}

static void advise_on_mtu(const struct fi_tern_ep_stats *ep, const struct fi_tern_peer_stats *peer,
			  const struct advice_sink *sink)
{
	if (peer->tx_bytes < BULK_BYTES)
		return;
	if (peer->datagram_size < ep->max_datagram)
		say(sink, "mtu",
		    "Datagrams stop at %" PRIu64 " bytes, though this interface allows %" PRIu64
		    ". Give the other host, and every switch and tunnel between, the same MTU.",
		    peer->datagram_size, ep->max_datagram);
	else if (ep->max_datagram <= ETHERNET_DATAGRAM)
		say(sink, "mtu",
		    "The MTU limits datagrams to %" PRIu64 " bytes. If the whole network takes "
		    "jumbo frames, `ip link set INTERFACE mtu 9000` lowers the cost of bulk data.",
		    ep->max_datagram);
}

static void advise_on_loss(const struct fi_tern_ep_stats *ep, const struct advice_sink *sink)
{
	double lost = (double)ep->resent_pkts - (double)ep->spurious_pkts;

	if (lost >= NOTABLE_LOST_PKTS && lost >= NOTABLE_LOSS * (double)ep->tx_pkts)
		say(sink, "loss",
		    "%.2f%% of the packets sent were lost and resent. Look for drops in `ip -s "
		    "link`, `nstat -az UdpRcvbufErrors` and the switches' counters, and see that "
		    "FI_TERN_FAULTS is unset.",
		    100 * lost / (double)ep->tx_pkts);
	if (ep->send_errors)
		say(sink, "send-errors",
		    "This host refused to send %" PRIu64 " datagrams. Check its firewall's output "
		    "rules and its routes.",
		    ep->send_errors);
}

static void advise_on_paths(const struct fi_tern_ep_stats *ep,
			    const struct fi_tern_peer_stats *peer, const struct advice_sink *sink)
{
	if (ep->failovers || peer->failed_paths)
		say(sink, "failed-path",
		    "Paths fell silent %" PRIu64 " times, and %" PRIu64 " do not answer now. Check "
		    "each rail's cable, and that its routes, rp_filter and firewall let UDP in.",
		    ep->failovers, peer->failed_paths);
	else if (peer->paths > ep->rails)
		say(sink, "paths",
		    "One flow did not fill the network, so tern uses %" PRIu64 ". FI_TERN_PATHS "
		    "limits them.",
		    peer->paths);
}

void advice_on_path(struct fabric *fabric, const struct advice_sink *sink)
{
	struct fi_tern_peer_stats peer;
	struct fi_tern_ep_stats ep;

	if (!statistics_of_endpoint(fabric, &ep))
		return;
	if (ep.local_peers) {
		say(sink, "shared-memory",
		    "Both sides are on one host, and talk through shared memory. FI_TERN_SHM=off "
		    "measures the network path.");
		return;
	}
	if (ep.interface_advice[0])
		say(sink, "interface", "%s", ep.interface_advice);
	if (!strcmp(ep.link, "udp")) {
		advise_on_socket(&ep, sink);
		if (statistics_of_first_peer(fabric, &peer))
			advise_on_mtu(&ep, &peer, sink);
	}
	if (statistics_of_first_peer(fabric, &peer))
		advise_on_paths(&ep, &peer, sink);
	advise_on_loss(&ep, sink);
}

void advice_on_failure(struct fabric *fabric, const struct advice_sink *sink)
{
	struct fi_tern_ep_stats ep;

	if (!statistics_of_endpoint(fabric, &ep) || ep.connects || ep.drop_auth || ep.drop_version)
		return;
	say(sink, "blocked",
	    "TCP reaches the other host, but no tern connection was made with %s (%" PRIu64
	    " datagrams sent, %" PRIu64 " received). A firewall may be blocking UDP: set "
	    "FI_TERN_PORT_RANGE=MIN-MAX on both hosts, and open those ports both ways.",
	    ep.address, ep.tx_pkts, ep.rx_pkts);
}
