# shellcheck shell=bash
# The groups of tests that both scripts/test and CI run. Needs build.sh and report.sh.

# shellcheck disable=SC2034 # for need_packages
TEST_PACKAGES=(python3 libcriterion-dev openmpi-bin libopenmpi-dev hpcc)
# shellcheck disable=SC2034 # likewise
LINT_PACKAGES=(clang clang-format clang-tidy libclang-rt-dev shellcheck mypy)

# meson_cases NAME [MESON_TEST_OPTION...]: the meson tests of BUILD_DIR.
meson_cases() {
	local name=$1

	shift
	# Many tests spend their time waiting for a timeout, so run more of them than there are cores.
	include "$name" python3 "$SOURCE_DIR/scripts/lib/meson_cases.py" "$BUILD_DIR" \
		--num-processes $(($(nproc) + 2)) "$@"
}
