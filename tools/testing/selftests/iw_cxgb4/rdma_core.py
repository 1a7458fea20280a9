#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Every test of rdma-core's own suite that passes on the C driver passes on ours.

The list is made anew in each run, by running the suite on the C driver first.
"""

import glob
import gzip
import importlib
import os
import random
import select
import signal
import sys
import unittest

from lib import adapter, driver
from lib.ktap import case, main, note
from lib.util import check, equal, run, seeded

SOURCE = "/usr/share/doc/rdma-core/tests"
COPY = "/tmp/rdma-core"
OTHER_VENDORS = ("test_mlx5", "test_efa", "test_cuda")
# Without a GID index the tests with traffic skip.
ARGUMENTS = ("--dev", "cxgb4_0", "--gid", "0")
SECONDS = 60
OUTCOMES = ("passed", "skipped", "failed")


def unpack():
    os.makedirs(f"{COPY}/tests", exist_ok=True)
    for path in glob.glob(f"{SOURCE}/*.py*"):
        name = os.path.basename(path).removesuffix(".gz")
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as packed:
            text = packed.read()
        # The package would import every test, and the drivers of other vendors with them.
        with open(f"{COPY}/tests/{name}", "wb") as file:
            file.write(b"" if name == "__init__.py" else text)


def discover():
    sys.path[:0] = [COPY, f"{COPY}/tests"]
    sys.argv[1:] = ARGUMENTS
    importlib.import_module("args_parser").parser.parse_args()
    for name in sorted(os.listdir(f"{COPY}/tests")):
        if name.startswith("test_") and not name.startswith(OTHER_VENDORS):
            module = importlib.import_module(f"tests.{name.removesuffix('.py')}")
            for group in unittest.defaultTestLoader.loadTestsFromModule(module):
                yield from group


def run_one(test, verbose):
    result = unittest.TestResult()
    test.run(result)
    for _, trace in (result.errors + result.failures + result.skipped) * verbose:
        note(trace)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed"


def run_apart(test, seed, verbose):
    """Some tests crash or hang on iWARP."""
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        # Tests draw sizes and flags, and skip on some. Both drivers must be asked the same.
        random.seed(f"{seed} {test.id()}")
        if not verbose:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
        os._exit(100 + OUTCOMES.index(run_one(test, verbose)))
    with open(os.pidfd_open(pid), "rb") as ended:
        select.select([ended], [], [], SECONDS)
    os.killpg(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return OUTCOMES[status - 100] if status >= 100 else "failed"


@case("what passes on the C driver passes on ours", seconds=2400)
def suite():
    # The suite sets sequence numbers, which on T4 ring doorbells.
    adapter.t4ctl("tolerate", "credits")
    unpack()
    tests, seed = list(discover()), seeded().getrandbits(32)
    run("use-driver", "c", "ocqp_support=0")
    outcomes = [run_apart(test, seed, verbose=False) for test in tests]
    note(", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in OUTCOMES) + " on C")
    wanted = [test for test, outcome in zip(tests, outcomes, strict=True) if outcome == "passed"]
    for part in "test_device", "test_mr", "test_qp", "test_rdmacm":
        check(any(f".{part}." in test.id() for test in wanted), f"nothing of {part} passed on C")
    run("use-driver", "rust")
    failed = [test.id() for test in wanted if run_apart(test, seed, verbose=True) != "passed"]
    equal(failed, [], "tests that pass only on C")


main(driver.load)
