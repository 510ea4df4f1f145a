# shellcheck shell=bash
# Sections on what tern's memory and time grow with, on loopback. The peers take no part: some
# would need all of the machine's memory, or minutes.

# run_scale CONTENDER MEASUREMENT COUNT
run_scale() {
	is_tern "$1" || return 0
	prepare "$1"
	"$PROGRAMS/scale" tern "$2" "$3" | flatten
}

# measure_scale MEASUREMENT COUNT TITLE: %d in the title is the count.
measure_scale() {
	local count=$(($2 / SHRINK))

	table "${3/\%d/$count}"
	take_turns "$1" run_scale "$1" "$count"
}

section_flood() {
	measure_scale flood 200000 \
		"No receive is posted while %d small messages and $((2048 / SHRINK)) of 1 MiB are offered; then all arrive in order"
	row 'sends accepted meanwhile, %' flood/accepted_percent plain
	row "the receiver's growth, MiB" flood/growth_mib plain max 100
}

section_matching() {
	measure_scale matching 20000 'Matching %d posted tags'
	row 'in order, ms' matching/in_order_ms plain
	row 'in reverse, ms' matching/reverse_ms plain
	row 'reverse over in order' matching/ratio plain max 2
}

section_peers() {
	measure_scale peers 10000 '%d connected, idle peers'
	row 'resident bytes for each' peers/bytes_each plain max 256
	row 'empty poll with one, ns' peers/poll_one_ns plain
	row 'empty poll with all, ns' peers/poll_many_ns plain
	row 'all over one' peers/ratio plain max 1.1
}

section_endpoints() {
	measure_scale endpoints 500 '%d idle endpoints on one completion queue'
	row 'resident KiB for each' endpoints/kib_each plain max 1024
	row 'empty poll with one, ns' endpoints/poll_one_ns plain
	row 'empty poll with all, ns' endpoints/poll_many_ns plain
	row 'all over one' endpoints/ratio plain max 2
}

section_addresses() {
	measure_scale addresses 1000000 'Inserting %d addresses'
	row 'resident bytes for each' addresses/bytes_each plain max 64
	row 'time for each, ns' addresses/ns_each plain
	row "over the first quarter's" addresses/ratio plain max 2
}

section_idle() {
	measure_scale idle 2000 'Waiting %d ms in fi_cq_sread, just after traffic'
	row 'CPU of all threads, % of a core' idle/cpu_percent plain max 1
}
