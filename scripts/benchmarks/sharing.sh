# shellcheck shell=bash
# Sections on sharing a bottleneck with a TCP (cubic) flow, and the cores with other work.

# run_beside_tcp CONTENDER same|opposite TIMES MBIT: each flow's goodput as a share of that rate.
# The provider's is "own", and TCP's is "left".
run_beside_tcp() {
	[[ $1 != floor ]] || return 0
	prepare "$1" || return
	on_host a "$PROGRAMS/beside-tcp" "$(provider_of "$1")" "$2" "$(calculate "$3 * $TIME")" \
		"$HOST_A" /run/netns/b | flatten | awk -v rate="$4" '
		{ print }
		$1 == "mbit_per_s" { print "own", 100 * $2 / rate }
		$1 == "tcp_mbit_per_s" { print "left", 100 * $2 / rate }'
}

section_share() {
	table 'A TCP (cubic) flow beside one flow of each contender, through 1 Gbit/s'
	use_bottleneck 1000
	take_turns share run_beside_tcp same 4 1000
	row 'left for TCP, % of the line rate' share/left plain min 25
	row 'the contender, % of the line rate' share/own plain min 25
}

# measure_queues SECTION same|opposite. The peers take no part, as each turn takes long.
measure_queues() {
	local mbit kib group label

	use_router
	for mbit in 100 1000; do
		for kib in 32 128 1024; do
			group=$1-$mbit-$kib label="$mbit Mbit/s, $(size_name $((kib << 10)))"
			shape_towards a "$mbit" "$kib"
			[[ $2 == same ]] || shape_towards b "$mbit" "$kib"
			take_turns "$group" tern_only run_beside_tcp "$2" 12 "$mbit"
			row "$label: tern, %" "$group/own" plain min 25
			row "$label: TCP, %" "$group/left" plain min 25
		done
	done
}

section_fairness() {
	table 'Shares of the line rate beside a TCP (cubic) flow, by rate and queue'
	measure_queues fairness same
}

section_reverse() {
	table 'Shares of the line rate with a TCP (cubic) flow the other way, by rate and queue'
	measure_queues reverse opposite
}

section_policer() {
	table 'A TCP (cubic) flow beside one flow of each contender, through a 100 Mbit/s policer'
	use_policer 100
	take_turns policer run_beside_tcp same 12 100
	row 'resent, % of packets' policer/resent_percent plain max 12
	row 'left for TCP, % of the line rate' policer/left plain min 15
	row 'the contender, % of the line rate' policer/own plain
}

# run_busy CONTENDER [TERN_PERF_OPTION]...
run_busy() {
	local core spinners=() status=0

	[[ $1 != floor ]] || return 0
	for core in "$CORE_A" "$CORE_B"; do
		timeout "$(calculate "30 + 8 * $TIME")" taskset -c "$core" \
			sh -c 'while :; do :; done' >/dev/null &
		spinners+=($!)
	done
	run_perf "$1" --test bandwidth --size 1M --sliding --time "$(calculate "4 * $TIME")" "${@:2}" ||
		status=$?
	kill "${spinners[@]}"
	wait "${spinners[@]}" || true
	return "$status"
}

# measure_busy GROUP LABEL
measure_busy() {
	local figure=send.bandwidth.1048576.mb_per_s

	take_turns "$1-polling" run_busy
	row "$2, polling, MB/s" "$1-polling/$figure" higher peer 0.85
	take_turns "$1-sleeping" run_busy --sleep
	row "$2, sleeping, MB/s" "$1-sleeping/$figure" higher peer 0.85
}

section_busy() {
	table '1 MiB bandwidth with a busy process on each core'
	use_profile clean
	measure_busy busy-clean clean
	use_bottleneck 500 256
	measure_busy busy-shaped '500 Mbit/s'
}
