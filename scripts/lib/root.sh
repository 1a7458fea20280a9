# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The Debian root: the toolchain, QEMU and the guest's programs.

check_host() {
	local need missing=()
	[ "$(uname -sm)" = "Linux x86_64" ] || die "the guest needs an x86-64 Linux host"
	[ "$(id -u)" = 0 ] || die "the Debian root needs mounts and chroot: run this as root"
	for need in unshare:util-linux flock:util-linux mount:mount chroot:coreutils; do
		command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
	done
	[ ${#missing[@]} = 0 ] || die "install these packages first: ${missing[*]}"
	unshare --mount true ||
		die "cannot make a mount namespace; a container needs CAP_SYS_ADMIN"
}

install_mmdebstrap() {
	apt-get update &&
		DEBIAN_FRONTEND=noninteractive apt-get install -y mmdebstrap debian-archive-keyring
}

# Prints DEBIAN_MIRROR, else the host's own Debian mirror, else nothing, which
# leaves the choice to mmdebstrap.
debian_mirror() {
	if [ -n "${DEBIAN_MIRROR-}" ]; then
		echo "$DEBIAN_MIRROR"
	else
		# shellcheck disable=SC2016
		apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n 1p
	fi
}

bootstrap_root() {
	local mirror
	if ! command -v mmdebstrap >/dev/null; then
		command -v apt-get >/dev/null ||
			die "install these first: mmdebstrap, apt and Debian's archive keyring"
		step "Installing mmdebstrap on the host" install_mmdebstrap
	fi
	mirror=$(debian_mirror)
	rm -rf "$ROOT.new"
	step "Making the Debian root" mmdebstrap --variant=apt --mode=root \
		--include=ca-certificates --dpkgopt=force-unsafe-io \
		--aptopt='APT::Install-Recommends "false"' \
		"$DEBIAN_SUITE" "$ROOT.new" ${mirror:+"$mirror"}
	sed -n "s/ $DEBIAN_SUITE main/ $DEBIAN_SUITE-backports main/p" \
		"$ROOT.new/etc/apt/sources.list" >"$ROOT.new/etc/apt/sources.list.d/backports.list"
	# Installing a package must not start its daemon on the host.
	printf '#!/bin/sh\nexit 101\n' >"$ROOT.new/usr/sbin/policy-rc.d"
	chmod +x "$ROOT.new/usr/sbin/policy-rc.d"
	touch "$ROOT.new/etc/hosts" "$ROOT.new/etc/resolv.conf"
	mv "$ROOT.new" "$ROOT"
}

install_packages() {
	local apt=(in_root env DEBIAN_FRONTEND=noninteractive apt-get -y) name
	local plain=() backports=()
	for name; do
		case $name in
		*/backports) backports+=("${name%/*}") ;;
		*) plain+=("$name") ;;
		esac
	done
	"${apt[@]}" update &&
		"${apt[@]}" install "${plain[@]}" &&
		"${apt[@]}" install -t "$DEBIAN_SUITE-backports" "${backports[@]}" &&
		"${apt[@]}" clean
}

setup_root() {
	local packages
	mapfile -t packages < <(sed 's/#.*//' "$TOP/scripts/config/packages" | xargs -n 100 | tr ' ' '\n')
	check_host
	lock root
	[ -d "$ROOT" ] || bootstrap_root
	touch "$ROOT/installed"
	if grep -qvxFf "$ROOT/installed" <(printf '%s\n' "${packages[@]}"); then
		step "Installing the toolchain and QEMU into it" install_packages "${packages[@]}"
		printf '%s\n' "${packages[@]}" >>"$ROOT/installed"
	fi
}
