#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/debian-testing.sh
#
# Installs the package in a new root of Debian testing, where DKMS builds the
# module for that suite's kernel with its rustc. Then boots that root and kernel.
set -eu -o pipefail
SELF=$(realpath "$0")
# shellcheck source=scripts/lib/common.sh
. "${SELF%/*}/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/root.sh
. "$TOP/scripts/lib/root.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

unset MAKEFLAGS MAKELEVEL MFLAGS
root=$BUILD/debian-testing
version=$("$TOP/scripts/version")-rust

in_testing() {
	in_root --root "$root" env DEBIAN_FRONTEND=noninteractive "$@"
}

# The root is given the files that make it a kernel's directory for scripts/guest too.
make_root() {
	local release packages
	"$TOP/scripts/setup" root
	bootstrap testing "$root"
	in_testing apt-get -q update
	release=$(in_testing apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-//p')
	mapfile -t packages < <(packages_for guest)
	in_testing apt-get -qy install "${packages[@]}" linux-{binary,modules,headers}-"$release" linux-source
	install -D "$root/usr/src/linux-headers-$release/.config" "$root/build/.config"
	find "$root/boot" "$root/usr/lib/modules" -type f -name 'vmlinuz*' -exec cp {} "$root/vmlinuz" \; -quit
	echo "$release" >"$root/release"
}

package_builds_the_module() {
	local package
	package=$(make -s -C "$TOP" deb)
	in_testing apt-get -qy install "$package"
	says "$version" in_testing modinfo -k "$(<"$root/release")" -F version iw_cxgb4
	refuses '' grep -i warning: "$root"/var/lib/dkms/iw-cxgb4/*/*/x86_64/log/make.log
}

make_root >&2
echo "# Linux $(<"$root/release"), $(grep -o 'rustc [0-9.]*' "$root/build/.config")"
run_cases package_builds_the_module
# The guest is told of the C driver so that it loads whichever is installed.
"$TOP/scripts/guest" --root "$root" --kernel-dir "$root" --driver c --profile vendor --fw-offload \
	--timeout 600 /dev/stdin <<-EOF
	set -ex
	[ "\$(cat /sys/module/iw_cxgb4/version)" = $version ]
	c4iwtest 192.0.2.1 --seconds 1 --connections 16
	T4_DRIVER=rust "\$T4_TESTS/traffic.py" TCAM "64 bytes"
EOF
in_root rm -rf "$root"
