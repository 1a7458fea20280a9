#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Checks what scripts/soak remembers, in a tree whose lines are small programs and
# that has nothing to build.
set -u
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tools/testing/cases.sh
. "$TOP/tools/testing/cases.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree

# A line notes that it has run, and reports what the file of its name holds, or a pass.
new_tree() {
	local script
	rm -rf "${work:?}"/*
	mkdir -p "$tree/scripts/config"
	cp -r "$TOP/scripts/soak" "$TOP/scripts/lib" "$tree/scripts"
	for script in setup module test-module in-root; do
		ln -s /bin/true "$tree/scripts/$script"
	done
	printf '%s\n' 'one a ! line a' 'one b ! line b' 'two c ! line c' >"$tree/scripts/config/suites"
	printf '%s\n' '#!/bin/sh' "echo \$1 >>$work/ran" 'echo 1..1' \
		"cat $work/\$1 2>/dev/null || echo ok 1" >"$tree/line"
	chmod +x "$tree/line"
}

soak() {
	: >"$work/ran"
	IW_CXGB4_CACHE=$work/cache JOBS=1 "$tree/scripts/soak" "$@"
}

# ran NAMES: the last soak has run just those lines.
ran() {
	[ "$(paste -sd ' ' "$work/ran")" = "$1" ]
}

goes_on_where_it_stopped() {
	new_tree
	says '0 of 2 lines are left' soak one
	[ "$(soak --left)" = two-c ]
	ran ''
	says '1 of 3 lines are left: two-c' soak
	ran c
	says 'Every line has passed' soak
	ran ''
}

a_failure_or_a_skip_is_run_again() {
	new_tree
	echo 'not ok 1' >"$work/a"
	echo 'ok 1 # SKIP' >"$work/b"
	refuses '2 of 3 lines are left: one-a one-b' soak
	rm "$work/a" "$work/b"
	says '2 passed, 0 failed' soak
	ran 'a b'
}

a_change_of_the_sources_forgets_all() {
	new_tree
	soak
	echo '# changed' >>"$tree/line"
	soak
	ran 'a b c'
}

again_forgets_only_the_chosen_part() {
	new_tree
	soak
	echo 'not ok 1' >"$work/a"
	refuses '1 passed, 1 failed' soak --again one
	[ "$(soak --left)" = one-a ]
}

run_cases goes_on_where_it_stopped a_failure_or_a_skip_is_run_again \
	a_change_of_the_sources_forgets_all again_forgets_only_the_chosen_part
