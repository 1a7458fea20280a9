#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With either driver, each test of rdma-core's own suite does what rdma_core.txt says."""

import glob
import gzip
import importlib
import os
import random
import select
import signal
import sys
import unittest
from collections.abc import Iterator

from lib import abi, adapter, driver
from lib.ktap import case, main, note
from lib.util import cleanup, equal, read, run

SOURCE = "/usr/share/doc/rdma-core/tests"
COPY = "/tmp/rdma-core"
OTHER_VENDORS = ("test_mlx5", "test_efa", "test_cuda")
# Without a GID index the tests with traffic skip.
ARGUMENTS = ("--dev", "cxgb4_0", "--gid", "0")
ACCOUNT = f"{os.path.dirname(os.path.abspath(__file__))}/rdma_core.txt"
SECONDS = 60
OUTCOMES = ("passed", "skipped", "failed")


def unpack() -> None:
    os.makedirs(f"{COPY}/tests", exist_ok=True)
    for path in glob.glob(f"{SOURCE}/*.py*"):
        name = os.path.basename(path).removesuffix(".gz")
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as packed:
            text = packed.read()
        # The package would import every test, and the drivers of other vendors with them.
        with open(f"{COPY}/tests/{name}", "wb") as file:
            file.write(b"" if name == "__init__.py" else text)


def discover() -> Iterator[unittest.TestCase]:
    sys.path[:0] = [COPY, f"{COPY}/tests"]
    sys.argv[1:] = ARGUMENTS
    importlib.import_module("args_parser").parser.parse_args()
    for name in sorted(os.listdir(f"{COPY}/tests")):
        if name.startswith("test_") and not name.startswith(OTHER_VENDORS):
            module = importlib.import_module(f"tests.{name.removesuffix('.py')}")
            for group in unittest.defaultTestLoader.loadTestsFromModule(module):
                yield from group


def run_one(test: unittest.TestCase, verbose: bool) -> str:
    result = unittest.TestResult()
    test.run(result)
    for _, trace in (result.errors + result.failures + result.skipped) * verbose:
        note(trace)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed"


def run_apart(test: unittest.TestCase, verbose: bool = False) -> str:
    """Some tests crash or hang on iWARP."""
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        # Tests draw sizes and flags, and skip on some. Every run must ask the same.
        random.seed(test.id())
        if not verbose:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
        os._exit(100 + OUTCOMES.index(run_one(test, verbose)))
    with open(os.pidfd_open(pid), "rb") as ended:
        select.select([ended], [], [], SECONDS)
    os.killpg(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return OUTCOMES[status - 100] if status >= 100 else "failed"


def account(ours: bool) -> dict[str, list[str]]:
    """The outcomes that each test may have."""
    allowed, outcomes = {}, []
    for line in read(ACCOUNT).splitlines():
        if line.startswith("\t"):
            allowed[f"tests.{line.strip()}"] = outcomes
        elif not line.startswith("#"):
            always, _, exception = line.partition(", but ")
            outcomes = always.split(" or ") + ["failed"] * bool(exception and not ours)
    return allowed


@case("lib/abi.py agrees with the headers of libibverbs and librdmacm")
def layouts() -> None:
    run("cc", "-fsyntax-only", "-x", "c", "-", stdin=abi.assertions())


@case("ours does what the account says", "rust", seconds=1200)
@case("the C driver does what the account says", "c", "ocqp_support=0", seconds=1200)
def suite(*module: str) -> None:
    # The suite sets sequence numbers, which on T4 ring doorbells.
    adapter.t4ctl("tolerate", "credits")
    unpack()
    tests, allowed = list(discover()), account(module[0] == "rust")
    equal({test.id() for test in tests} ^ set(allowed), set(), "tests that only one list has")
    # The C driver miscounts its IRD.
    cleanup.callback(driver.load)
    run("use-driver", *module)
    outcomes = {test: run_apart(test) for test in tests}
    note(", ".join(f"{[*outcomes.values()].count(outcome)} {outcome}" for outcome in OUTCOMES))
    wrong = {test: was for test, was in outcomes.items() if was not in allowed[test.id()]}
    for test in wrong:
        run_apart(test, verbose=True)
    equal({test.id(): was for test, was in wrong.items()}, {}, "unexpected outcomes")


main(driver.load)
