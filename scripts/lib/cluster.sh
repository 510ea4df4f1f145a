# shellcheck shell=bash
# A private cluster for launchers to start jobs on. Needs netns.sh, and enter_private_network first.
#
# Each of node1, node2 and node3 has its own name, and
#   mgmt0    10.90.0.N, with the default route; the hosts' names resolve to these
#   data0    10.91.0.N, with jumbo frames
#   docker0  172.17.0.1 on every host, leading nowhere
# The switch's ports are called mgmtN and dataN.

NODES=(node1 node2 node3)

# make_cluster FOLDER: keeps its files there, and puts an ssh that reaches the hosts on the PATH.
make_cluster() {
	local n

	private_netns_names
	ip link add mgmt up type bridge
	ip link add data up type bridge
	echo '127.0.0.1 localhost' >"$1/hosts"
	for n in 1 2 3; do
		add_node "$n"
		echo "10.90.0.$n node$n" >>"$1/hosts"
	done
	mount -n --bind "$1/hosts" /etc/hosts
	# No name server answers here, and Intel MPI would wait for one.
	sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf >"$1/nsswitch.conf"
	mount -n --bind "$1/nsswitch.conf" /etc/nsswitch.conf
	mkdir "$1/bin"
	ln -s "$(realpath "$(dirname "${BASH_SOURCE[0]}")/cluster-ssh")" "$1/bin/ssh"
	PATH=$1/bin:$PATH
	for n in "${NODES[@]}"; do
		await_carrier "$n" mgmt0
		await_carrier "$n" data0
	done
}

add_node() {
	ip netns add "node$1"
	ip link add "mgmt$1" up master mgmt type veth peer name mgmt0 netns "node$1"
	ip link add "data$1" up master data mtu 9000 type veth peer name data0 netns "node$1"
	ip -n "node$1" -batch - <<-END
		link set lo up
		link add docker0 up type bridge
		link set mgmt0 up
		link set data0 mtu 9000 up
		address add 172.17.0.1/16 dev docker0
		address add 10.90.0.$1/24 dev mgmt0
		address add 10.91.0.$1/24 dev data0
		route add default via 10.90.0.254
	END
}

# exec_on_node HOST COMMAND...: this shell becomes the command, under that host's name.
exec_on_node() {
	# shellcheck disable=SC2016 # for the inner shell
	exec ip netns exec "$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

on_node() (
	exec_on_node "$@"
)
