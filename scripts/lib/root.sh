# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The Debian root: the toolchain, QEMU and the guest's programs.

check_host() {
	local need missing=()
	[ "$(uname -sm)" = "Linux x86_64" ] || die "the guest needs an x86-64 Linux host"
	for need in unshare:util-linux flock:util-linux mount:mount chroot:coreutils; do
		PATH=$PATH:/usr/sbin command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
	done
	[ ${#missing[@]} = 0 ] || die "install these packages first: ${missing[*]}"
	"${AS_ROOT[@]}" true || explain_no_namespace
}

explain_no_namespace() {
	[ "$EUID" != 0 ] || die "cannot make a mount namespace; a container needs CAP_SYS_ADMIN"
	command -v newuidmap >/dev/null || die "install the package uidmap first, or run this as root"
	grep -qsE "^($(id -un)|$EUID):" /etc/subuid ||
		die "you have no subordinate ids: ask root to run" \
			"'usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $(id -un)'"
	die "cannot make a user namespace: allow them, with util-linux 2.38 or later, or run this as root"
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

# bootstrap SUITE DIR
# The host's mirror may be a snapshot, so the host's rule for the age of its lists holds too.
bootstrap() {
	local mirror mode=root ages
	[ "$EUID" = 0 ] || mode=unshare
	if ! command -v mmdebstrap >/dev/null; then
		{ [ "$EUID" = 0 ] && command -v apt-get >/dev/null; } ||
			die "install these first: mmdebstrap, apt and Debian's archive keyring"
		step "Installing mmdebstrap on the host" install_mmdebstrap
	fi
	mirror=$(debian_mirror)
	ages=$(apt-config dump Acquire::Check-Valid-Until)
	mkdir -p "${2%/*}"
	"${AS_ROOT[@]}" rm -rf "$2"
	step "Making the Debian root" "${AS_ROOT[@]}" mmdebstrap --variant=apt --mode="$mode" \
		--include=ca-certificates --dpkgopt=force-unsafe-io \
		--aptopt='APT::Install-Recommends "false"' ${ages:+--aptopt="$ages"} \
		"$1" "$2" ${mirror:+"$mirror"}
	# Installing a package must not start its daemon on the host.
	printf '#!/bin/sh\nexit 101\n' >"$2/usr/sbin/policy-rc.d"
	chmod +x "$2/usr/sbin/policy-rc.d"
	touch "$2/etc/hosts" "$2/etc/resolv.conf"
}

bootstrap_root() {
	bootstrap "$DEBIAN_SUITE" "$ROOT.new"
	sed -n "s/ $DEBIAN_SUITE main/ $DEBIAN_SUITE-backports main/p" \
		"$ROOT.new/etc/apt/sources.list" >"$ROOT.new/etc/apt/sources.list.d/backports.list"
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

# packages_for PURPOSE...: from scripts/config/packages, one to a line.
packages_for() {
	awk -v wanted=" $* " '/^[^#]/ && index(wanted, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
		"$TOP/scripts/config/packages"
}

# add_packages TITLE PURPOSE...: unless the root has them. Hold the root's lock.
add_packages() {
	local packages
	mapfile -t packages < <(packages_for "${@:2}")
	grep -qvxFf "$ROOT/installed" <(printf '%s\n' "${packages[@]}") || return 0
	step "Installing $1" install_packages "${packages[@]}"
	printf '%s\n' "${packages[@]}" >>"$ROOT/installed"
}

setup_root() {
	check_host
	lock root
	[ -d "$ROOT" ] || bootstrap_root
	touch "$ROOT/installed"
	add_packages "the toolchain and QEMU" host guest
}
