# shellcheck shell=bash
# Sections that go through message sizes.

# sizes_of GROUP: those that were measured, ascending.
sizes_of() {
	sed -n "s|^$1/send\.bandwidth\.\([0-9]*\)\.mb_per_s.*|\1|p" "$SAMPLES" | sort -nu
}

size_name() {
	if (($1 % (1 << 20) == 0)); then
		echo "$(($1 >> 20)) MiB"
	elif (($1 % (1 << 10) == 0)); then
		echo "$(($1 >> 10)) KiB"
	else
		echo "$1 B"
	fi
}

# What one core has to itself. Every message of a measurement uses the same buffer.
cache_bytes() {
	local bytes

	bytes=$(getconf LEVEL2_CACHE_SIZE 2>/dev/null) || true
	[[ $bytes =~ ^[1-9] ]] && echo "$bytes" || echo $((1 << 20))
}

# worst_step CONTENDER LARGEST: "SIZE RATIO" of the size that does worst against the one before.
worst_step() {
	local size

	for size in $(sizes_of sweep); do
		((size > $2)) || echo "$size $(median "sweep/send.bandwidth.$size.mb_per_s" "$1")"
	done | awk '
		before > 0 && $2 + 0 > 0 && (at == "" || $2 / before < worst) { worst = $2 / before; at = $1 }
		{ before = $2 + 0 }
		END { if (at != "") print "at", at "\nworst", worst }'
}

section_sweep() {
	local size contender cache TIME=$TIME

	TIME=$(calculate "$TIME / 5")
	table "Every size (${PROFILES[0]})"
	use_profile "${PROFILES[0]}"
	take_turns sweep run_perf --test latency,bandwidth --size "${SIZES:-1:16M}"
	for size in $(sizes_of sweep); do
		row "$(size_name "$size") latency, us" "sweep/send.latency.$size.p50_us" lower
	done
	for size in $(sizes_of sweep); do
		row "$(size_name "$size") bandwidth, MB/s" "sweep/send.bandwidth.$size.mb_per_s" higher
	done
	cache=$(cache_bytes)
	for contender in "${CONTENDERS[@]}"; do
		worst_step "$contender" "$cache" | record sweep "$contender"
	done
	row "worst step up to $(size_name "$cache") (L2 cache)" sweep/worst plain min 0.9
	row 'that step is to this size, B' sweep/at plain
	python3 "$SOURCE_DIR/scripts/benchmarks/plot.py" <"$SAMPLES" >"$RESULTS/sweep.svg" &&
		printf '\nThe plot is %s\n' "$RESULTS/sweep.svg"
}

section_rma() {
	local size op

	table "RMA bandwidth against sends (${PROFILES[0]})"
	use_profile "${PROFILES[0]}"
	take_turns rma run_perf --test bandwidth --op send,write,read --size "${SIZES:-4K,64K,1M,16M}"
	for size in $(sizes_of rma); do
		row "$(size_name "$size") send, MB/s" "rma/send.bandwidth.$size.mb_per_s" higher
		for op in write read; do
			derive "rma/$op.$size" 'a / b' {"rma/$op",rma/send}".bandwidth.$size.mb_per_s"
			row "$(size_name "$size") $op, as a share of sends" "rma/$op.$size" plain min 0.9
		done
	done
}
