# shellcheck shell=bash
# Sections on networks with several ways between the hosts.

# run_spread CONTENDER RAILS
run_spread() {
	FI_TERN_RAILS=$2 run_flow "$1" 4
}

# run_with_cut CONTENDER RAILS rail|route SIZE NUMBER: it is cut in the middle of the measurement.
run_with_cut() {
	{
		sleep "$(calculate "0.3 + 2 * $TIME")"
		"cut_$3" "$5"
		sleep "$(calculate "0.2 + $TIME")"
		"mend_$3" "$5"
	} &
	FI_TERN_RAILS=$2 run_perf "$1" --test latency --size "$4" --time "$(calculate "0.4 + 4 * $TIME")"
	wait $!
}

# run_with_cuts CONTENDER RAILS rail|route NUMBER...: the longest round trip, with each cut in turn.
run_with_cuts() {
	local size number

	is_tern "$1" || return 0
	for size in 8 65536; do
		for number in "${@:4}"; do
			run_with_cut "$1" "$2" "$3" "$size" "$number"
		done | awk -v size="$size" '$1 ~ /max_us$/ && $2 > most { most = $2 }
			END { if (most) print "pause_" size, 2 * most / 1000 }'
	done
}

# measure_ways GROUP TIMES RAILS rail|route NUMBER...
measure_ways() {
	take_turns "$1" run_spread "$3"
	take_turns "$1-cut" run_with_cuts "${@:3}"
	row 'bandwidth, MB/s' "$1/send.bandwidth.65536.mb_per_s" higher peer "$2"
	row 'each fails: worst 8 B trip, ms' "$1-cut/pause_8" plain max 50
	row 'each fails: worst 64 KiB trip, ms' "$1-cut/pause_65536" plain max 50
}

section_routes() {
	table 'Four routes of 250 Mbit/s, chosen by a hash of the ports'
	make_routes 250
	measure_ways routes 3 '' route 1 2 3 4
}

section_rails() {
	table 'Two interfaces of 500 Mbit/s, with FI_TERN_RAILS'
	make_rails 500
	measure_ways rails 1.8 eth0,eth1 rail 0 1
}
