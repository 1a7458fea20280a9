# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The two guest kernels: Debian's own, and a debug build of the same source.

# The source and Debian's packages of one release, kept together so that they
# still match after backports has moved on. Remove it to take the newest.
DOWNLOAD=$CACHE/linux-$KERNEL_SERIES

download_kernel() {
	local dir=$DOWNLOAD.new version release deb
	in_root apt-get update || return
	version=$(in_root apt-cache show "linux-source-$KERNEL_SERIES" |
		sed -n 's/^Version: //p' | sort -V | tail -n 1) || true
	[ -n "$version" ] || die "$DEBIAN_SUITE-backports no longer has Linux $KERNEL_SERIES:" \
		"set KERNEL_SERIES in scripts/lib/common.sh to a series that it has"
	release=$(in_root apt-cache search --names-only \
		"^linux-headers-${version%%-*}\+deb[0-9.]*-amd64$" | sed 's/^linux-headers-//; s/ .*//' |
		sort -V | tail -n 1)
	rm -rf "$dir"
	mkdir -p "$dir/debian" "$dir/source"
	cd "$dir" || return
	in_root apt-get -o APT::Sandbox::User=root download "linux-source-$KERNEL_SERIES=$version" \
		linux-{binary-unsigned,modules,headers}-"$release=$version" || return
	for deb in *.deb; do
		in_root dpkg-deb -x "$deb" debian || return
	done
	in_root tar -C source --strip-components=1 -xf \
		"debian/usr/src/linux-source-$KERNEL_SERIES.tar.xz" || return
	rm ./*.deb debian/usr/src/*.xz
	echo "$release" >release
	mv "$dir" "$DOWNLOAD"
}

setup_source() {
	lock source
	[ -d "$DOWNLOAD" ] || step "Downloading Linux $KERNEL_SERIES" download_kernel
}

# kmake DIR ARG...: make for the kernel being built in DIR.
kmake() {
	local dir=$1 args
	shift
	read -ra args <"$dir/make-args"
	in_root make -j"$(nproc)" -C "$DOWNLOAD/source" O="$dir/build" "${args[@]}" "$@"
}

# Debian's headers package lacks the Rust metadata and the Chelsio headers, so
# its configuration is prepared again over the full source.
build_stock() {
	local dir=$1 release headers modules
	release=$(cat "$DOWNLOAD/release")
	headers=$DOWNLOAD/debian/usr/src/linux-headers-$release
	modules=$dir/lib/modules/$release
	mkdir -p "$dir/build" "$dir/lib/modules" "$dir/siw"
	echo "KERNELRELEASE=$release" >"$dir/make-args"
	cp "$headers/.config" "$dir/build/"
	kmake "$dir" olddefconfig modules_prepare || return
	grep -qx CONFIG_RUST=y "$dir/build/.config" ||
		die "the root's rustc or bindgen cannot build Linux $release"
	cp "$headers/Module.symvers" "$dir/build/"
	cp "$(find "$DOWNLOAD/debian" -type f -name 'vmlinuz*' -print -quit)" "$dir/vmlinuz" || return
	rm -rf "$modules"
	cp -al "$DOWNLOAD/debian/usr/lib/modules/$release" "$modules" || return

	# Debian does not build siw.
	kmake "$dir" M="$DOWNLOAD/source/drivers/infiniband/sw/siw" MO="$dir/siw" \
		CONFIG_RDMA_SIW=m modules || return
	in_root strip --strip-debug -o "$modules/kernel/siw.ko" "$dir/siw/siw.ko" &&
		in_root depmod -b "$dir" "$release" &&
		echo "$release" >"$dir/release"
}

build_debug() {
	local dir=$1 config=$TOP/scripts/config/debug.config lost
	mkdir -p "$dir/build"
	echo "LLVM=$LLVM_SUFFIX" >"$dir/make-args"
	kmake "$dir" KCONFIG_ALLCONFIG="$config" allnoconfig || return
	lost=$(grep ^CONFIG "$config" | grep -vxFf "$dir/build/.config") &&
		die "these options did not take:" "$lost"
	kmake "$dir" bzImage modules &&
		kmake "$dir" INSTALL_MOD_PATH="$dir" modules_install &&
		cp "$dir/build/arch/x86/boot/bzImage" "$dir/vmlinuz" &&
		cp "$dir/build/include/config/kernel.release" "$dir/release"
}

setup_stock() {
	local dir
	dir=$CACHE/stock-$(cat "$DOWNLOAD/release")
	lock stock
	[ -f "$dir/release" ] ||
		step "Preparing the stock kernel (about 4 minutes)" build_stock "$dir"
	echo "$dir"
}

setup_debug() {
	local dir sum
	sum=$(grep ^CONFIG "$TOP/scripts/config/debug.config" | sha256sum)
	dir=$CACHE/debug-$(cat "$DOWNLOAD/release")-${sum:0:8}
	lock debug
	[ -f "$dir/release" ] ||
		step "Building the debug kernel (about 20 minutes)" build_debug "$dir"
	echo "$dir"
}
