# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The guests' kernels: Debian's own, and builds of the same source with checkers.

# parse_kernel NAME: sets flavour, arch (as Debian calls it) and series, which may be empty.
parse_kernel() {
	[[ $1 =~ ^(stock|rt|16k|debug|debug-rt|kcsan)(-arm64)?(-[0-9]+\.[0-9]+)?$ ]] ||
		die "there is no kernel '$1': name stock, rt, 16k, debug, debug-rt or kcsan," \
			"then -arm64 or a series such as -${KERNEL_SERIES[0]} if need be"
	flavour=${BASH_REMATCH[1]} arch=${BASH_REMATCH[2]#-} series=${BASH_REMATCH[3]#-}
	: "${arch:=amd64}"
	[ "$flavour-$arch" != 16k-amd64 ] || die "only arm64 has a kernel with pages of 16 KiB"
	! is_built_here "$flavour" "$series" || [ "$arch" = amd64 ] ||
		die "the kernel $1 is built here, and for x86-64 only"
	[ "$flavour" != rt ] || ! is_source_only "$series" ||
		die "Debian has no real-time kernel of Linux $series"
}

# source_version SERIES: the newest in the lists; fails if there is none.
source_version() {
	archive amd64 apt-cache show "linux-source-$1" 2>/dev/null |
		sed -n 's/^Version: //p' | sort -V | tail -n 1 | grep .
}

# has_series SERIES: Debian's kernel is in the cache or on the mirror. The mirror is not
# asked again about one that it lacked when it was last asked.
has_series() {
	! is_source_only "$1" || return
	[ ! -d "$CACHE/linux-$1" ] || return 0
	[ ! -e "$CACHE/apt-amd64/updated" ] || source_version "$1" >/dev/null || return
	step "Looking for Linux $1" update_lists amd64
	source_version "$1" >/dev/null
}

choose_series() {
	[ -z "$series" ] || return 0
	for series in "${KERNEL_SERIES[@]}"; do
		! has_series "$series" || return 0
	done
	die "$DEBIAN_SUITE-backports has none of Linux ${KERNEL_SERIES[*]}:" \
		"see 'Adding a series' in Documentation/building.rst"
}

download_source() {
	local dir=$DOWNLOAD.new version release
	update_lists amd64 || return
	version=$(source_version "$series") || die "$DEBIAN_SUITE-backports has no Linux $series"
	release=$(archive amd64 apt-cache search --names-only \
		"^linux-headers-${version%%-*}\+deb[0-9.]*-amd64$" | sed 's/^linux-headers-//; s/ .*//' |
		sort -V | tail -n 1 | grep .) || die "there is no kernel built from the source $version"
	unpack_packages amd64 "$dir" "linux-source-$series=$version" &&
		mkdir "$dir/source" &&
		in_root tar -C "$dir/source" --strip-components=1 -xf \
			"$dir/usr/src/linux-source-$series.tar.xz" || return
	rm -r "${dir:?}/usr"
	echo "$release" >"$dir/release"
	mv "$dir" "$DOWNLOAD"
}

# source_archive DIR apt-get|apt-cache ARG...: for the source packages of the backports.
source_archive() {
	in_root "$2" -q -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=- \
		-o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o APT::Sandbox::User=root "${@:3}"
}

download_source_package() (
	local dir=$DOWNLOAD.new apt=$DOWNLOAD.new/apt version
	rm -rf "$dir" && mkdir -p "$apt/lists/partial" && cd "$apt" || return
	sed 's/^deb /deb-src /' "$ROOT/etc/apt/sources.list.d/backports.list" >sources.list
	source_archive "$apt" apt-get --error-on=any update || return
	version=$(source_archive "$apt" apt-cache showsrc linux | sed -n 's/^Version: //p' |
		grep "^${series/./\\.}\." | sort -V | tail -n 1) ||
		die "the source of Linux $series has left $DEBIAN_SUITE-backports, and Debian has no other"
	source_archive "$apt" apt-get source "linux=$version" &&
		mv "linux-${version%%-*}" "$dir/source" && cd "$CACHE" && rm -r "$apt" &&
		echo "${version%%-*}-amd64" >"$dir/release" &&
		mv "$dir" "$DOWNLOAD"
)

# Sets DOWNLOAD. That stays at one release; remove it to take the newest.
setup_source() {
	local download=download_source
	choose_series
	! is_source_only "$series" || download=download_source_package
	DOWNLOAD=$CACHE/linux-$series
	(
		lock "source-$series"
		[ -d "$DOWNLOAD" ] || step "Downloading Linux $series" "$download"
	)
}

# kmake DIR ARG...: make for the kernel being built in DIR.
kmake() {
	local dir=$1 args
	shift
	read -ra args <"$dir/make-args"
	in_root make -j"$(nproc)" -C "$DOWNLOAD/source" O="$dir/build" "${args[@]}" "$@"
}

# build_stock DIR RELEASE
# Debian's headers package lacks the Rust metadata and the Chelsio headers, so
# its configuration is prepared again over the full source.
build_stock() {
	local dir=$1 release=$2 args=("KERNELRELEASE=$2")
	local headers=$1/debian/usr/src/linux-headers-$2 modules=$1/lib/modules/$2
	[ "$arch" = amd64 ] || args+=(ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
	unpack_packages "$arch" "$dir/debian" linux-{binary-unsigned,modules,headers}-"$release" || return
	mkdir -p "$dir/build" "$dir/lib/modules" "$dir/siw"
	echo "${args[*]}" >"$dir/make-args"
	cp "$headers/.config" "$dir/build/"
	kmake "$dir" olddefconfig modules_prepare || return
	grep -qx CONFIG_RUST=y "$dir/build/.config" ||
		die "the root's rustc or bindgen cannot build Linux $release"
	cp "$headers/Module.symvers" "$dir/build/"
	mv "$(find "$dir/debian" -type f -name 'vmlinuz*' -print -quit)" "$dir/vmlinuz" || return
	rm -rf "$modules"
	mv "$dir/debian/usr/lib/modules/$release" "$modules" && rm -r "$dir/debian" || return

	# Debian does not build siw.
	kmake "$dir" M="$DOWNLOAD/source/drivers/infiniband/sw/siw" MO="$dir/siw" \
		CONFIG_RDMA_SIW=m modules || return
	in_root "llvm-strip$LLVM_SUFFIX" --strip-debug -o "$modules/kernel/siw.ko" "$dir/siw/siw.ko" &&
		in_root depmod -b "$dir" "$release" &&
		echo "$release" >"$dir/release"
}

# kernel_options FLAVOUR
kernel_options() {
	local files=(guest "${1%-rt}")
	[ "$1" != debug-rt ] || files+=(debug-rt)
	(cd "$TOP/scripts/config" && grep -h ^CONFIG "${files[@]/%/.config}")
}

build_whole() {
	local dir=$1 lost
	mkdir -p "$dir/build"
	echo "LLVM=$LLVM_SUFFIX" >"$dir/make-args"
	kernel_options "${flavour%-rt}" >"$dir/options"
	kmake "$dir" KCONFIG_ALLCONFIG="$dir/options" allnoconfig || return
	# Together with EXPERT, allnoconfig would switch off even printk.
	if [ "$flavour" = debug-rt ]; then
		cat "$TOP/scripts/config/debug-rt.config" >>"$dir/build/.config"
		kmake "$dir" olddefconfig || return
	fi
	lost=$(kernel_options "$flavour" | grep -vxFf "$dir/build/.config") &&
		die "these options did not take:" "$lost"
	# KCSAN has few watchpoints, and none is to be spent on the kernel's own accesses.
	kmake "$dir" CFLAGS_KCSAN= bzImage modules &&
		kmake "$dir" INSTALL_MOD_PATH="$dir" modules_install &&
		cp "$dir/build/arch/x86/boot/bzImage" "$dir/vmlinuz" &&
		cp "$dir/build/include/config/kernel.release" "$dir/release"
}

# Prints the directory of the kernel that parse_kernel was given.
setup_kernel() {
	local dir sum release
	setup_source
	release=$(<"$DOWNLOAD/release")
	case $flavour in
	stock) release=${release%amd64}$arch ;;
	rt) release=${release%amd64}rt-$arch ;;
	16k) release=${release%amd64}arm64-16k ;;
	esac
	if is_built_here "$flavour" "$series"; then
		sum=$(kernel_options "$flavour" | sha256sum)
		dir=$CACHE/$flavour-$release-${sum:0:8}
		lock "$flavour-$release"
		[ -f "$dir/release" ] ||
			step "Building the $flavour kernel (about 20 minutes)" build_whole "$dir"
	else
		dir=$CACHE/stock-$release
		lock "stock-$release"
		[ -f "$dir/release" ] ||
			step "Preparing Linux $release (about 4 minutes)" build_stock "$dir" "$release"
	fi
	echo "$dir"
}
