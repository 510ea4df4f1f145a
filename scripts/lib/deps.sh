# shellcheck shell=bash
# Installs what a script needs. Call it before entering a private network.

# Debian keeps nft and ethtool off an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

# need_packages PKG...: installs those of these Debian packages that are missing. On other systems
# it names them and goes on, since their equivalents may well be there.
need_packages() {
	local package missing=() as_root=()

	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		echo "This needs your system's equivalents of these Debian packages: $*" >&2
		return 0
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	if ((EUID != 0)); then
		if ! command -v sudo >/dev/null; then
			echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
			return 1
		fi
		as_root=(sudo)
	fi
	echo "Installing ${missing[*]}" >&2
	"${as_root[@]}" apt-get update -qq >&2 &&
		"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
