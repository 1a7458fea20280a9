#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/install.sh [STAGE...]
#
# Installs, upgrades and removes the package, and a clone with "make install". The stages:
#
#   set-up   builds the package, for arm64 too, and that of the first release, which
#            needs a clone with its history. It gives a throw-away overlay of the
#            Debian root the stock kernel's headers and source
#   native   in that overlay: preparing, compiling, signing, upgrading, rolling back
#            and each refusal
#   guest    in a guest: udev loads each driver in turn, and rping passes
#   compile  only if it is named, and needs no "native": in a guest, the package's
#            DKMS prepares the source and compiles, and then the same
#
# Compiling is some twenty times slower in the guest, so in "guest" DKMS and Kbuild
# find what "native" has compiled. With COMPILE=1 they do not.
set -eu -o pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/sources.sh
. "$TOP/scripts/lib/sources.sh"

unset MAKEFLAGS MAKELEVEL MFLAGS
FIRST_RELEASE=2e91d8f
HERE=$TOP/tools/testing/install
work=$BUILD/install-test
kernel=$("$TOP/scripts/setup" stock)
release=$(<"$kernel/release")

in_overlay() {
	in_root --overlay "$work" env DEBIAN_FRONTEND=noninteractive "$@"
}

# Only the modules that matter here, because depmod reads every one.
copy_modules() {
	local from=$kernel/lib/modules/$release to=$work/modules/$release
	mkdir -p "$to"
	touch "$to"/modules.{builtin,builtin.modinfo,order}
	in_root modprobe -d "$kernel" -S "$release" -a --show-depends iw_cxgb4 rdma_ucm |
		sed -n "s|^insmod .*/$release/\([^ ]*\).*|\1|p" | sort -u |
		tar -C "$from" -c -T - | tar -C "$to" -x
	ln -s "/usr/src/linux-headers-$release" "$to/build"
}

# A repository of the files as they are now, committed or not.
make_repository() {
	mkdir "$work/origin"
	sources | copy_sources "$work/origin"
	in_root env -C "$work/origin" sh -c 'git init -q && git add . &&
		git -c user.name=test -c user.email=test@localhost commit -qm "Take a snapshot"'
}

# Its own script builds it. From within the root, it can share the crates that have been compiled.
build_first_release() {
	local old=$work/first
	mkdir -p "$old/build"
	in_root git -C "$TOP" archive "$FIRST_RELEASE" | tar -C "$old" -x ||
		die "the test of upgrading needs a clone that has the commit $FIRST_RELEASE"
	ln -s "$BUILD/cargo" "$old/build/cargo"
	cp "$(in_root "$old/scripts/deb")" "$work/first.deb"
	rm -r "$old"
}

stage_set_up() {
	local version
	in_root rm -rf "$work"
	mkdir -p "$work"
	cp "$(make -s -C "$TOP" deb)" "$work/package.deb"
	cp "$(make -s -C "$TOP" deb DEB_ARCH=arm64)" "$work/arm64.deb"
	build_first_release
	copy_modules
	make_repository
	in_overlay apt-get -q update
	in_overlay apt-get -qy install "linux-headers-$release"
	# shellcheck disable=SC2016
	version=$(in_overlay dpkg-query -W -f '${Version}' "linux-headers-$release")
	in_overlay apt-get -qy install "linux-source-${release%.*+*}=$version"
	in_overlay cp -r "$work/modules/$release/kernel" "$work/modules/$release"/modules.* \
		"/lib/modules/$release/"
	in_overlay depmod "$release"
} >&2

stage_native() {
	in_overlay "$HERE/native.sh" "$work" "$release"
}

# stage_guest [CASE...]
stage_guest() {
	local seconds=${COMPILE:+20000}
	"$TOP/scripts/guest" --driver c --ports-down --share "$work" --kernel-arg net.ifnames=0 \
		--timeout "${seconds:-1500}" ${COMPILE:+--large} /dev/stdin \
		<<<"COMPILE=${COMPILE:+1} \$T4_SRC/tools/testing/install/in-guest.sh $*"
}

stage_compile() {
	COMPILE=1 stage_guest set_up before_anything install_package remove_package
}

stages=("$@")
[ $# -gt 0 ] || stages=(set-up native guest)
for stage in "${stages[@]}"; do
	[[ $stage =~ ^(set-up|native|guest|compile)$ ]] ||
		die "the stages are set-up, native, guest and compile"
	"stage_${stage/-/_}"
done
[ $# -gt 0 ] || in_root rm -rf "$work"
