#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: in-guest.sh [CASE...]
#
# The part of install.sh that runs in the guest: there and back again, twice, in
# one boot. Only udev loads iw_cxgb4.
set -u
# shellcheck source=tools/testing/cases.sh
. "$(dirname "$0")/../cases.sh"

[ -e /opt/guest/settings ] || exit 1
work=/mnt/share
release=$(uname -r)
version=$(dpkg-deb -f "$work/package.deb" Version)
first_version=$(dpkg-deb -f "$work/first.deb" Version)
clone=/var/tmp/iw_cxgb4

# within SECONDS COMMAND...
within() {
	local end=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < end)) || return
		sleep 1
	done
}

# borrow DIR: as the earlier stages have left it.
borrow() {
	mkdir -p "$1"
	mount --bind "$work/upper$1" "$1"
}

# What "apt install" of the kernel's headers and source has brought.
borrow_packages() {
	local dir
	for dir in "$work"/upper/usr/{src/linux-headers-*-common*,lib/linux-kbuild-*}; do
		borrow "${dir#"$work/upper"}"
	done
	ln -s "$work"/upper/usr/src/linux-source-*.tar.xz /usr/src/
	cp "$work/upper/var/lib/dpkg/status" /var/lib/dpkg/
}

set_up() {
	umount "$work"
	mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose share "$work"
	if [ -n "$COMPILE" ]; then
		borrow_packages
	else
		borrow /var/cache/iw_cxgb4
	fi
	borrow "/usr/src/linux-headers-$release"
	mount -t tmpfs modules /usr/lib/modules
	cp -r "$work/modules/$release" /usr/lib/modules/
	depmod
	ports-up
	/usr/lib/systemd/systemd-udevd --daemon --resolve-names=never >/dev/null 2>&1
}

# udev_loads VERSION: the C driver has none. udev then renames the device.
udev_loads() {
	local server options=(-a 192.0.2.1 -p $((7000 + SECONDS)) -V -C 10)
	[ ! -d /sys/module/iw_cxgb4 ] || rmmod iw_cxgb4
	udevadm control --reload
	udevadm trigger --action=add --settle /sys/class/net/eth0
	[ -d /sys/module/iw_cxgb4 ]
	[[ $(cat /sys/module/iw_cxgb4/version 2>/dev/null) = "$1" ]]
	[[ $(modinfo -F version iw_cxgb4) = "$1" ]]
	within 120 test -e /dev/infiniband/uverbs0
	udevadm settle

	rping -s "${options[@]}" &
	server=$!
	within 120 says stid sh -c 'cat /sys/kernel/debug/iw_cxgb4/*/eps'
	[ "$(rping -c -v "${options[@]}" | grep -c 'ping data: rdma-ping-')" = 10 ]
	wait "$server"
}

before_anything() {
	udev_loads ''
}

# change_to PACKAGE VERSION
change_to() {
	# DKMS takes a module that is already built from this file.
	[ -n "$COMPILE" ] || install -D -m 644 "$work/$1.tar.gz" \
		"/usr/share/iw-cxgb4-dkms/iw-cxgb4-$2.dkms.tar.gz"
	dpkg -i "$work/$1.deb" || { cat /var/lib/dkms/iw-cxgb4/*/build/make.log && false; }
}

install_package() {
	change_to package "$version"
	refuses "WARNING: the host runs the C driver" /usr/sbin/c4iwstat check
	udev_loads "$version-rust"
	says "is healthy" /usr/sbin/c4iwstat check
	says "driver $version-rust" /usr/sbin/c4iwstat
	says PASSED env PATH=/usr/sbin:/usr/bin c4iwtest 192.0.2.1 --seconds 1 --connections 16
}

# Until the driver is changed over, each version's c4iwstat must read the other's module.
roll_back() {
	change_to first "$first_version"
	says "driver $version-rust" /usr/sbin/c4iwstat
	udev_loads "$first_version-rust"
}

upgrade() {
	change_to package "$version"
	says "driver $first_version-rust" /usr/sbin/c4iwstat
	udev_loads "$version-rust"
}

remove_package() {
	dpkg -r iw-cxgb4-dkms
	udev_loads ''
}

make_install() {
	git config --global safe.directory '*'
	git clone -q "file://$work/origin" "$clone"
	if [ -z "$COMPILE" ]; then
		cp -r "$work/upper$clone/build" "$clone/"
		rm "$clone/build/$release/iw_cxgb4.ko"
		find "$clone/build" -type f -exec touch -d "$(date -Ins)" {} +
	fi
	make -C "$clone" install
	refuses "WARNING: the host runs the C driver" /opt/guest/bin/c4iwstat check
	udev_loads "$("$clone/scripts/version")-rust"
}

make_uninstall() {
	make -C "$clone" uninstall
	udev_loads ''
}

[ $# -gt 0 ] || set -- set_up before_anything install_package roll_back upgrade remove_package \
	make_install make_uninstall
run_cases "$@"
