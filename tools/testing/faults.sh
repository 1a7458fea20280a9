#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/faults.sh [WORD | --share K/N]
#
# Puts the faults of faults.txt into a copy of the tree, one at a time, and
# checks that a test fails. With WORD, only those whose names contain it; with
# --share, only the Kth of N equal stretches of the list. Everything must be built.
set -eu -o pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/ktap.sh
. "$TOP/scripts/lib/ktap.sh"

word='' share=1 shares=1
if [[ $* =~ ^--share\ ([1-9])/([1-9])$ ]]; then
	share=${BASH_REMATCH[1]} shares=${BASH_REMATCH[2]}
elif [[ $# -le 1 && ${1-} != -* ]]; then
	word=${1-}
else
	die "usage: tools/testing/faults.sh [WORD | --share K/N]"
fi

COPY=$BUILD/faults
mapfile -t lines < <(sed '/^#/d' "$TOP/tools/testing/faults.txt")

# seed FILE OLD NEW [FILE OLD NEW]...
seed() {
	local text
	in_root rsync -rlp --checksum --delete --exclude /build --exclude .git "$TOP/" "$COPY/"
	while [ $# -gt 0 ]; do
		text=$(<"$COPY/$1")
		[ "$(grep -cF -- "$2" <<<"$text")" = 1 ] || ! echo "$1 does not have exactly one '$2'" || return
		echo "${text/"$2"/"$3"}" >"$COPY/$1"
		shift 3 || return
	done
}

# Succeeds if the host's search of the state machines fails, which a failed build does not.
noticed_by_search() {
	local output
	output=$(in_root cargo test --locked --manifest-path "$COPY/rust/iwarp/Cargo.toml" \
		--target-dir "$COPY/build/search" --test explore exhaustively 2>&1) || true
	echo "$output"
	grep -q '^test result: FAILED' <<<"$output" &&
		echo "not ok search: $(grep -m 1 -A 1 'panicked at' <<<"$output" | tail -n 1)"
}

# noticed search | noticed SELFTEST-ARGUMENT...
noticed() {
	local kernel=stock output built
	[ "$*" != search ] || {
		noticed_by_search
		return
	}
	[[ ! $* =~ --kernel\ ([a-z]+) ]] || kernel=${BASH_REMATCH[1]}
	"$COPY/scripts/module" "$kernel" || return
	ln -sfn "$BUILD/cargo" "$COPY/build/cargo"
	"$TOP/scripts/test-module" "$kernel" || return
	for built in "$kernel"-{kverbs,kload} load; do
		ln -sfn "$BUILD/$built" "$COPY/build/$built"
	done
	output=$("$COPY/scripts/selftest" --no-build --timeout 600 "$@" 2>&1) || true
	echo "$output"
	if [ "$kernel" = kcsan ]; then
		# A race may also break a test, but it is KCSAN that is on trial.
		grep -m 1 -o "BUG: KCSAN: [^']*" <<<"$output" | sed 's/^/not ok /' | grep .
	else
		grep -q '^not ok' <<<"$output"
	fi
}

# caught NAME
caught() {
	local first=${starts[$1]} last=${starts[$1]} arguments log
	while [ -n "${lines[last + 1]-}" ]; do
		last=$((last + 1))
	done
	read -ra arguments <<<"${lines[last]}"
	if log=$({ seed "${lines[@]:first+1:last-first-1}" && noticed "${arguments[@]}"; } 2>&1); then
		echo "# noticed: $(grep '^not ok' <<<"$log" | tail -n 1)"
	else
		fail_with "$log"
	fi
}

declare -A starts
chosen=()
for ((at = 1; at < ${#lines[@]}; at++)); do
	[[ -z ${lines[at - 1]} && -n ${lines[at]} ]] || continue
	starts[${lines[at]}]=$at
	[[ ${lines[at]} != *"$word"* ]] || chosen+=("${lines[at]}")
done
from=$((${#chosen[@]} * (share - 1) / shares)) to=$((${#chosen[@]} * share / shares))
chosen=("${chosen[@]:from:to-from}")
[ ${#chosen[@]} != 0 ] || die "no fault is chosen by: $*"

# All shares use one copy, so that only the first builds it from nothing.
lock faults
mkdir -p "$COPY"
ktap caught "${chosen[@]}"
