#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: native.sh WORK RELEASE [CASE...]
#
# The part of install.sh that runs in an overlay of the Debian root. It loads no
# module. It leaves the prepared tree, the clone, and DKMS's build in a tarball.
set -u
# shellcheck source=tools/testing/cases.sh
. "$(dirname "$0")/../cases.sh"

work=$1 release=$2
[[ ${IW_CXGB4_IN_ROOT-} && $(stat -fc %T /usr) = overlayfs ]] || exit 1
modules=/lib/modules/$release
c_driver=kernel/drivers/infiniband/hw/cxgb4/iw_cxgb4.ko.xz
version=$(<"$work/origin/VERSION")
clone=/var/tmp/iw_cxgb4

field() {
	modinfo -k "$release" -F "$1" iw_cxgb4
}

expect_c_driver() {
	[ "$(field filename)" = "$modules/$c_driver" ]
	cmp "$modules/$c_driver" "$work/modules/$release/$c_driver"
}

# expect_ours PATH
expect_ours() {
	[[ $(field filename) = "$modules/$1"* && $(field version) = "$version-rust" ]]
	[ "$(field signer)" = "DKMS module signing key" ]
}

# The package installs, says why it builds nothing, and so does a kernel's hook.
expect_excluded() {
	says "$1" dpkg -i "$work/package.deb"
	says "keeps its C driver" /etc/kernel/postinst.d/dkms "$release"
	expect_c_driver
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

package() {
	dpkg -i "$work/package.deb" || { cat /var/lib/dkms/iw-cxgb4/*/build/make.log && false; }
	expect_ours updates/dkms/iw_cxgb4.ko
	(($(du -sm "/var/cache/iw_cxgb4/$release" | cut -f1) < 500))
	says "c4iwstat $version" c4iwstat --version
	[ -f /usr/share/man/man8/c4iwstat.8.gz ]
	[ -f /usr/share/c4iwstat/iw_cxgb4.rules.yml ]
	[ -z "$(systemd-analyze verify --man=no c4iwstat-metrics.timer 2>&1)" ]
	refuses disabled systemctl is-enabled c4iwstat-metrics.timer
	dkms mktarball "iw-cxgb4/$version" -k "$release" --archive "$work/built.tar.gz"
	cp "$(field filename)" "$work/"
	xz -df "$work/iw_cxgb4.ko.xz"
	refuses "remove the package" "$work/origin/scripts/install-module" "$work/iw_cxgb4.ko"
	dpkg -r iw-cxgb4-dkms
	expect_c_driver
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
	expect_ours updates/iw_cxgb4.ko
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
[ $# -gt 0 ] || set -- wrong_rustc kernel_without_rust wrong_source package newer_series clone \
	staged_from_a_given_tree
run_cases "$@"
