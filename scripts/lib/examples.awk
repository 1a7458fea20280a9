# SPDX-License-Identifier: GPL-2.0
#
# Prints a crate of the examples in the doc comments of Rust files.

# "#[vtable]" wants the crate to be a module. This one is never linked.
BEGIN {
	print "//! The examples of the documentation."
	print "use kernel::prelude::*;"
	print "module! { type: Examples, name: \"examples\", license: \"GPL\", }"
	print "struct Examples;"
	print "impl kernel::Module for Examples {"
	print "fn init(_: &'static ThisModule) -> Result<Self> { Ok(Self) }"
	print "}"
}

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
