#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/two-guests.sh [--GUEST-OPTION[=VALUE]...] TEST[:WORDS]...
#
# Runs selftests in two guests on one wire: station 1 with our driver, and
# station 2 with the C driver, unless --driver says otherwise. They share a directory.
# Everything must be built.
set -u
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"

work=$(mktemp -d /tmp/iw_cxgb4-wire.XXXXXX)
trap 'rm -rf "$work"' EXIT
mkdir "$work/share"
options=(--no-build --wire "$work/wire" --share "$work/share")
while [[ ${1-} = --* ]]; do
	options+=("$1")
	shift
done
status=0

"$TOP/scripts/selftest" --driver c "${options[@]}" --station 2 -- "$@" >"$work/log" 2>&1 &
echo "# station 1"
"$TOP/scripts/selftest" "${options[@]}" --station 1 -- "$@" || status=1
wait $! || status=1
echo "# station 2"
cat "$work/log"
exit "$status"
