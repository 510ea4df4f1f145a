# shellcheck shell=bash
# shellcheck disable=SC2034 # the other files read CONTENDERS and NAMES
# A section on what encryption costs. It has its own contenders.

# compare_encrypted METRIC OURS OTHER...: for each OTHER, the paired rows.
compare_encrypted() {
	local CONTENDERS=("${@:2}") NAMES=("${@:2}")

	measure_paired clean "$1" "$2"
}

section_encryption() {
	local CONTENDERS=(encrypted) ours

	use_profile clean
	printf '\nEncryption, in paired slices: how many times as fast encrypted tern is, and then a build\n'
	printf 'without libipsec-mb (sodium). tls is TLS 1.3 over TCP, with %s.\n' \
		"OpenSSL $(pkgconf --modversion libssl)"
	printf 'The targets: 0.92, 0.8 and 0.45 of plain tern; 1 and 10 times tcp; 1.5 times tls.\n'
	for ours in encrypted sodium; do
		echo
		print_pair_cells "$ours" against cores ours theirs ratio '95%' pairs 'we are'
		print_pair_cells --- --- --- ---: ---: ---: ---: ---: ---
		compare_encrypted latency:8 "$ours" tern cubic bbr
		compare_encrypted stream:8:64 "$ours" tern cubic bbr
		compare_encrypted stream:1M:16 "$ours" tern tls
	done

	table 'Encrypted, at scale'
	measure_startup $((200 / SHRINK)) 1
	take_turns encrypted-peers run_scale peers $((10000 / SHRINK))
	row 'resident bytes for each idle peer' encrypted-peers/bytes_each plain max 320
}
