# shellcheck shell=bash
# A section on threads, on loopback. The peers take no part: they lack scalable endpoints.

# run_threads CONTENDER
run_threads() {
	local slices=(5 "$(calculate "0.12 * $TIME")")

	prepare "$1"
	"$PROGRAMS/threads" tern "${slices[@]}" | sed 's/^/udp./' || return
	FI_TERN_SHM=on "$PROGRAMS/threads" tern "${slices[@]}" | sed 's/^/shm./'
}

section_threads() {
	local path

	take_turns threads tern_only run_threads
	for path in udp shm; do
		table "8 B messages over $path, each thread between two endpoints of its own"
		row 'one thread, M/s' "threads/$path.one_thread" plain
		row 'two threads with a domain each, M/s' "threads/$path.domains" plain
		row 'in one domain, over that' "threads/$path.endpoints_ratio" plain min 0.85
		row 'on one scalable endpoint, over that' "threads/$path.contexts_ratio" plain min 0.85
		row 'with shared contexts, over that' "threads/$path.shared_ratio" plain min 0.85
	done
}
