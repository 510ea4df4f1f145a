#!/usr/bin/env bash
# runs.sh TERN_PERF CASE: tern-perf between two private hosts, in good conditions and bad.
set -euo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../../scripts/lib/netns.sh"

if ! in_private_network && ! { unshare --net --map-root-user true && command -v ip nft; } >/dev/null; then
	echo 'Skipped: this needs network namespaces, iproute2 and nftables.'
	exit 77
fi
enter_private_network "$@"
perf=$1
make_hosts 1500

# pair STATUS OPTION...: the client must end with that status. Sets `output`.
pair() {
	local status=0 server

	ip netns exec a "$perf" --server --once &
	server=$!
	output=$(on_host "${client_host:-b}" "$perf" --time 0.02 "${@:2}" "$HOST_A" 2>&1) || status=$?
	wait "$server" || ((status))
	echo "$output"
	((status == $1))
}

# expect COUNT PATTERN: that many lines of the output match.
expect() {
	(($(grep -cE -- "$2" <<<"$output") == $1)) && return
	echo "expected $1 lines that match $2" >&2
	return 1
}

# refused PATTERN ARGUMENT...
refused() {
	output=$("$perf" "${@:2}" 2>&1) && return 1
	expect 1 "$1"
}

case_checked_data() {
	local provider

	for provider in tern tcp; do
		pair 0 --provider "$provider" --json --check --op send,write,read --size 1,1K:2K,300K
		expect 36 '^\{"provider":"'"$provider"'.*"checked":true.*"count":[1-9].*\}$'
	done
	pair 0 --check --sliding --sleep --test rate --op send,write --window 7
	expect 2 '^ +8 +[1-9][0-9]* +7 '
	pair 0 --json --test latency --bulk 1M
	expect 1 '"bulk_mb_per_s":'
}

case_mistakes() {
	refused 'host name, or --server'
	refused '--size must be' --size 12X "$HOST_A"
	refused '--test takes' --test speed "$HOST_A"
	refused 'the client chooses' --server --provider tcp
	refused 'cannot reach.*tern-perf --server' --timeout 0.1 127.0.0.1
	pair 1 --provider nonesuch
	expect 1 '^tern-perf: .*provider "nonesuch" offers no'
}

case_advice() {
	pair 0 --json --test latency
	expect 0 '"note":"(interface|gso|gro|mtu|blocked|send-errors|shared-memory)"'
	client_host=a pair 0 --json --check --test latency
	expect 2 '"note":"shared-memory"'
	FI_TERN_SOCKET_BUFFER=208K FI_TERN_OFFLOAD=off pair 0 --json --test latency
	expect 6 '"note":"(socket-buffer|gso|gro)"'
	FI_TERN_FAULTS=drop=10% pair 0 --json --test bandwidth --size 1M
	expect 1 '"note":"loss","side":"client"'
	ip -n b link set eth0 mtu 9000
	pair 0 --json --test bandwidth --size 16M
	expect 1 '"note":"mtu","side":"client".*this interface allows 8972'
	ip -n a link add data0 mtu 9000 up type veth peer name data0 netns b
	ip -n b link set data0 up
	ip -n a address add 10.98.0.1/24 dev data0
	await_carrier a data0
	pair 0 --json --test latency
	expect 1 '"note":"interface","side":"server".*uses eth0 .*FI_TERN_IFACE=data0'
}

case_blocked_port() {
	loss_rules 100 'meta l4proto udp' | on_host a nft -f -
	pair 1 --timeout 5
	expect 1 'firewall.*FI_TERN_PORT_RANGE'
}

case_server_dies() {
	local server client

	ip netns exec a "$perf" --server &
	server=$!
	exec {client}< <(on_host b "$perf" --test latency --time 600 --timeout 600 "$HOST_A" 2>&1)
	read -ru "$client" # its first line shows that the two have met
	kill -KILL "$server"
	output=$(timeout 60 cat <&"$client")
	expect 1 '^tern-perf: (the other side has gone|an operation failed)'
}

"case_$2"
