# shellcheck shell=bash
# The networks between hosts a and b. Servers run on a.

# use_profile clean|wire|loss
use_profile() {
	make_hosts
	[[ $1 == clean ]] || set_offloads off
	[[ $1 != loss ]] || set_loss 1
}

# use_bottleneck MBIT: a router between the hosts, with that rate and a 128 KiB queue towards a.
# A bridge would not do: packets in its queue still count against their socket, holding senders back.
use_bottleneck() {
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
	tc -n router qdisc add dev to-a root tbf rate "$1mbit" burst 64kb limit 128kb
	await_carriers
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
