# shellcheck shell=bash
# Contenders that stay connected and take turns in short slices, each a `slices` program.

# start_slices INDEX CONTENDER ARGUMENT...: adds it to the arrays of take_slices.
start_slices() {
	local fifo=$RESULTS/slices.$BASHPID request reply program=slices

	[[ $2 != tls ]] || program=tls-slices
	mkfifo "$fifo"
	exec {reply}< <(exec <"$fifo" && prepare "$2" && exec ip netns exec b taskset -c "$CORE_B" \
		"$PROGRAMS/$program" "$(provider_of "$2")" "${@:3}" /run/netns/a "$CORE_A")
	pids[$1]=$!
	# Open for reading too, so that a request to a contender that has died raises no SIGPIPE.
	exec {request}<>"$fifo"
	requests[$1]=$request replies[$1]=$reply
	# The next contender may change the routes' congestion control only once this one is connected.
	read -ru "$reply" || failed[$1]=1
	rm "$fifo"
}

# take_slices GROUP ROUNDS KIND SIZE WINDOW PEERS SECONDS: records a slice of each contender in each
# round, under its name in NAMES. A contender that fails drops out.
take_slices() (
	local pids=() requests=() replies=() failed=() samples=() round turn i figure before after

	for i in "${!CONTENDERS[@]}"; do
		start_slices "$i" "${CONTENDERS[i]}" "${@:3}"
	done
	for ((round = 0; round < $2; round++)); do
		for turn in "${!CONTENDERS[@]}"; do
			i=$(((round + turn) % ${#CONTENDERS[@]}))
			[[ -z ${failed[i]:-} ]] || continue
			echo >&"${requests[i]}"
			if read -ru "${replies[i]}" figure before after; then
				samples[i]+="figure $figure"$'\n'"before_ns $before"$'\n'"after_ns $after"$'\n'
			else
				failed[i]=1
			fi
		done
	done
	for i in "${!CONTENDERS[@]}"; do
		[[ -n ${failed[i]:-} ]] || kill -KILL "${pids[i]}"
		wait "${pids[i]}" 2>/dev/null || true
		record "$1" "${NAMES[i]}" <<<"${samples[i]:-}${failed[i]:+failed 1}"
	done
)
