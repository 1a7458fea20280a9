#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/series.sh [SELFTEST-ARG...]
#
# Builds the module for each supported series that the cache or the mirror has, and
# allows no warning. With arguments it runs scripts/selftest on each instead.
set -eu -o pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

found=$("$TOP/scripts/setup" series)
[ -n "$found" ] || die "none of Linux ${KERNEL_SERIES[*]} can be had"
# The first is the default. It goes unnamed, so as not to be built a second time.
mapfile -t series <<<"$found"

builds() {
	local output name=stock
	[ "$1" = "${series[0]}" ] || name+=-$1
	"$TOP/scripts/setup" "$name" >/dev/null || return
	output=$("$TOP/scripts/module" "$name" 2>&1) && [[ ${output,,} != *warning:* ]] &&
		says "vermagic=$1." grep -ao 'vermagic=[0-9.]*' "$BUILD/$name/iw_cxgb4.ko" >/dev/null && return
	# A crate warns only when it is compiled.
	rm -rf "${BUILD:?}/stock-$1"
	fail_with "$output"
}

runs() {
	local one status=0
	echo "# Linux ${series[0]}"
	"$TOP/scripts/selftest" "$@" || status=1
	for one in "${series[@]:1}"; do
		echo "# Linux $one"
		"$TOP/scripts/selftest" --series "$one" "$@" || status=1
	done
	return "$status"
}

if [ $# = 0 ]; then
	ktap builds "${series[@]}"
else
	runs "$@"
fi
