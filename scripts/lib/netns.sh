# shellcheck shell=bash
# Private networks for tests and benchmarks. Nothing outside is reachable from them.

PATH=$PATH:/usr/sbin:/sbin

# shellcheck disable=SC2034 # for need_packages
NETNS_PACKAGES=(iproute2 ethtool nftables util-linux mount)

HOST_A=10.99.0.1
HOST_B=10.99.0.2

in_private_network() {
	[[ -n ${TERN_PRIVATE_NETWORK:-} ]]
}

# enter_private_network "$@": starts the calling script again, with these arguments, where only
# loopback exists. Returns in the new copy. Whatever that starts ends with it. Exported variables
# carry over, so: in_private_network || { install and build; }; enter_private_network "$@"
enter_private_network() {
	local unshare=(unshare --net --mount) own_pids=(--pid --kill-child --mount-proc)

	if in_private_network; then
		# The first process of a PID namespace gets only the signals that it handles.
		trap 'exit 130' INT
		trap 'exit 143' TERM
		# Criterion and MPI name files in /tmp by PID, which two runs at once must not share.
		(($$ != 1)) || { echo "$RANDOM" >/proc/sys/kernel/ns_last_pid || true; } 2>/dev/null
		ip link set lo up
		return
	fi
	"${unshare[@]}" true 2>/dev/null || unshare+=(--map-root-user)
	if ! "${unshare[@]}" true; then
		echo "Cannot make a network namespace: run as root, or allow user namespaces." >&2
		exit 1
	fi
	# Containers may forbid a new /proc.
	if "${unshare[@]}" "${own_pids[@]}" true 2>/dev/null; then
		unshare+=("${own_pids[@]}")
	fi
	TERN_PRIVATE_NETWORK=1 exec "${unshare[@]}" "$BASH" "$0" "$@"
}

# on_host a|b COMMAND...
on_host() {
	ip netns exec "$@"
}

# Starts an empty list of named namespaces, which only this private network sees.
private_netns_names() {
	if ! in_private_network; then
		echo "Making hosts needs enter_private_network first" >&2
		return 1
	fi
	# ip keeps its names in /run/netns, which an ordinary user cannot create.
	if mkdir -p /run/netns 2>/dev/null; then
		mount -n -t tmpfs tmpfs /run/netns
	else
		mount -n -t tmpfs tmpfs /run
	fi
}

# make_hosts [MTU]: hosts a (HOST_A) and b (HOST_B), each with an eth0 on one veth. They start with
# offloads on and no loss, and replace any earlier pair.
# shellcheck disable=SC2120
make_hosts() {
	local host

	private_netns_names || return
	ip netns add a
	ip netns add b
	ip link add eth0 netns a type veth peer name eth0 netns b
	ip -n a address add "$HOST_A/24" dev eth0
	ip -n b address add "$HOST_B/24" dev eth0
	for host in a b; do
		ip -n "$host" link set lo up
		ip -n "$host" link set eth0 mtu "${1:-1500}" up
	done
	await_carriers
}

# await_carrier HOST INTERFACE: the kernel reports a carrier up to a second late, and providers skip
# a link without one.
await_carrier() {
	until [[ $(ip -n "$1" link show "$2") == *"state UP"* ]]; do
		sleep 0.05
	done
}

await_carriers() {
	await_carrier a eth0
	await_carrier b eth0
}

# set_offloads on|off: off makes every packet cross the veth on its own.
set_offloads() {
	local host

	for host in a b; do
		on_host "$host" ethtool -K eth0 tso "$1" gso "$1" tx-udp-segmentation "$1" >/dev/null
	done
}

# drop_arrivals PERCENT [NFT_MATCH]: this host drops that share (0.01 to 100) of the packets that
# match, or of all. 0 ends the loss. With offloads on, a whole batch counts as one packet.
drop_arrivals() {
	loss_rules "$@" | nft -f -
}

# set_loss PERCENT [NFT_MATCH]: both hosts drop that share of what arrives on eth0 and matches.
set_loss() {
	local host

	for host in a b; do
		loss_rules "$1" "iifname eth0 ${2:-}" | on_host "$host" nft -f -
	done
}

loss_rules() {
	local share

	share=$(LC_ALL=C awk "BEGIN { printf \"%.0f\", $1 * 100 }")
	echo 'table inet loss; delete table inet loss'
	((share == 0)) || echo "table inet loss { chain input { type filter hook input priority 0;
		${2:-} numgen random mod 10000 <= $((share - 1)) counter drop; }; }"
}

# dropped_packets [a|b]: how many packets that host, or this one, has dropped since the loss was set.
# shellcheck disable=SC2120
dropped_packets() {
	${1:+on_host "$1"} nft list table inet loss | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'
}

# await_listener a|b PORT PID: until that host listens on the TCP port, or the process has ended.
await_listener() {
	while kill -0 "$3" 2>/dev/null && [[ -z $(on_host "$1" ss -Hltn "sport = $2") ]]; do
		sleep 0.02
	done
}

# narrow_loopback: makes this host's loopback carry packets of Ethernet's size, one by one.
narrow_loopback() {
	ip link set lo mtu 1500
	ethtool -K lo tso off gso off tx-udp-segmentation off >/dev/null
}
