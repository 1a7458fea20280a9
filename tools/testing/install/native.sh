#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: native.sh WORK RELEASE [CASE...]
#
# The part of install.sh that runs in an overlay of the Debian root. It loads no
# module. It leaves the prepared tree, the clone, and DKMS's builds in tarballs.
set -u
# shellcheck source=tools/testing/cases.sh
. "$(dirname "$0")/../cases.sh"

work=$1 release=$2
[[ ${IW_CXGB4_IN_ROOT-} && $(stat -fc %T /usr) = overlayfs ]] || exit 1
modules=/lib/modules/$release
c_driver=kernel/drivers/infiniband/hw/cxgb4/iw_cxgb4.ko.xz
version=$(dpkg-deb -f "$work/package.deb" Version)
first_version=$(dpkg-deb -f "$work/first.deb" Version)
clone=/var/tmp/iw_cxgb4

field() {
	modinfo -k "$release" -F "$1" iw_cxgb4
}

expect_c_driver() {
	[ "$(field filename)" = "$modules/$c_driver" ]
	cmp "$modules/$c_driver" "$work/modules/$release/$c_driver"
}

# expect_ours PATH VERSION
expect_ours() {
	[[ $(field filename) = "$modules/$1"* && $(field version) = "$2-rust" ]]
	[ "$(field signer)" = "DKMS module signing key" ]
}

# expect_warning TEXT: what "c4iwstat check" would say here, if that kernel ran with the C driver.
expect_warning() {
	local machine
	machine=$(mktemp -d)
	mkdir -p "$machine"/{proc/sys/kernel,sys/module/iw_cxgb4,sys/kernel/debug/iw_cxgb4/0000:01:00.4}
	echo "$release" >"$machine/proc/sys/kernel/osrelease"
	ln -s /lib /usr /var "$machine/"
	refuses "$1" c4iwstat check --root "$machine" | grep '^WARNING: the host runs the C driver'
	rm -r "$machine"
}

# The package installs, says why it builds nothing, and so does a kernel's hook.
expect_excluded() {
	says "$1" dpkg -i "$work/package.deb"
	says "keeps its C driver" /etc/kernel/postinst.d/dkms "$release"
	expect_c_driver
	expect_warning "$1"
	refuses "$1" make -C "$work/origin" install KERNELRELEASE="$release"
	dpkg -r iw-cxgb4-dkms
}

wrong_rustc() {
	trap 'rm /usr/sbin/rustc' EXIT
	printf '#!/bin/sh\necho rustc 1.99.0\n' >/usr/sbin/rustc
	chmod +x /usr/sbin/rustc
	expect_excluded "but here is rustc 1.99.0"
}

kernel_without_rust() {
	config=$modules/build/include/config/auto.conf
	trap 'mv "$config.real" "$config"' EXIT
	sed -i.real '/^CONFIG_RUST=/d' "$config"
	expect_excluded "CONFIG_RUST is not set"
}

# Another release of Debian's source package is no better than none.
wrong_source() {
	trap 'mv /var/lib/dpkg/status.real /var/lib/dpkg/status' EXIT
	sed -i.real '/^Package: linux-source-/,/^$/s/^Version: .*/Version: 1-1/' /var/lib/dpkg/status
	export IW_CXGB4_TREES=/var/tmp/no-trees
	expect_excluded "is missing: apt install linux-source-"
}

