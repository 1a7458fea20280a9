# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# KTAP for the scripts that run on the host.

# ktap FUNCTION NAME...: calls FUNCTION with each NAME, and reports how that ended.
# FUNCTION starts with -e off, and may print lines that start with "# ".
ktap() {
	local - name start number=0 failed=0
	set +e
	echo "KTAP version 1"
	echo "1..$(($# - 1))"
	for name in "${@:2}"; do
		number=$((number + 1)) start=$SECONDS
		# Within a condition, or before ||, FUNCTION could not switch -e on.
		"$1" "$name"
		# shellcheck disable=SC2181
		if [ $? = 0 ]; then
			echo "ok $number $name # $((SECONDS - start)) s"
		else
			echo "not ok $number $name"
			failed=1
		fi
	done
	return "$failed"
}

# fail_with TEXT
fail_with() {
	echo "# ${1//$'\n'/$'\n'# }"
	return 1
}

# quietly COMMAND...: shows what the command prints only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || fail_with "$output"
}
