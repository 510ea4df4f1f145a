# shellcheck shell=bash
# Sections on the speed of one pair of processes.

# run_main CONTENDER PROFILE. Bare UDP has no answer to loss.
run_main() {
	if [[ $1 != floor ]]; then
		run_perf "$1"
	elif [[ $2 != loss ]]; then
		run_floor latency 8 && run_floor bandwidth 65536 && run_floor bandwidth 1048576
	fi
}

section_main() {
	local profile latency rate medium large

	table 'Latency, rate and bandwidth, with 64 sends outstanding'
	for profile in "${PROFILES[@]}"; do
		use_profile "$profile"
		take_turns "$profile" run_main "$profile"
		latency=(peer 1.05) rate=(peer 8) medium=(floor 0.85) large=(floor 0.9)
		[[ $profile != loss ]] || latency=(peer 2) rate=(peer 12) medium=(peer 2) large=(peer 1.2)
		row "$profile: 8 B latency, us" "$profile/send.latency.8.mean_us" lower "${latency[@]}"
		row "$profile: 8 B rate, M/s" "$profile/send.rate.8.million_per_s" higher "${rate[@]}"
		row "$profile: 64 KiB, MB/s" "$profile/send.bandwidth.65536.mb_per_s" higher "${medium[@]}"
		row "$profile: 1 MiB, MB/s" "$profile/send.bandwidth.1048576.mb_per_s" higher "${large[@]}"
	done
}

section_window() {
	table "Message rate with 1,024 sends outstanding (${PROFILES[0]})"
	use_profile "${PROFILES[0]}"
	take_turns window run_perf --test rate --window 1024
	row '8 B rate, M/s' window/send.rate.8.million_per_s higher peer 25
}

section_tail() {
	local figure=send.latency.8

	table 'Tail latency of 8 B'
	use_profile clean
	take_turns tail-clean run_perf --test latency
	use_profile loss
	take_turns tail run_perf --test latency
	derive tail/ratio 'a / b' "tail/$figure.p999_us" "tail-clean/$figure.p50_us"
	derive tail/clean '2 * a' "tail-clean/$figure.p50_us"
	derive tail/lossy '2 * a' "tail/$figure.p999_us"
	row 'clean: median round trip, us' tail/clean lower
	row 'loss: 99.9% round trip, us' tail/lossy lower
	row 'loss: round trips measured' "tail/$figure.count" plain
	row 'loss: 99.9%, in clean round trips' tail/ratio plain max 10
}

section_mixed() {
	local figure=mixed/send.latency.8 bulk=$(((64 << 20) / SHRINK))

	table "An 8 B round trip during transfers of $((bulk >> 20)) MiB to the same peer (${PROFILES[0]})"
	use_profile "${PROFILES[0]}"
	take_turns mixed run_perf --test latency --bulk "$bulk"
	derive mixed/median '2 * a' "$figure.p50_us"
	derive mixed/slow '2 * a' "$figure.p99_us"
	derive mixed/transfer "$bulk / b" "$figure.bulk_mb_per_s"
	derive mixed/share 'a / b' mixed/slow mixed/transfer
	row 'median round trip, us' mixed/median lower
	row '99% round trip, us' mixed/slow lower
	row 'one bulk transfer, us' mixed/transfer lower
	row '99% round trip, in bulk transfers' mixed/share plain max 0.5
}

# run_buffers CONTENDER: TCP sizes its own buffers, and rxd leaves them as they are.
run_buffers() {
	run_perf "$1" --test bandwidth --size 1M | sed 's/^/large./' || return
	[[ $1 != tern ]] || FI_TERN_SOCKET_BUFFER=208K run_perf "$1" --test bandwidth --size 1M
}

section_buffers() {
	local figure=send.bandwidth.1048576.mb_per_s limit

	limit=$(cat /proc/sys/net/core/rmem_max 2>/dev/null) || true
	table "1 MiB bandwidth and socket buffers (${PROFILES[0]}; net.core.rmem_max is ${limit:-hidden})"
	use_profile "${PROFILES[0]}"
	take_turns buffers run_buffers
	derive buffers/ratio 'a / b' "buffers/$figure" "buffers/large.$figure"
	row 'default buffers, MB/s' "buffers/large.$figure" higher
	row '208 KiB buffers, MB/s' "buffers/$figure" plain
	row '208 KiB, as a share of the default' buffers/ratio plain min 0.6
}
