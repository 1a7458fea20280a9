#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: tools/testing/source-only.sh --series X.Y [GUEST-OPTION...] -- TEST[:WORDS]...
#
# For a series of which Debian has only the source, and whose kernel has no zerocopy.
# It builds that kernel, and the module with no warning, tries the ways in which zerocopy
# is had, and runs scripts/selftest. If the source has gone, nothing but this fails.
set -u -o pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

[[ $# -gt 3 && $1 = --series ]] ||
	die "usage: tools/testing/source-only.sh --series X.Y [GUEST-OPTION...] -- TEST[:WORDS]..."
kernel_name=stock-$2
work=$(mktemp -d /tmp/iw_cxgb4.XXXXXX)
trap 'rm -rf "$work"' EXIT

if ! "$TOP/scripts/setup" "$kernel_name" 2>&1 >"$work/kernel" | tee "$work/setup.log" >&2; then
	reason=$(grep -m 1 '^setup: ' "$work/setup.log")
	echo "Bail out! Linux $2 cannot be had: ${reason#setup: }"
	exit 1
fi
kernel=$(<"$work/kernel")
read -ra make_args <"$kernel/make-args"

builds_without_warnings() {
	# A crate warns only when it is compiled.
	rm -rf "${BUILD:?}/$kernel_name"
	"$TOP/scripts/module" "$kernel_name" 2>&1 | tee "$work/make.log"
	[ "$(grep -ci warning: "$work/make.log")" = 0 ]
}

# make_zerocopy VARIABLE=VALUE...: only that crate, in a new directory.
make_zerocopy() {
	in_root env "$@" make -C "$kernel/build" M="$TOP" MO="$(mktemp -d -p "$work")" \
		KERNELRELEASE="$(<"$kernel/release")" "${make_args[@]}" rust/zerocopy/zerocopy.o
}

says_that_cargo_is_missing() {
	refuses "install cargo" make_zerocopy CARGO=no-such-cargo
}

says_that_the_registry_is_out_of_reach() {
	refuses "needs a way to its registry" \
		make_zerocopy CARGO_HOME="$work/cargo" CARGO_NET_OFFLINE=true
}

refuses_another_checksum() {
	sed -E '/^name = "zerocopy"$/,/^$/s/^(checksum = ").{8}/\100000000/' \
		"$TOP/rust/t4/Cargo.lock" >"$work/Cargo.lock"
	refuses checksum in_root "$TOP/rust/zerocopy/fetch" "$work/Cargo.lock" "$work/refused"
	[ ! -e "$work/refused" ]
}

takes_a_given_copy_without_cargo() {
	refuses "must be the absolute path" make_zerocopy IW_CXGB4_ZEROCOPY="$work/copy"
	in_root "$TOP/rust/zerocopy/fetch" "$TOP/rust/t4/Cargo.lock" "$work/copy"
	says zerocopy.o make_zerocopy IW_CXGB4_ZEROCOPY="$work/copy" CARGO=no-such-cargo
}

run_cases builds_without_warnings says_that_cargo_is_missing says_that_the_registry_is_out_of_reach \
	refuses_another_checksum takes_a_given_copy_without_cargo
status=$?
"$TOP/scripts/selftest" "$@" && exit "$status"
