# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
#
# Locations and helpers shared by the scripts. Source it; do not run it.

# The series of Linux that the driver supports, the newest first.
KERNEL_SERIES=(7.3 7.2 7.0)
# Those of which Debian has kept only the source package. They are used only when they are named.
SOURCE_ONLY_SERIES=(7.0)
# The release of Debian whose backports have them.
DEBIAN_SUITE=trixie
# KASAN with Rust needs clang, so the debug kernel is built with LLVM=-19.
LLVM_SUFFIX=-19
ARM64_TARGET=aarch64-unknown-linux-gnu

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=$(realpath -m "${IW_CXGB4_CACHE:-${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/iw_cxgb4}")
ROOT=$CACHE/root-$DEBIAN_SUITE
BUILD=$TOP/build

say() {
	echo "==> $*" >&2
}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# is_source_only SERIES
is_source_only() {
	[[ " ${SOURCE_ONLY_SERIES[*]} " = *" $1 "* ]]
}

# is_built_here FLAVOUR SERIES: the kernel is configured by scripts/config, not by Debian.
is_built_here() {
	[[ $1 =~ ^(debug|debug-rt|kcsan)$ ]] || is_source_only "$2"
}

# at_least VERSION OTHER
at_least() {
	printf '%s\n' "$2" "$1" | sort -CV
}

# step TITLE COMMAND...
# Runs a long command with its output in a log, and reports every 20 seconds.
step() {
	local title=$1 log pid start=$SECONDS next=20
	shift
	mkdir -p "$CACHE/logs"
	log=$CACHE/logs/${title//[^A-Za-z0-9]/-}.log
	say "$title"
	"$@" >"$log" 2>&1 </dev/null &
	pid=$!
	while kill -0 "$pid" 2>/dev/null; do
		sleep 0.2
		if ((SECONDS - start >= next)); then
			printf '    %4d s  %.70s\n' $((SECONDS - start)) "$(tail -n 1 "$log")" >&2
			next=$((next + 20))
		fi
	done
	wait "$pid" && return
	tail -n 30 "$log" >&2
	die "failed: $title (the whole log is $log)"
}

# lock NAME
# Holds a lock on a part of the cache until the calling shell ends.
lock() {
	local fd
	mkdir -p "$CACHE"
	exec {fd}>"$CACHE/$1.lock"
	flock -n "$fd" && return
	say "Waiting for another run to finish with: $1"
	flock "$fd"
}

# Goes before a command that needs to be root, in mounts of its own. Any other user
# becomes root of a user namespace, with their subordinate ids as the other users.
AS_ROOT=(unshare --mount)
[ "$EUID" = 0 ] || AS_ROOT+=(--map-root-user --map-auto)

in_root() {
	"$TOP/scripts/in-root" "$@"
}

# cargo_tool NAME VERSION: prints the path of a program from crates.io.
cargo_tool() {
	local dir=$CACHE/$1-$2
	lock "$1"
	[ -x "$dir/bin/$1" ] || step "Installing $1" in_root env CARGO_PROFILE_DEV_DEBUG=0 \
		cargo install --locked --debug --root "$dir" "$1@$2"
	echo "$dir/bin/$1"
}
