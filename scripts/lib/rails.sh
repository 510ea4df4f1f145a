# shellcheck shell=bash
# Hosts a and b with several ways between them. Needs netns.sh. Each host's ethN is plugged into
# the port aN or bN of a switch, switchN. Offloads are off, so that the switch sees each packet.

# add_rail N SUBNET [MTU [FIRST_HOST_NUMBER]]
add_rail() {
	local host number=${4:-1}

	ip link add "switch$1" up type bridge
	for host in a b; do
		ip link add "$host$1" up mtu "${3:-1500}" master "switch$1" type veth \
			peer name "eth$1" mtu "${3:-1500}" netns "$host"
		ip -n "$host" address add "$2.$((number++))/24" dev "eth$1"
		ip -n "$host" link set "eth$1" up
		on_host "$host" ethtool -K "eth$1" tso off gso off tx-udp-segmentation off >/dev/null
	done
}

# Replaces any earlier hosts.
make_switched_hosts() {
	local link

	for link in {a,b,switch}{0,1}; do
		ip link delete "$link" 2>/dev/null || true
	done
	echo 'table netdev switch; delete table netdev switch' | nft -f -
	private_netns_names
	for link in a b; do
		ip netns add "$link"
		ip -n "$link" link set lo up
	done
	add_rail 0 "${HOST_A%.*}"
}

# make_rails MBIT [SUBNET [MTU [FIRST_HOST_NUMBER]]]: two rails of that rate. The rest is for eth1.
make_rails() {
	local port

	make_switched_hosts
	add_rail 1 "${2:-${HOST_A%.*.*}.1}" "${@:3}"
	for port in {a,b}{0,1}; do
		tc qdisc add dev "$port" root tbf rate "$1mbit" burst 32k limit 256k
	done
	await_carriers
	await_carrier a eth1
	await_carrier b eth1
}

# cut_rail N, mend_rail N: in silence, with the carriers up.
cut_rail() {
	ip link set "a$1" nomaster
}

mend_rail() {
	ip link set "a$1" master "switch$1"
}

# make_routes MBIT: the switch hashes each flow's ports onto one of four routes of that rate.
make_routes() {
	local port route

	make_switched_hosts
	for port in a0 b0; do
		tc qdisc add dev "$port" root handle 1: htb
		for route in 1 2 3 4; do
			tc class add dev "$port" parent 1: classid "1:$route" htb rate "$1mbit" \
				burst 32k cburst 32k quantum 9100
			tc qdisc add dev "$port" parent "1:$route" bfifo limit 128k
		done
		nft -f - <<-END
			table netdev switch { set dead { typeof meta priority; }
				chain from_$port { type filter hook ingress device $port priority 0;
					meta l4proto { tcp, udp } meta priority set jhash th sport . th dport \
						mod 4 seed 1 map { 0 : 1:1, 1 : 1:2, 2 : 1:3, 3 : 1:4 };
					meta l4proto udp meta priority @dead drop; }; }
		END
	done
	await_carriers
}

# cut_route N, mend_route N: of 1 to 4, for UDP.
cut_route() {
	nft add element netdev switch dead "{ 1:$1 }"
}

mend_route() {
	nft delete element netdev switch dead "{ 1:$1 }"
}
