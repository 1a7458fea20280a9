#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""usage: profraw.py DIR

Prints the sections that a guest has left in DIR as a raw profile for llvm-profdata. In a program
LLVM's runtime does this, and a module has none.
"""

import struct
import sys
from pathlib import Path

MAGIC = 0xFF6C70726F667281
# That of LLVM 19, which Debian's rustc uses.
VERSION = 10
RECORD_BYTES = 64
COUNTER_BYTES = 8
LAST_VALUE_KIND = 2


def raw_profile(directory: Path) -> bytes:
    records = (directory / "data").read_bytes()
    counters = (directory / "cnts").read_bytes()
    names = (directory / "names").read_bytes()
    header = {
        "Magic": MAGIC,
        "Version": VERSION,
        "BinaryIdsSize": 0,
        "NumData": len(records) // RECORD_BYTES,
        "PaddingBytesBeforeCounters": 0,
        "NumCounters": len(counters) // COUNTER_BYTES,
        "PaddingBytesAfterCounters": 0,
        "NumBitmapBytes": 0,
        "PaddingBytesAfterBitmapBytes": 0,
        "NamesSize": len(names),
        "CountersDelta": int((directory / "counters_delta").read_text()),
        "BitmapDelta": 0,
        "NamesDelta": 0,
        "NumVTables": 0,
        "VNamesSize": 0,
        "ValueKindLast": LAST_VALUE_KIND,
    }
    padding = bytes(-len(names) % 8)
    return struct.pack(f"<{len(header)}Q", *header.values()) + records + counters + names + padding


if __name__ == "__main__":
    sys.stdout.buffer.write(raw_profile(Path(sys.argv[1])))
