# shellcheck shell=bash
# A section of paired comparisons, for machines whose speed changes from second to second.

# default_metrics PROFILE
default_metrics() {
	case $1 in
	clean)
		echo latency:{8,4K,16K,64K,128K,1M} stream:{8:64,64K:64,1M:16} exchange:{64K:8,1M:4} \
			{stream,exchange}:64K:{4:6,1:26}
		;;
	jumbo) echo stream:1M:16 ;;
	wire) echo latency:8 stream:{8:64,1M:8} ;;
	loss) echo latency:8 stream:{8:64,64K:64,1M:8} ;;
	esac
}

# is_metric WORD
is_metric() {
	local count='[1-9][0-9]*'

	[[ $1 =~ ^(latency:${count}[KM]?|(stream|exchange):${count}[KM]?(:$count){0,2})$ ]]
}

print_pair_cells() {
	printf '| %-44s | %-7s | %-5s | %7s | %7s | %5s | %11s | %5s | %-13s |\n' "$@"
}

# measure_paired PROFILE METRIC [GROUP_PREFIX]
measure_paired() {
	local group=${3:-paired}-$1-$2 turns=$((5 * ROUNDS)) seconds kind size window peers label cells
	local better=higher unit=MB/s

	IFS=: read -r kind size window peers <<<"$2"
	seconds=$(calculate "$TIME < 0.01 ? 0.001 : 0.12 * $TIME")
	# A slice must outlast TCP's retransmission timeout of 200 ms.
	[[ $1 != loss ]] || turns=$((3 * ROUNDS)) seconds=$TIME
	label="$1: $kind $(size_name "$(numfmt --from=iec "$size")")"
	if [[ $kind == latency ]]; then
		window=1 better=lower unit=us
	else
		label+=" x ${window:=64}${peers:+, $peers peers}"
	fi
	take_slices "$group" "$turns" "$kind" "$size" "$window" "${peers:-1}" "$seconds"
	python3 "$SOURCE_DIR/scripts/benchmarks/pairs.py" "$group" "$label, $unit" "$better" \
		"${NAMES[@]}" <"$SAMPLES" | while IFS=$'\t' read -ra cells; do
		print_pair_cells "${cells[@]}"
	done
}

section_paired() {
	local listed=("${CONTENDERS[@]}") contender profile metric metrics
	local CONTENDERS=() NAMES=()

	for contender in "${listed[@]}"; do
		[[ $contender != floor ]] || continue
		CONTENDERS+=("$contender")
		! is_one_of "$contender" "${NAMES[@]}" || contender+=-${#CONTENDERS[@]}
		NAMES+=("$contender")
	done
	if ((${#NAMES[@]} < 2)); then
		printf '\nA paired comparison needs two contenders other than floor.\n'
		return
	fi
	printf '\nPaired slices: how many times as fast %s is. Of cubic and bbr, the better is shown.\n\n' \
		"${NAMES[0]}"
	print_pair_cells '' against cores ours theirs ratio '95%' pairs 'we are'
	print_pair_cells --- --- --- ---: ---: ---: ---: ---: ---
	for profile in "${PAIRED_PROFILES[@]}"; do
		use_profile "$profile"
		read -ra metrics <<<"${METRICS[*]:-$(default_metrics "$profile")}"
		for metric in "${metrics[@]}"; do
			measure_paired "$profile" "$metric"
		done
	done
}
