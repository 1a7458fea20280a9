#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/unprivileged.sh [CASE...]
#
# A user who is not root runs the demonstration, from an empty cache. Under root,
# that user is made up for the occasion, in mounts that nothing else sees.
# The case all_tests runs only if it is named, as it builds the debug kernel.
set -eu -o pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/sources.sh
. "$TOP/scripts/lib/sources.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

ID=54321
unset MAKEFLAGS MAKELEVEL MFLAGS IW_CXGB4_CACHE XDG_CACHE_HOME
work=$(mktemp -d /var/tmp/iw_cxgb4.XXXXXX)
trap '"${AS_ROOT[@]}" rm -rf "$work"' EXIT
mkdir -p "$work/etc" "$work/home/clone"
sources | copy_sources "$work/home/clone"
cd "$work/home/clone"

become=()
if [ "$EUID" = 0 ]; then
	chmod 755 "$work"
	chown -R "$ID:$ID" "$work/home"
	{ cat /etc/passwd && echo "tester:x:$ID:$ID::$work/home:/bin/sh"; } >"$work/etc/passwd"
	echo "tester:$((ID * 10000)):65536" | tee "$work/etc/subuid" >"$work/etc/subgid"
	# shellcheck disable=SC2016
	become=(unshare --mount sh -ec 'for file in "$0"/*; do
			mount --bind "$file" "/etc/${file##*/}"
		done; exec "$@"' "$work/etc"
		setpriv --reuid "$ID" --regid "$ID" --clear-groups env USER=tester LOGNAME=tester)
fi

as_user() {
	"${become[@]}" env HOME="$work/home" PATH=/usr/bin:/bin "$@"
}

demonstration() {
	[ "$(as_user id -u)" != 0 ]
	says "rping verified 100" as_user make run
}

selftest_and_linter() {
	says "ok 1 rping" as_user scripts/selftest -- loopback.py:first
	says "ok 1 kselftest" as_user scripts/lint kselftest
}

all_tests() {
	as_user make test | tail -n 60 | tee "$work/results"
	grep -qE '^[1-9][0-9]* passed, 0 failed$' "$work/results"
}

[ $# -gt 0 ] || set -- demonstration selftest_and_linter
run_cases "$@"
