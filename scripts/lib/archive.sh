# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Takes files from Debian's packages, of any architecture, without installing them.

# archive ARCH apt-get|apt-cache ARG...
# Each architecture has lists of its own, so that the root's stay as they are.
archive() {
	local state=$CACHE/apt-$1
	mkdir -p "$state"/lists/partial
	in_root "$2" -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root \
		-o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state" \
		-o Acquire::Languages=none "${@:3}"
}

update_lists() (
	lock "apt-$1"
	archive "$1" apt-get -q --error-on=any update && touch "$CACHE/apt-$1/updated"
)

# unpack_packages ARCH DIR PACKAGE...
unpack_packages() (
	local deb
	update_lists "$1" && rm -rf "$2" && mkdir -p "$2" && cd "$2" &&
		archive "$1" apt-get -q download "${@:3}" || return
	for deb in *.deb; do
		in_root dpkg-deb -x "$deb" . && rm "$deb" || return
	done
)
