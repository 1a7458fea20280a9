# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Finds the project's files, with or without git. Paths are relative to $TOP.

# sources [FIND-TEST...]
sources() {
	(cd "$TOP" && find . \( -path ./build -o -name .git -o -name target -o -name __pycache__ \) \
		-prune -o -type f \( "${@:--true}" \) -printf '%P\n' | sort)
}

# A checksum of the names and contents of all files.
sources_digest() {
	(cd "$TOP" && sources | xargs -d '\n' sha256sum | sha256sum | cut -d ' ' -f 1)
}

# The manifest of each cargo workspace. Fuzzers are left to "make fuzz".
workspaces() {
	sources -name Cargo.lock -not -path '*/fuzz/*' | sed 's/lock$/toml/'
}

# The lines of scripts/config/suites, each joined with those that continue it.
suite_lines() {
	sed -e ':a' -e '/\\$/{N; s/\\\n//; ba}' "$TOP/scripts/config/suites" | grep '^[a-z]'
}

# What Kbuild reads.
module_sources() {
	printf '%s\n' Kbuild Kconfig VERSION rust/t4/Cargo.lock
	sources -path './include/*' -o -path './rust/*' \
		-not -name 'Cargo.*' -not -path '*/.cargo/*' -not -path '*/tests/*' -not -path '*/fuzz/*'
}

# copy_sources DIR: the files named on standard input, with their paths and times.
copy_sources() {
	tar -C "$TOP" -c -T - | tar -C "$1" -x --no-same-owner
}
