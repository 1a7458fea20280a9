#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An MPI job across two guests."""

import os

from lib import adapter, mpi, programs
from lib.ktap import case, main
from lib.stations import SECONDS, SHARE, STATION, meet
from lib.util import check, run, write

# In place of ssh: it hands station 2 the command that starts MPI's daemon there.
AGENT = f"""#!/bin/sh
shift
echo "$*" >{SHARE}/daemon.new && mv {SHARE}/daemon.new {SHARE}/daemon.1"""
RANKS = 2


@case("MPI: a rank in each guest", seconds=SECONDS)
def across() -> None:
    # MPI takes ranks with one host name for neighbours.
    run("hostname", f"station{STATION}")
    write("/etc/hosts", "127.0.0.1 localhost\n192.0.2.1 station1\n192.0.2.2 station2")
    mpi.compile_program()
    before = adapter.count("bytes")
    meet("compiled")
    if STATION == 1:
        write("/tmp/agent", AGENT)
        os.chmod("/tmp/agent", 0o755)
        options = ("--host", "station1,station2", "--prtemca", "plm_ssh_agent", "/tmp/agent")
        job = mpi.command(RANKS, *options, "--prtemca", "plm_ssh_no_tree_spawn", "1")
        mpi.verify(programs.Background(*job).finish(SECONDS / 2), RANKS)
    else:
        programs.Background("sh", "-c", meet("daemon"))
    meet("finished")
    check(adapter.count("bytes") - before >= mpi.BYTES, "the data did not come by RDMA")
    check(run("c4iwstat", "check").startswith("OK: "), "the adapter is not healthy")


main()
