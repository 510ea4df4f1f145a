# shellcheck shell=bash
# Sections on jobs of many processes or hosts, with the 208 KiB socket buffers of a stock kernel.
# The peers take no part: the figures are about datagrams and one shared socket.

# run_job CONTENDER PROGRAM ARGUMENT...: on host a.
run_job() {
	prepare "$1"
	FI_TERN_SOCKET_BUFFER=208K on_host a "$PROGRAMS/$2" tern "${@:3}" | flatten
}

# measure_startup PROCESSES ENDPOINTS_EACH: a run that has not ended after a minute fails.
measure_startup() {
	local group=startup-$1x$2

	take_turns "$group" tern_only run_job all-to-all "$1" "$2" 60
	row "$1 x $2: datagrams for each message" "$group/datagrams_each" plain max 8
	row "$1 x $2: time, s" "$group/seconds" plain
}

section_startup() {
	table 'The first all-to-all of 8 B, by processes and the endpoints of each'
	use_profile clean
	measure_startup $((200 / SHRINK)) 1
	measure_startup 2 $((250 / SHRINK))
}

section_gather() {
	local senders=$((80 / SHRINK))

	table "$senders processes each send 4 MiB to one, with 208 KiB socket buffers"
	use_profile clean
	take_turns gather tern_only run_job gather "$senders" 4M
	row 'resent, % of packets' gather/resent_percent plain max 2
	row 'goodput, MB/s' gather/mb_per_s plain
}

section_outage() {
	local hosts=$((200 / SHRINK))

	table "Round trips to a healthy peer, with a message waiting for each of $hosts hosts that are off"
	use_profile clean
	take_turns outage tern_only run_job hosts-off "${HOST_A%.*}.10" "$hosts" \
		"$(calculate "20 * $TIME")" /run/netns/b
	row 'the worst before, ms' outage/before_ms plain
	row 'the worst meanwhile, ms' outage/worst_ms plain max 50
}
