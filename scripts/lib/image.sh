# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2153
#
# What a guest boots from. Decompression is slow under emulation, so the kernel
# and the modules that every boot needs are unpacked once, on the host.

BOOT_MODULES=(9pnet_virtio 9p overlay cxgb4 libcxgb rdma_ucm)

# unpack_kernel KERNEL_DIR FILE
# QEMU can start a bare vmlinux only through its PVH entry point.
unpack_kernel() {
	local image=$1/vmlinuz setup_sectors offset length
	if ! grep -qx CONFIG_PVH=y "$1/build/.config" ||
		! grep -qx CONFIG_KERNEL_ZSTD=y "$1/build/.config"; then
		cp "$image" "$2"
		return
	fi
	# Fields of the x86 boot header. The payload ends in its 4-byte unpacked size.
	setup_sectors=$(od -An -tu1 -j $((0x1f1)) -N 1 "$image")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N 8 "$image")
	dd if="$image" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((setup_sectors + 1) * 512 + offset)) count=$((length - 4)) |
		in_root zstd -dq >"$2"
}

# Checking a signature takes longer than the rest of loading a module. One ends
# in its length, big-endian, and a marker; the whole trailer is 40 bytes.
drop_signature() {
	local length
	[ "$(tail -c 28 "$1" | tr -d '\0')" = '~Module signature appended~' ] || return 0
	length=$(tail -c 32 "$1" | od -An -tu4 --endian=big -N 4)
	truncate -s -$((length + 40)) "$1"
}

# unpack_modules KERNEL_DIR DIR FILTER: numbers the files in the order of loading.
unpack_modules() {
	local path file count=10
	in_root modprobe -d "$1" -S "$(cat "$1/release")" -a --show-depends "${BOOT_MODULES[@]}" \
		2>/dev/null | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$2/list" || true
	while read -r path; do
		file=$2/$((count++))-$(basename "$path" .xz)
		in_root xz -dcf "$path" >"$file" </dev/null && "$3" "$file" || return
	done <"$2/list"
	rm "$2/list"
}

# make_initrd KERNEL_DIR DIR FILTER: DIR/initrd. FILTER is run on each module's file.
make_initrd() {
	mkdir -p "$2"/tree/{bin,modules} &&
		cp "$GUEST_ROOT/usr/bin/busybox" "$2/tree/bin/" &&
		cp "$TOP/scripts/guest-files/mount-root" "$2/tree/init" &&
		unpack_modules "$1" "$2/tree/modules" "$3" &&
		(cd "$2/tree" && find . | in_root cpio -o -H newc --quiet >../initrd) &&
		rm -r "$2/tree"
}

make_boot_image() {
	make_initrd "$1" "$2" drop_signature && unpack_kernel "$1" "$2/kernel"
}

# cached_image KERNEL_DIR NAME FUNCTION FILE...
# Prints a directory that FUNCTION has filled, and fills another when a FILE changes.
cached_image() {
	local sum dir
	sum=$(cat "$TOP"/scripts/{lib/image.sh,guest-files/mount-root} "${@:4}" | sha256sum)
	dir=$1/$2-${sum:0:8}
	[ -d "$dir" ] || lock "boot-${1##*/}"
	if [ ! -d "$dir" ]; then
		rm -rf "$dir.new"
		step "Making the $2 image" "$3" "$1" "$dir.new"
		mv "$dir.new" "$dir"
	fi
	echo "$dir"
}

# boot_image KERNEL_DIR: prints a directory that holds "kernel" and "initrd".
boot_image() {
	cached_image "$1" boot make_boot_image
}
