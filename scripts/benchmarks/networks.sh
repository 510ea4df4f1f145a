# shellcheck shell=bash
# The networks between hosts a and b. Servers run on a.

# use_profile clean|jumbo|wire|loss
use_profile() {
	local mtu=1500

	[[ $1 != jumbo ]] || mtu=9000
	make_hosts "$mtu"
	[[ $1 == clean || $1 == jumbo ]] || set_offloads off
	[[ $1 != loss ]] || set_loss 1
}

# A router between the hosts, with ports to-a and to-b. Offloads are off. A bridge would not do:
# packets in its queue still count against their socket, holding senders back.
use_router() {
	local host subnet=0

	make_hosts
	ip -n a link delete eth0
	ip netns add router
	ip netns exec router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
	for host in a b; do
		ip link add eth0 netns "$host" type veth peer name "to-$host" netns router
		ip -n router address add "${HOST_A%.*.*}.$subnet.254/24" dev "to-$host"
		ip -n "$host" address add "${HOST_A%.*.*}.$subnet.${HOST_A##*.}/24" dev eth0
		ip -n router link set "to-$host" up
		ip -n "$host" link set eth0 up
		ip -n "$host" route add default via "${HOST_A%.*.*}.$subnet.254"
		subnet=1
	done
	set_offloads off
	await_carriers
}

# shape_towards a|b MBIT QUEUE_KIB: the router's port to that host gets this rate and queue.
shape_towards() {
	tc -n router qdisc replace dev "to-$1" root tbf rate "$2mbit" \
		burst "$(($2 > 250 ? 64 * $2 / 1000 : 16))kb" limit "$3kb"
}

# use_bottleneck MBIT [QUEUE_KIB]: a router with that rate and queue (128) towards a.
use_bottleneck() {
	use_router
	shape_towards a "$1" "${2:-128}"
}

# use_policer MBIT: a router that has no queue, and drops what exceeds that rate towards a.
use_policer() {
	use_router
	ip netns exec router nft -f - <<-END
		table inet policer { chain forward { type filter hook forward priority 0;
			oifname to-a limit rate over $(($1 * 125000)) bytes/second burst 64 kbytes drop; }; }
	END
}

# use_delay_line ONE_WAY_MS MBIT: sets DELAY_LINE to the process that the caller must end.
use_delay_line() {
	local host ready

	make_hosts
	ip -n a link delete eth0
	exec {ready}< <(exec "$PROGRAMS/delay-line" tun-a tun-b "$1" "$2")
	# shellcheck disable=SC2034 # for the caller
	DELAY_LINE=$!
	read -ru "$ready" || return
	exec {ready}<&-
	for host in a b; do
		ip link set "tun-$host" netns "$host"
		ip -n "$host" link set "tun-$host" name eth0 txqueuelen 10000 up
	done
	ip -n a address add "$HOST_A/24" dev eth0
	ip -n b address add "$HOST_B/24" dev eth0
}

# use_congestion_control NAME: for new TCP connections between the hosts. The setting is made on
# the routes, since a namespace's sysctl takes only what the machine's administrator allows.
use_congestion_control() {
	local host route

	for host in a b; do
		while read -ra route; do
			ip -n "$host" route replace "${route[@]}" congctl "$1" || return
		done < <(ip -n "$host" route show | sed 's/ congctl .*//; s/ linkdown//')
	done
}
