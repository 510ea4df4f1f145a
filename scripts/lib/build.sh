# shellcheck shell=bash
# Builds the project into a named folder under build/, or under $TERN_BUILD_DIR.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_ROOT=$(realpath -m "${TERN_BUILD_DIR:-$SOURCE_DIR/build}")

# shellcheck disable=SC2034 # for need_packages
BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkgconf libfabric-dev libfabric-bin libsodium-dev
	libxxhash-dev libibverbs-dev)
[[ $(uname -m) != x86_64 ]] || BUILD_PACKAGES+=(libipsec-mb-dev)

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output status=0

	output=$("$@" 2>&1) || status=$?
	((status == 0)) || printf '%s\n' "$output" >&2
	return "$status"
}

# configure NAME [MESON_OPTION...]: sets BUILD_DIR. The first run takes the compiler from $CC.
configure() {
	local again=()

	BUILD_DIR=$BUILD_ROOT/$1
	shift
	# Clearing the cache lets meson find packages that were installed since the last run.
	if [[ -f $BUILD_DIR/build.ninja ]]; then
		quietly meson configure --clearcache "$BUILD_DIR" || return
		again=(--reconfigure)
	fi
	quietly meson setup "${again[@]}" "$@" "$BUILD_DIR" "$SOURCE_DIR"
}

# compile [TARGET...]: builds these meson targets of BUILD_DIR, or all, and points libfabric there.
# shellcheck disable=SC2120 # scripts name targets
compile() {
	quietly meson compile -C "$BUILD_DIR" "$@" || return
	FI_PROVIDER_PATH=$(find "$BUILD_DIR" -name libtern-fi.so -printf '%h' -quit)
	export FI_PROVIDER_PATH
}

# build NAME [MESON_OPTION...]: configures, then compiles everything.
build() {
	echo "Building in $BUILD_ROOT/$1" >&2
	configure "$@" && compile
}
