# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What a guest with Secure Boot starts from: OVMF with Microsoft's keys, and Debian's signed
# shim, GRUB and kernel. A key that is made here is enrolled as the owner's, and signs modules.

# Owns the entries of shim's list of keys.
SHIM_GUID=605dab50-e046-4300-abb6-3dd810dd8b23

make_secure_boot_image() {
	local dir=$2 debian=$2/debian release
	release=$(<"$1/release")
	make_initrd "$1" "$dir" true &&
		unpack_packages amd64 "$debian" ovmf shim-signed grub-efi-amd64-signed \
			"linux-binary-$release" &&
		cp "$debian/usr/share/OVMF/OVMF_CODE_4M.secboot.fd" "$dir/firmware" &&
		cp "$debian/usr/lib/shim/shimx64.efi.signed" "$dir/bootx64.efi" &&
		cp "$debian/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed" "$dir/grubx64.efi" &&
		cp "$(find "$debian" -type f -name 'vmlinuz*' -print -quit)" "$dir/kernel" &&
		in_root openssl req -x509 -newkey rsa:2048 -noenc -days 36500 -subj '/CN=iw_cxgb4 test key' \
			-keyout "$dir/key" -out "$dir/certificate" &&
		in_root virt-fw-vars --input "$debian/usr/share/OVMF/OVMF_VARS_4M.ms.fd" \
			--add-mok "$SHIM_GUID" "$dir/certificate" --output "$dir/variables" &&
		rm -r "$debian"
}

# secure_boot_image KERNEL_DIR: as boot_image, with "firmware", "variables" and the loaders too.
secure_boot_image() {
	(lock root && add_packages "the tools for Secure Boot" secure-boot) || return
	cached_image "$1" secure-boot make_secure_boot_image "$TOP/scripts/lib/secure-boot.sh"
}

# make_boot_disk IMAGE DIR KERNEL-ARG...: the files of an EFI system partition.
make_boot_disk() {
	mkdir -p "$2"/EFI/{boot,debian}
	cp "$1"/*.efi "$2/EFI/boot/"
	cp "$1"/{kernel,initrd} "$2/"
	printf '%s\n' "linux /kernel ${*:3}" 'initrd /initrd' boot >"$2/EFI/debian/grub.cfg"
}

# sign_modules IMAGE KERNEL_DIR DIR
sign_modules() {
	local module
	for module in "$3"/*.ko; do
		[ ! -f "$module" ] ||
			in_root "$2/build/scripts/sign-file" sha256 "$1/key" "$1/certificate" "$module"
	done
}
