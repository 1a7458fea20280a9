# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The cross compiler and QEMU for arm64, and the root of such a guest.

setup_arm64_tools() {
	lock root
	add_packages "the cross compiler and QEMU for arm64" arm64-host
}

# make_arm64_root DIR PACKAGE...
# No program of arm64 can run here, so the packages are only unpacked. This does as much of
# their scripts' work as the guest needs.
make_arm64_root() {
	local new=$1.new packages
	update_lists arm64 || return
	mapfile -t packages < <(archive arm64 apt-get --simulate install '?essential?architecture(arm64)' \
		"${@:2}" | awk '$1 == "Inst" { print $2 }')
	((${#packages[@]})) && unpack_packages arm64 "$new" "${packages[@]}" || return
	cp "$new/usr/share/base-passwd/passwd.master" "$new/etc/passwd" &&
		cp "$new/usr/share/base-passwd/group.master" "$new/etc/group" &&
		ln -s mawk "$new/usr/bin/awk" &&
		in_root python3 -m compileall -q -s "$new" -p / "$new"/usr/lib/python3* &&
		mv "$new" "$1"
}

setup_arm64_root() {
	local packages sum dir
	mapfile -t packages < <(packages_for guest arm64-guest)
	sum=$(sha256sum <<<"${packages[*]}")
	dir=$CACHE/root-$DEBIAN_SUITE-arm64-${sum:0:8}
	lock root-arm64
	[ -d "$dir" ] || step "Making the root for arm64" make_arm64_root "$dir" "${packages[@]}"
	echo "$dir"
}
