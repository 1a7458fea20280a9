# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# KTAP for tests that are shell functions. A case fails at its first failing
# command; its trace and output are shown only then.

# shellcheck source=scripts/lib/ktap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/ktap.sh"

run_case() {
	local log status
	log=$(mktemp)
	(
		set -ex -o pipefail
		"$1"
	) >"$log" 2>&1 </dev/null
	status=$?
	[ "$status" = 0 ] || tail -n 60 "$log" | sed 's/^/# /'
	rm "$log"
	return "$status"
}

# run_cases FUNCTION...
run_cases() {
	ktap run_case "$@"
}

# says TEXT COMMAND...: the command succeeds, and prints the text.
says() {
	local output status=0
	output=$("${@:2}" 2>&1) || status=$?
	echo "$output"
	[[ $status = 0 && $output = *"$1"* ]]
}

# refuses TEXT COMMAND...: the command fails, and prints the text.
refuses() {
	local output status=0
	output=$("${@:2}" 2>&1) || status=$?
	echo "$output"
	[[ $status != 0 && $output = *"$1"* ]]
}
