# shellcheck shell=bash
# Counts test cases. Every runner prints "ok - NAME", "ok - NAME # SKIP why" or "not ok - NAME" for
# each, and ends on the summary line.

passed=0 failed=0 skipped=0

pass() {
	passed=$((passed + 1))
	echo "ok - $1"
}

# fail NAME [OUTPUT]
fail() {
	failed=$((failed + 1))
	echo "not ok - $1"
	[[ -z ${2:-} ]] || tail -n 60 <<<"$2" | sed 's/^/#   /'
}

# skip NAME WHY
skip() {
	skipped=$((skipped + 1))
	echo "ok - $1 # SKIP $2"
}

# check NAME COMMAND...: one case, which passes if the command does. set -e has no effect inside it.
check() {
	local name=$1 output

	shift
	if output=$("$@" 2>&1); then
		pass "$name"
	else
		fail "$name" "$output"
	fi
}

# include NAME COMMAND...: runs another runner, shows its output, and adds its counts to ours.
include() {
	local name=$1 line counts=() status=
	local pattern='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?$'

	shift
	echo "# $name"
	while IFS= read -r line; do
		if [[ $line =~ $pattern ]]; then
			counts=("${BASH_REMATCH[@]}")
		elif [[ $line == "exit status "* ]]; then
			status=${line##* }
		else
			printf '%s\n' "$line"
		fi
	done < <("$@" </dev/null 2>&1 && echo "exit status 0" || echo "exit status $?")

	passed=$((passed + ${counts[1]:-0}))
	failed=$((failed + ${counts[2]:-0}))
	skipped=$((skipped + ${counts[4]:-0}))
	if ((${#counts[@]} == 0)) || [[ $status != 0 && ${counts[2]} == 0 ]]; then
		fail "$name ended early, with status $status"
	fi
}

# Fails if any case did.
summarise() {
	local line="$passed passed, $failed failed"

	((skipped == 0)) || line+=", $skipped skipped"
	echo "$line"
	((failed == 0))
}
