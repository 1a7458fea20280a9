# SPDX-License-Identifier: GPL-2.0
#
# Prints a crate of the examples in the doc comments of Rust files.

BEGIN { print "//! The examples of the documentation." }

!sub(/^ *\/\/[\/!] ?/, "") { next }

/^```/ {
	if (inside)
		print "}"
	else
		printf "// %s:%d\nmod example%d {\nuse kernel::prelude::*;\n", FILENAME, FNR, ++count
	inside = !inside
	next
}

inside { sub(/^# /, ""); print }

END { exit !count }
