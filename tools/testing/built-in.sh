#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/built-in.sh
#
# Links a kernel with the driver built in, and boots it. The compiler is the newest
# rustc of Debian's backports, where every other kernel has the oldest that is
# supported. The cached root and source are seen through overlays.
set -eu -o pipefail
SELF=$(realpath "$0")
# shellcheck source=scripts/lib/common.sh
. "${SELF%/*}/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

unset MAKEFLAGS MAKELEVEL MFLAGS
work=$BUILD/built-in
kernel=$work/kernel

# The machine of the other kernels that are built here. The boot image wants one module.
options() {
	sed -n '/^# RDMA and its consumers/q; /OVERLAY_FS\|CHELSIO_T4/d; /^CONFIG/p' \
		"$TOP/scripts/config/guest.config"
	printf 'CONFIG_%s=y\n' CHELSIO_T4 INFINIBAND INFINIBAND_{USER_ACCESS,ADDR_TRANS,CXGB4_RUST} \
		DEBUG_KERNEL DEBUG_FS FTRACE ENABLE_DEFAULT_TRACERS
	echo CONFIG_OVERLAY_FS=m
}

kmake() {
	make -s -j"$(nproc)" -C "$work/source" O="$kernel/build" "$@"
}

# link_inside SOURCE
link_inside() {
	export DEBIAN_FRONTEND=noninteractive
	apt-get -q update
	apt-get -qy install -t "$DEBIAN_SUITE-backports" rustc rust-src

	mkdir -p "$work"/source{,-upper,-work} "$kernel/build"
	mount -t overlay -o "lowerdir=$1,upperdir=$work/source-upper,workdir=$work/source-work" \
		scratch "$work/source"
	"$TOP/scripts/add-to-kernel" "$work/source"
	options >"$work/options"
	kmake KCONFIG_ALLCONFIG="$work/options" allnoconfig
	refuses '' grep -vxFf "$kernel/build/.config" "$work/options"

	kmake bzImage modules 2>&1 | tee "$work/log"
	refuses '' grep cxgb4_rust "$work/log"
	kmake INSTALL_MOD_PATH="$kernel" modules_install
	cp "$kernel/build/arch/x86/boot/bzImage" "$kernel/vmlinuz"
	cp "$kernel/build/include/config/kernel.release" "$kernel/release"
	rm -rf "$kernel"/boot-*
}

links_without_a_warning() {
	local source
	source=$(realpath "$("$TOP/scripts/setup" stock)/build/source")
	in_root --overlay "$work/root" "$SELF" --inside "$source"
}

if [ "${1-}" = --inside ]; then
	[ -n "${IW_CXGB4_IN_ROOT-}" ] || die "--inside needs the private mounts of scripts/in-root"
	link_inside "$2"
	exit
fi

run_cases links_without_a_warning
sed -n 's/^CONFIG_RUSTC_VERSION_TEXT=/# /p' "$kernel/build/.config"
# The guest is told of the C driver so that it leaves the modules alone.
"$TOP/scripts/guest" --kernel-dir "$kernel" --driver c --ports-down --profile vendor --fw-offload \
	--timeout 300 /dev/stdin <<-'EOF'
	set -e
	grep -q /iw_cxgb4.ko "/lib/modules/$(uname -r)/modules.builtin"
	ports-up
	until [ -e /dev/infiniband/uverbs0 ]; do sleep 0.1; done
	T4_DRIVER=rust "$T4_TESTS/traffic.py" TCAM "64 bytes"
EOF
