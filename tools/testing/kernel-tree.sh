#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/kernel-tree.sh [CASE...]
#
# Adds the driver to the stock kernel's tree, and compiles its directory there,
# as a module and built in. built-in.sh links a kernel. The cached source and
# build are seen through overlays, and stay as they are.
set -eu
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

unset MAKEFLAGS MAKELEVEL MFLAGS
if [ "${1-}" != --inside ]; then
	kernel=$("$TOP/scripts/setup" stock)
	exec "$TOP/scripts/in-root" "$TOP/tools/testing/kernel-tree.sh" --inside "$kernel" "$@"
fi
[ -n "${IW_CXGB4_IN_ROOT-}" ] || die "--inside needs the private mounts of scripts/in-root"
kernel=$2
shift 2

DRIVER=drivers/infiniband/hw/cxgb4_rust
source=$(realpath "$kernel/build/source")
build=$kernel/build
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for dir in "$source" "$build"; do
	mkdir "$work/${dir##*/}"{,-work}
	mount -t overlay -o "lowerdir=$dir,upperdir=$work/${dir##*/},workdir=$work/${dir##*/}-work" \
		scratch "$dir"
done
"$TOP/scripts/add-to-kernel" "$source"

kmake() {
	make -j"$(nproc)" -C "$source" O="$build" "$(<"$kernel/make-args")" "$@"
}

configure() {
	"$source/scripts/config" --file "$build/.config" "$@"
	kmake olddefconfig
}

state() {
	"$source/scripts/config" --file "$build/.config" --state "$1"
}

compile() {
	kmake "$DRIVER/" 2>&1 | tee "$work/log"
	refuses '' grep -i warning "$work/log"
}

added_once() {
	"$TOP/scripts/add-to-kernel" "$source"
	cd "$source"
	[ "$(cat drivers/infiniband/{Kconfig,hw/Makefile} | grep -c cxgb4_rust)" = 2 ]
	[ "$(grep -c iw_cxgb4 tools/testing/selftests/Makefile)" = 1 ]
	refuses "is not the source of a kernel" "$TOP/scripts/add-to-kernel" "$work"
}

selftests_install() {
	make -C "$source/tools/testing/selftests/iw_cxgb4" INSTALL_PATH="$work/installed" install
	[[ -x $work/installed/traffic.py && -f $work/installed/lib/ktap.py ]]
}

excludes_the_c_driver() {
	configure --module INFINIBAND_CXGB4 --module INFINIBAND_CXGB4_RUST
	[[ $(state INFINIBAND_CXGB4) = m && $(state INFINIBAND_CXGB4_RUST) = undef ]]
}

as_a_module() {
	configure --disable INFINIBAND_CXGB4 --module INFINIBAND_CXGB4_RUST
	compile
	says " T init_module" nm "$build/$DRIVER/iw_cxgb4.o"
}

built_in() {
	local option options=(--disable INFINIBAND_CXGB4)
	for option in TLS CHELSIO_T4 INFINIBAND INFINIBAND_USER_ACCESS INFINIBAND_CXGB4_RUST; do
		options+=(--enable "$option")
	done
	configure "${options[@]}"
	[ "$(state INFINIBAND_CXGB4_RUST)" = y ]
	compile
	objdump -h "$build/$DRIVER/built-in.a" | grep '\.initcall6\.init'
	refuses '' grep -w 'init_module\|__this_module' <(nm "$build/$DRIVER/built-in.a")
}

[ $# -gt 0 ] || set -- added_once selftests_install excludes_the_c_driver as_a_module built_in
run_cases "$@"
