#!/usr/bin/env bash
# paired.sh SLICES: each kind of traffic runs through scripts/bench, with that `slices` program.
set -euo pipefail

scripts=$(dirname "$0")/../../../scripts
# shellcheck source-path=SCRIPTDIR source=../../../scripts/lib/netns.sh
source "$scripts/lib/netns.sh"

if ! in_private_network && ! { unshare --net --map-root-user true && command -v ip; } >/dev/null; then
	echo 'Skipped: this needs network namespaces and iproute2.'
	exit 77
fi
enter_private_network "$@"
results=$(mktemp -d)
trap 'rm -r "$results"' EXIT

PROGRAMS=$(dirname "$1") "$scripts/bench" -r 1 -t 0.001 -o "$results" -p clean \
	-c "tern,$FI_PROVIDER_PATH" -m latency:8,stream:8:16:2,exchange:64K:2:3 paired | tee "$results/table"
for label in 'latency 8 B, us' 'stream 8 B x 16, 2 peers, MB/s' 'exchange 64 KiB x 2, 3 peers, MB/s'; do
	grep -qF "| clean: $label " "$results/table"
done
# Three metrics, two contenders and five rounds.
(($(grep -cE $'/figure\t.*\t[0-9.]*[1-9]' "$results/samples.tsv") == 30))
