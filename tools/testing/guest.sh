#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Every other test trusts scripts/guest to notice what goes wrong. This makes
# each thing go wrong, and runs the demonstration. Everything must be built.
set -u
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/ktap.sh
. "$TOP/scripts/lib/ktap.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# guest STATUS SCRIPT-TEXT [OPTION...]
guest() {
	local status=0
	echo "$2" >'a script'
	"$TOP/scripts/guest" --no-build --timeout 120 "${@:3}" 'a script' >out 2>err || status=$?
	[ "$status" = "$1" ] || ! echo "status $status, expected $1" >>err
}

output_and_status() {
	mkdir 'a, share' && echo from-host >'a, share/in'
	guest 7 'cat /mnt/share/in; echo two >/dev/stderr; echo from-guest >/mnt/share/out
		sleep 1000 & exit 7' --share 'a, share' &&
		[[ $(<out) = $'from-host\ntwo' && $(<'a, share/out') = from-guest ]]
}

timeout_ends_all() {
	guest 124 'echo started; sleep 1000' --timeout 5 --emulator-arg --trace \
		--emulator-arg "/tmp/unique-$$" --kernel-arg "unique-$$" &&
		rm "/tmp/unique-$$" && [ "$(<out)" = started ] && grep -q '(sleep)' err &&
		! grep -qs "uniqu[e]-$$" /proc/[0-9]*/cmdline
}

kernel_warning() {
	guest 125 'echo "WARNING: made up" >/dev/kmsg; dmesg -C' && grep -q 'made up' err
}

kernel_panic() {
	guest 125 'echo c >/proc/sysrq-trigger' && grep -q 'Kernel panic' err
}

# The driver rightly answers an abort of which the adapter knows nothing.
emulator_complaint() {
	guest 125 "cd \$T4_TESTS && python3 -c 'from lib import adapter, cm, driver, forge
trace, (client, server) = adapter.Trace(), cm.pair()
forge.send(forge.cpl(forge.CPL_ABORT_REQ_RSS, driver.endpoint(port=client.port)[\"hwtid\"]))
trace.expect(\"TID_RELEASE\")'" && grep -q 't4emu: rule' err
}

# Without an IOMMU there would be memory at that address.
unmapped_dma() {
	guest 125 "cd \$T4_TESTS && python3 -c 'from lib import verbs
a, b = verbs.pair(verbs.KERNEL)
b.receive(4096)
message = a.buffer(4096)
a.post(verbs.send(1, message._replace(sge=message.sge._replace(address=1 << 28))))'" --iommu &&
		grep -q 'rule dma: .* 0x10000000' err
}

two_nodes() {
	guest 0 'cd /sys && cat devices/system/node/node?/cpulist class/net/eth0/device/numa_node' \
		--cpus 1 --cpus 5 && [ "$(<out)" = $'0-1\n2-4\n1' ]
}

wrong_processors() {
	local options
	for options in 0 x 65 '2 --icount' '5 --kernel debug'; do
		# shellcheck disable=SC2086
		guest 1 true --cpus $options && grep -q -- --cpus err || return
	done
}

wrong_machines() {
	local line
	while read -r line; do
		# shellcheck disable=SC2086
		guest 1 true ${line%%:*} </dev/null && grep -qF -- "${line#*: }" err || return
	done <<-EOF
		--series 7: --series takes a series
		--series 6.12: the oldest is
		--arch i386: --arch takes one of
		--kernel 16k: only arm64
		--arch arm64 --kernel debug: for x86-64 only
		--arch arm64 --iommu: are for x86_64
		--arch arm64 --cpus 4: at most 3
		--secure-boot --kernel debug-rt: that Debian has signed
		--secure-boot --siw: is not signed
		--card t580-so --large: both choose
		--status-page 96: takes one of
		--kernel-dir /tmp: has no vmlinuz
		--root /tmp: is not a root
	EOF
}

swaps_drivers() {
	# shellcheck disable=SC2016
	guest 0 'for driver in rust c; do
			use-driver $driver mpa_rev=1 && cat /sys/module/iw_cxgb4/parameters/mpa_rev
			ls /sys/kernel/debug/iw_cxgb4/*/health >/dev/null 2>&1 && echo ours
		done; ls /sys/class/infiniband' --driver c &&
		[ "$(<out)" = $'1\nours\n1\ncxgb4_0' ]
}

demonstration() {
	"$TOP/scripts/run" --no-build >out 2>err && [ "$(grep -c 'rping verified 100' out)" = 2 ]
}

passes() {
	"$1" && return
	sed 's/^/# /' out err
	return 1
}

cases=(output_and_status timeout_ends_all kernel_warning kernel_panic emulator_complaint
	unmapped_dma two_nodes wrong_processors wrong_machines swaps_drivers demonstration)
[ $# = 0 ] || cases=("$@")
ktap passes "${cases[@]}"
