# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Runs jobs, several at a time, and adds up their results. A job prints KTAP or
# the summaries of cargo test; its output is kept in build/logs.

JOBS=${JOBS:-$(nproc)}
LOGS=$BUILD/logs
# The lines of a log that say what failed, where and why.
VERDICTS='^not ok |# *SKIP|^Bail out|^guest: |\.\.\. FAILED$'
VERDICTS+='|^# (at [^ ]+:[0-9]+$|[A-Za-z]*(Failure|Error|Expired): |still running )'

# A file that lists the jobs that have passed, which are not run again. Empty for none.
PASSED_JOBS=

passed=0
failed=0
failures=()
declare -A running=()

# Prints how many passed and failed in a log. A skipped case has failed, and so
# has one that a plan announced and that never reported.
tally() {
	awk '/^1\.\.[0-9]+/ { plan = substr($1, 4) + 0; planned += plan; if (!plan) bad++ }
		/^ok / { seen++; if (/# *SKIP/) bad++; else good++ }
		/^not ok / { seen++; bad++ }
		/^test result: / { good += $4; bad += $6 }
		END { print good + 0, bad + (planned > seen ? planned - seen : 0) }' "$1"
}

# finish_job NAME STATUS
finish_job() {
	local log=$LOGS/$1.log good bad
	read -r good bad < <(tally "$log")
	if ((bad == 0 && ($2 != 0 || good == 0))); then
		bad=1
	fi
	cat "$log"
	say "$1: $good ok, $bad not ok, at $SECONDS s"
	passed=$((passed + good)) failed=$((failed + bad))
	if ((bad != 0)); then
		failures+=("$log")
	elif [ -n "$PASSED_JOBS" ]; then
		echo "$1" >>"$PASSED_JOBS"
	fi
}

# wait_for_jobs N: until at most N are running.
wait_for_jobs() {
	local pid status ticks=0
	while ((${#running[@]} > $1)); do
		sleep 0.5
		for pid in "${!running[@]}"; do
			if ! kill -0 "$pid" 2>/dev/null; then
				status=0
				wait "$pid" || status=$?
				finish_job "${running[$pid]}" "$status"
				unset "running[$pid]"
			elif ((ticks % 60 == 59)); then
				printf '    %s: %.70s\n' "${running[$pid]}" \
					"$(tail -n 1 "$LOGS/${running[$pid]}.log")" >&2
			fi
		done
		ticks=$((ticks + 1))
	done
}

# start_job NAME COMMAND...
start_job() {
	wait_for_jobs $((JOBS - 1))
	mkdir -p "$LOGS"
	say "Starting $1"
	"${@:2}" >"$LOGS/$1.log" 2>&1 </dev/null &
	running[$!]=$1
}

stop_jobs() {
	((${#running[@]} == 0)) || kill "${!running[@]}" 2>/dev/null || true
}

# suites PATTERN: the lines of scripts/config/suites whose part matches, without
# those in PASSED_JOBS.
suites() {
	suite_lines | grep -E "^($1)[[:space:]]" |
		awk 'FILENAME != "-" { passed[$0]; next } !($1 "-" $2 in passed)' \
			"${PASSED_JOBS:-/dev/null}" -
}

# suite_kernels PATTERN: as scripts/setup names them. Programs may count on the stock one.
suite_kernels() {
	suites "$1" | awk 'BEGIN { print "stock"; seen["stock"] = 1 }
		{ value["--kernel"] = "stock"; value["--arch"] = "" }
		$3 != "!" { for (i = 3; i < NF; i++) value[$i] = $(i + 1) }
		{ name = value["--kernel"] (value["--arch"] == "arm64" ? "-arm64" : "") }
		!seen[name]++ { print name }'
}

# Builds everything ahead of the guests, so that none of them waits for another.
prepare_suites() {
	local kernel
	for kernel in $(suite_kernels "$1"); do
		"$TOP/scripts/setup" "$kernel" >/dev/null
		step "Building the module for the $kernel kernel" "$TOP/scripts/module" "$kernel"
		step "Building the $kernel test module" "$TOP/scripts/test-module" "$kernel"
	done
	step "Building the emulator" in_root cargo build \
		--manifest-path "$TOP/tools/Cargo.toml" --target-dir "$BUILD/cargo"
}

# start_suites PATTERN
start_suites() {
	local words
	while read -ra words; do
		if [ "${words[2]}" = '!' ]; then
			start_job "${words[0]}-${words[1]}" "$TOP/${words[3]}" "${words[@]:4}"
		else
			start_job "${words[0]}-${words[1]}" "$TOP/scripts/selftest" --no-build "${words[@]:2}"
		fi
	done < <(suites "$1")
}

# Prints the headline of a log's first kernel report, and the frames that the unwinder is sure of.
kernel_report() {
	sed -En '/^guest: the kernel reported a fault/,$ { /^guest: |cut here/d; s/^\[[ 0-9.]+\] //; p }' "$1" |
		grep -aE '^(BUG|WARNING|Oops|INFO|RIP|kernel BUG|Kernel panic|rust_kernel)|^ [^ ?<]+\+0x' |
		sed -n 1,14p
}

conclude() {
	local log
	wait_for_jobs 0
	for log in "${failures[@]}"; do
		echo "Failed: ${log#"$TOP"/}"
		grep -aE "$VERDICTS" "$log" | sed -E 's/^(.{300}).*/\1/; s/^/    /' || true
		kernel_report "$log" | sed 's/^/      /' || true
	done
	echo "$passed passed, $failed failed"
	((failed == 0 && passed > 0))
}

trap stop_jobs EXIT
