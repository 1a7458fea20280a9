#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/documentation.sh [CASE...]
#
# "make doc" and "make rust-analyzer" work, and leave out no crate.
set -eu
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

cd "$TOP"
read -ra crates < <(sed -n 's/^crates := //p' Kbuild)

manual() {
	scripts/doc manual
	grep -q tcam_full build/doc/manual/troubleshooting.html
	grep -q tcam_full build/doc/c4iwstat.8.html
}

rustdoc() {
	local crate
	scripts/doc rustdoc
	for crate in "${crates[@]}"; do
		[[ $crate = *sys ]] || grep -q "$crate/index.html" build/doc/rustdoc/index.html
	done
}

rust_analyzer() {
	local crate path
	scripts/rust-analyzer
	for crate in "${crates[@]}"; do
		grep -qF "\"$TOP/rust/$crate/$crate.rs\"" rust-project.json
	done
	# Each must exist for an editor, outside the Debian root.
	grep -o ' "/[^"]*"' rust-project.json | cut -d '"' -f 2 | sort -u | while read -r path; do
		[ -e "$path" ]
	done
}

[ $# -gt 0 ] || set -- manual rustdoc rust_analyzer
run_cases "$@"