# change_to PACKAGE VERSION: afterwards nothing is left of another version.
change_to() {
	dpkg -i "$work/$1.deb" || { cat /var/lib/dkms/iw-cxgb4/*/build/make.log && false; }
	expect_ours updates/dkms/iw_cxgb4.ko "$2"
	[ "$(c4iwstat --version && c4iwtest --version)" = "c4iwstat $2"$'\n'"c4iwtest $2" ]
	[ "$(dkms status | cut -d ' ' -f 1-4)" = "iw-cxgb4/$2, $release, x86_64: installed" ]
	[ "$(echo /usr/src/iw-cxgb4-*)" = "/usr/src/iw-cxgb4-$2" ]
	dkms mktarball "iw-cxgb4/$2" -k "$release" --archive "$work/$1.tar.gz"
}

first_release() {
	change_to first "$first_version"
}

# The tree that the first release has prepared lacks a header, and must be prepared again.
upgrade() {
	[ "$(field version)" = "$first_version-rust" ]
	dpkg --compare-versions "$version" gt "$first_version"
	change_to package "$version"
	[ ! -e "/var/cache/iw_cxgb4/excluded/$release" ]
	expect_warning "rmmod iw_cxgb4 && modprobe iw_cxgb4"
	(($(du -sm "/var/cache/iw_cxgb4/$release" | cut -f1) < 500))
	[ -f /usr/share/man/man8/c4iwstat.8.gz ]
	[ -f /usr/share/c4iwstat/iw_cxgb4.rules.yml ]
	[ -z "$(systemd-analyze verify --man=no c4iwstat-metrics.timer 2>&1)" ]
	refuses disabled systemctl is-enabled c4iwstat-metrics.timer
	cp "$(field filename)" "$work/"
	xz -df "$work/iw_cxgb4.ko.xz"
	refuses "remove the package" "$work/origin/scripts/install-module" "$work/iw_cxgb4.ko"
}

roll_back() {
	[ "$(field version)" = "$version-rust" ]
	change_to first "$first_version"
}

# The old module has gone by the time that the new one fails to build.
failed_upgrade() {
	trap 'dpkg -r iw-cxgb4-dkms' EXIT
	[ "$(field version)" = "$first_version-rust" ]
	dpkg --unpack "$work/package.deb"
	# shellcheck disable=SC2016
	echo '$(error broken)' >>"/usr/src/iw-cxgb4-$version/Kbuild"
	refuses make.log dpkg --configure iw-cxgb4-dkms
	expect_c_driver
	expect_warning "failed to build it for Linux $release: see /var/lib/dkms/iw-cxgb4/$version/build/make.log"
}

# Its programs cannot run here, and the rest of it is the same.
arm64_package() {
	local program
	[ "$(dpkg-deb -f "$work/arm64.deb" Architecture)" = arm64 ]
	says librdmacm1 dpkg-deb -f "$work/arm64.deb" Depends
	refuses '' grep 'cross\|:arm64' <(dpkg-deb -f "$work/arm64.deb" Depends)
	cd "$(mktemp -d)"
	dpkg-deb -x "$work/arm64.deb" arm64
	dpkg-deb -x "$work/package.deb" amd64
	for program in arm64/usr/sbin/{c4iwstat,c4iwtest}; do
		says AArch64 readelf -h "$program"
		grep -qF "$version" "$program"
	done
	diff -r --exclude sbin --exclude changelog.gz amd64 arm64
	rm -r "$PWD"
}

# The installed source is made to know only an older series, and at first is broken too.
newer_series() {
	local source=/usr/src/iw-cxgb4-$version
	trap 'dpkg -r iw-cxgb4-dkms' EXIT
	dpkg --unpack "$work/package.deb"
	sed -i 's/^KERNEL_SERIES=.*/KERNEL_SERIES=(7.0)/' "$source/scripts/lib/common.sh"
	echo 'ccflags-y += --no-such-option -D=' >>"$source/Kbuild"
	says "the driver does not build for it" dpkg --configure iw-cxgb4-dkms
	says "keeps its C driver" /etc/kernel/postinst.d/dkms "$release"
	expect_c_driver

	sed -i '$d' "$source/Kbuild"
	"$source/scripts/prepare-kernel" --check "$release"
	[ -f "/var/cache/iw_cxgb4/$release/trial/iw_cxgb4.ko" ]
}

clone() {
	rm -rf "$clone"
	git clone -q "file://$work/origin" "$clone"
	cd "$clone"
	export KERNELRELEASE=$release
	touch /var/tmp/before
	make install SIGN_KEY=/var/lib/dkms/mok.key SIGN_CERT=/var/lib/dkms/mok.pub
	expect_ours updates/iw_cxgb4.ko "$(<VERSION)+1.g$(git rev-parse --short=7 HEAD)"
	# The package's tree was used, and not prepared again.
	[ /var/tmp/before -nt "/var/cache/iw_cxgb4/$release/build/.config" ]
	make uninstall
	expect_c_driver
	says "There is no" make uninstall
	[ -z "$(git status --porcelain)" ]
}

staged_from_a_given_tree() {
	local options=(KDIR="/var/cache/iw_cxgb4/$release/build" OUT="build/$release")
	cd "$clone"
	make "${options[@]}" DESTDIR=/var/tmp/stage install
	[ -f "/var/tmp/stage$modules/updates/iw_cxgb4.ko" ]
	expect_c_driver
	make "${options[@]}" DESTDIR=/var/tmp/stage uninstall
	[ ! -e "/var/tmp/stage$modules/updates" ]
}

shift 2
[ $# -gt 0 ] || set -- wrong_rustc kernel_without_rust wrong_source arm64_package \
	first_release upgrade roll_back failed_upgrade newer_series clone staged_from_a_given_tree
run_cases "$@"
