# shellcheck shell=bash
# Running the contenders in turns, and turning what they print into samples.

choose_cores() {
	read -r CORE_A CORE_B < <(python3 -c \
		'import os; cores = sorted(os.sched_getaffinity(0)); print(cores[0], cores[:2][-1])')
}

# calculate EXPRESSION
calculate() {
	awk "BEGIN { print ($1) }"
}

# provider_of CONTENDER
provider_of() {
	case $1 in
	tern | core | encrypted | sodium | */*) echo tern ;;
	tls) echo "$HOST_A" ;;
	rxd) echo 'udp;ofi_rxd' ;;
	cubic | bbr) echo tcp ;;
	esac
}

# is_tern CONTENDER
is_tern() {
	[[ $(provider_of "$1") == tern ]]
}

# The libfabric that -l names, if any. Call it in a subshell.
use_libfabric() {
	[[ -z ${LIBFABRIC:-} ]] || export LD_PRELOAD=$LIBFABRIC${LD_PRELOAD:+:$LD_PRELOAD}
}

# prepare CONTENDER: what it needs besides its provider's name. Call it in a subshell.
prepare() {
	case $1 in
	core) export FI_TERN_LINK=core FI_TERN_CORE_PROVIDER=udp ;;
	encrypted | sodium)
		export FI_TERN_ENCRYPT=on FI_TERN_AUTH_KEY_FILE=$RESULTS/job.key
		[[ $1 != sodium ]] || export FI_PROVIDER_PATH=$SODIUM_PROVIDER
		;;
	tls) use_congestion_control cubic || return ;;
	cubic | bbr) use_congestion_control "$1" || return ;;
	*/*) export FI_PROVIDER_PATH=$1 ;;
	esac
	use_libfabric
}

# Turns lines of JSON into "NAME VALUE". A row of tern-perf gives names like send.rate.8.mb_per_s.
flatten() {
	awk -F '[{}:,"]+' '/^\{"note"/ || !/^\{/ { next } {
		for (i = 2; i < NF; i += 2) field[$i] = $(i + 1)
		row = "op" in field ? field["op"] "." field["test"] "." field["bytes"] "." : ""
		for (i = 2; i < NF; i += 2) if ($(i + 1) ~ /^-?[0-9]/) print row $i, $(i + 1)
	}'
}

# across SERVER_ARGUMENT... -- CLIENT_ARGUMENT...: a server on a and its client on b, a core each.
across() {
	local server=() pid status=0

	while [[ $1 != -- ]]; do
		server+=("$1")
		shift
	done
	ip netns exec a taskset -c "$CORE_A" "${server[@]}" >/dev/null &
	pid=$!
	ip netns exec b taskset -c "$CORE_B" "${@:2}" || status=$?
	# The figures are in, and some providers take long to close. SIGTERM would not do: libfabric
	# may load libinfinipath, whose handler deadlocks a process that is already exiting.
	kill -KILL "$pid" 2>/dev/null || true
	wait "$pid" 2>/dev/null || true
	return "$status"
}

# run_perf CONTENDER TERN_PERF_OPTION...
run_perf() {
	local perf=("$PROGRAMS/tern-perf" --timeout 3)

	[[ $1 != floor ]] || return 0
	prepare "$1" || return
	across "${perf[@]}" --server --once -- \
		"${perf[@]}" --json --provider "$(provider_of "$1")" --time "$TIME" "${@:2}" "$HOST_A" |
		flatten
}

# run_floor TEST SIZE: its figure gets the name that tern-perf's has.
run_floor() {
	across "$PROGRAMS/udp-floor" server "$HOST_A" "$HOST_B" "$2" "$TIME" -- \
		"$PROGRAMS/udp-floor" client "$HOST_B" "$HOST_A" "$2" "$TIME" |
		flatten | sed "s/^/send.$1.$2./"
}

# tern_only CONTENDER FUNCTION [ARGUMENT...]: for take_turns, where the peers take no part.
tern_only() {
	! is_tern "$1" || "$2" "$1" "${@:3}"
}

# take_turns GROUP FUNCTION [ARGUMENT...]: calls FUNCTION CONTENDER ARGUMENT... for each contender
# in each round. What it prints as "NAME VALUE" becomes a sample of GROUP/NAME.
take_turns() {
	local round contender output errors=$RESULTS/errors.txt

	for ((round = 0; round < ROUNDS; round++)); do
		for contender in "${CONTENDERS[@]}"; do
			if ! output=$("$2" "$contender" "${@:3}" 2>"$errors" </dev/null); then
				echo "$contender failed in $1: $(head -n 1 "$errors")" >&2
				output+=$'\nfailed 1'
			fi
			record "$1" "$contender" <<<"$output"
		done
	done
	rm -f "$errors"
}
