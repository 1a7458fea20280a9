#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Runs the module's KUnit suites. It needs the debug kernel, booted with kunit.enable=1."""

import re
from pathlib import Path

from lib.ktap import case, main, note
from lib.util import equal


@case("KUnit: queue ids", "iw_cxgb4_queue_ids", ours=True)
@case("KUnit: firmware requests", "iw_cxgb4_firmware", ours=True)
@case("KUnit: abstractions", "iw_cxgb4_abstractions", ours=True)
def suite(name):
    folder = Path("/sys/kernel/debug/kunit", name)
    (folder / "run").write_text("1")
    results = (folder / "results").read_text()
    note(results)
    planned = int(re.findall(r"^ +1\.\.(\d+)$", results, re.MULTILINE)[0])
    equal(len(re.findall(r"^ +ok \d+ \w+$", results, re.MULTILINE)), planned, "tests that passed")


main()
