# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# KTAP for tests that are shell functions. A case fails at its first failing
# command; its trace and output are shown only then.

# run_cases FUNCTION...
run_cases() {
	local name log start number=0 failed=0
	log=$(mktemp)
	echo "KTAP version 1"
	echo "1..$#"
	for name; do
		number=$((number + 1)) start=$SECONDS
		# In a condition, or after ||, the shell would ignore -e.
		set +e
		(
			set -ex -o pipefail
			"$name"
		) >"$log" 2>&1 </dev/null
		# shellcheck disable=SC2181
		if [ $? = 0 ]; then
			echo "ok $number $name # $((SECONDS - start)) s"
		else
			tail -n 60 "$log" | sed 's/^/# /'
			echo "not ok $number $name"
			failed=1
		fi
	done
	rm "$log"
	return "$failed"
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
