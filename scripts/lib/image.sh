# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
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

# unpack_modules KERNEL_DIR DIR: numbers the files in the order of loading.
unpack_modules() {
	local path file count=10
	in_root modprobe -d "$1" -S "$(cat "$1/release")" -a --show-depends "${BOOT_MODULES[@]}" \
		2>/dev/null | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$2/list" || true
	while read -r path; do
		file=$2/$((count++))-$(basename "$path" .xz)
		in_root xz -dcf "$path" >"$file" </dev/null && drop_signature "$file" || return
	done <"$2/list"
	rm "$2/list"
}

make_boot_image() {
	local new=$2.new
	rm -rf "$new"
	mkdir -p "$new"/tree/{bin,modules} &&
		cp "$ROOT/usr/bin/busybox" "$new/tree/bin/" &&
		cp "$TOP/scripts/guest-files/mount-root" "$new/tree/init" &&
		unpack_kernel "$1" "$new/kernel" &&
		unpack_modules "$1" "$new/tree/modules" &&
		(cd "$new/tree" && find . | in_root cpio -o -H newc --quiet >../initrd) &&
		rm -r "$new/tree" &&
		mv "$new" "$2"
}

# boot_image KERNEL_DIR: prints a directory that holds "kernel" and "initrd".
boot_image() {
	local sum dir
	sum=$(cat "$TOP"/scripts/{lib/image.sh,guest-files/mount-root} | sha256sum)
	dir=$1/boot-${sum:0:8}
	if [ ! -d "$dir" ]; then
		lock "boot-${1##*/}"
		[ -d "$dir" ] || step "Making the boot image" make_boot_image "$1" "$dir"
	fi
	echo "$dir"
}
