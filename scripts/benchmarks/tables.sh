# shellcheck shell=bash
# Samples, their medians, and tables of them (in Markdown) with each target beside its figure.

begin_tables() {
	SAMPLES=$RESULTS/samples.tsv MET=0 MISSED=0
	: >"$SAMPLES"
}

end_tables() {
	printf '\nTargets: %d met, %d missed. Every sample is in %s\n' "$MET" "$MISSED" "$SAMPLES"
	! grep -qE $'/failed\t(tern|core|encrypted|sodium)\t' "$SAMPLES"
}

# record GROUP CONTENDER: reads "NAME VALUE" lines.
record() {
	awk -v group="$1" -v who="$2" 'NF == 2 { print group "/" $1 "\t" who "\t" $2 }' >>"$SAMPLES"
}

# median GROUP/NAME CONTENDER: "-" without a sample. A peer has a figure if any of its rounds
# finished; tern only if all did.
median() {
	awk -v key="$1" -v failed="${1%%/*}/failed" -v who="$2" '
		$2 != who { next }
		$1 == failed { failures++ }
		$1 == key {
			for (i = ++n; i > 1 && sorted[i - 1] > $3 + 0; i--) sorted[i] = sorted[i - 1]
			sorted[i] = $3 + 0
		}
		END {
			if (failures && (!n || who ~ /^(tern|encrypted)$/)) print "failed"
			else print n ? (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2 : "-"
		}' "$SAMPLES"
}

is_number() {
	[[ $1 =~ ^-?[0-9] ]]
}

# derive GROUP/NAME EXPRESSION A [B]: a figure for each contender from its medians a and b.
derive() {
	local contender a b

	for contender in "${CONTENDERS[@]}"; do
		a=$(median "$3" "$contender") b=$(median "${4:-$3}" "$contender")
		if is_number "$a" && is_number "$b" && [[ $b != 0 || $2 != *b* ]]; then
			awk -v a="$a" -v b="$b" "BEGIN { print \"${1#*/}\", ($2) }" |
				record "${1%%/*}" "$contender"
		fi
	done
}

# print_cells LABEL CELL... TARGET
print_cells() {
	printf '| %-38s |' "$1"
	printf ' %8s |' "${@:2:$#-2}"
	printf ' %-22s |\n' "${!#}"
}

# table TITLE
table() {
	local rules=(---: ---:) _

	for _ in "${CONTENDERS[@]}"; do
		rules+=(---:)
	done
	printf '\n%s\n\n' "$1"
	print_cells '' "${CONTENDERS[@]}" 'x peer' 'x floor' target
	print_cells --- "${rules[@]}" ---
}

# row LABEL GROUP/NAME lower|higher|plain [peer|floor|min|max LIMIT]: the third word says which way
# is faster; plain figures get no ratios. The target is for tern: so many times as fast as the best
# peer or the floor, or a bound on the figure itself.
row() {
	local contender cells=()

	mapfile -t cells < <(for contender in "${CONTENDERS[@]}"; do
		echo "$contender $(median "$2" "$contender")"
	done | awk -v better="$3" -v basis="${4:-}" -v limit="${5:-}" -f "$SOURCE_DIR/scripts/benchmarks/row.awk")
	print_cells "$1" "${cells[@]}"
	case ${cells[-1]} in
	*met) MET=$((MET + 1)) ;;
	*MISSED) MISSED=$((MISSED + 1)) ;;
	esac
}
