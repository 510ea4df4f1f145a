# shellcheck shell=bash
# Sections on narrow, long and crowded paths. There are more processes than cores, so all sleep or
# yield while they wait.

run_incast() {
	[[ $1 != floor ]] || return 0
	prepare "$1" || return
	on_host a "$PROGRAMS/incast" "$(provider_of "$1")" 16 "$(calculate "4 * $TIME")" /run/netns/b |
		flatten
}

section_incast() {
	table '16 senders through 1 Gbit/s with a 128 KiB queue'
	use_bottleneck 1000
	take_turns incast run_incast
	derive incast/goodput 'a / 10' incast/mbit_per_s
	row 'goodput, % of the line rate' incast/goodput higher min 85
	row 'resent, % of packets' incast/resent_percent plain max 5
	row "Jain's fairness index" incast/jain plain min 0.9
}

# run_flow CONTENDER TIMES: one bulk flow, for that many times the length of a measurement.
run_flow() {
	run_perf "$1" --test bandwidth --size 64K --window 256 --sliding --sleep \
		--time "$(calculate "$2 * $TIME")"
}

# run_delay CONTENDER: bare UDP, with its fixed window, shows what the delay line can carry.
run_delay() {
	if [[ $1 == floor ]]; then
		TIME=$(calculate "8 * $TIME") run_floor bandwidth 65536
	else
		run_flow "$1" 8
	fi
}

section_delay() {
	table 'One flow over 500 Mbit/s with 10 ms of delay each way'
	if ! use_delay_line 10 500; then
		echo 'Skipped: this needs access to /dev/net/tun.'
		return
	fi
	take_turns delay run_delay
	kill "$DELAY_LINE"
	derive delay/filled 'a * 8 / 5' delay/send.bandwidth.65536.mb_per_s
	row 'goodput, % of the line rate' delay/filled higher min 85
}

# run_mpi CONTENDER: on loopback. Open MPI does not run on rxd.
run_mpi() {
	case $1 in
	floor | rxd) return 0 ;;
	cubic | bbr)
		ip route replace table local local 127.0.0.1 dev lo congctl "$1" || return
		use_libfabric
		;;
	*) prepare "$1" ;;
	esac
	timeout -k 1 "$(calculate "30 + 8 * $TIME")" taskset -c "$CORE_A,$CORE_B" \
		mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 8 \
		--mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi --mca btl self \
		--mca mtl_ofi_provider_include "$(provider_of "$1")" \
		"$PROGRAMS/mpi-collectives" "$TIME" | flatten
}

section_mpi() {
	local collective

	table 'Open MPI with 8 ranks on 2 cores, on loopback'
	take_turns mpi run_mpi
	for collective in alltoall allreduce; do
		row "$collective of 8 B, us" "mpi/${collective}_8_us" lower peer 1
		row "$collective of 64 KiB, us" "mpi/${collective}_64K_us" lower peer 1
	done
}
