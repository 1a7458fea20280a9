# SPDX-License-Identifier: GPL-2.0
"""An MPI job with verified data, over libfabric's verbs provider and nothing else."""

import os

from .util import check, run

SOURCE = f"{os.path.dirname(os.path.dirname(os.path.abspath(__file__)))}/clients/exchange.c"
PROGRAM = "/tmp/exchange"
# What each rank sends each rank.
BYTES = 1 + 20_000 + 300_000
SETTINGS = ("FI_PROVIDER=verbs,ofi_rxm", "FI_VERBS_IFACE=eth0", "FI_UNIVERSE_SIZE=16")
CHOICES = {
    "pml": "cm",
    "mtl": "ofi",
    "btl": "self",
    "mtl_ofi_provider_include": "verbs;ofi_rxm",
    "coll": "^han,sm",
    # The default barrier of three ranks makes a synchronous send; see clients.rst.
    "coll_tuned_use_dynamic_rules": "1",
    "coll_tuned_barrier_algorithm": "bruck",
    "mpi_yield_when_idle": "1",
}


def compile_program() -> None:
    if not os.path.exists(PROGRAM):
        run("mpicc", "-o", PROGRAM, SOURCE)


def command(ranks: int, *options: str) -> list[str]:
    words = ["mpirun", "-np", str(ranks), "--allow-run-as-root", "--oversubscribe", *options]
    words += (word for setting in SETTINGS for word in ("-x", setting))
    words += (word for choice in CHOICES.items() for word in ("--mca", *choice))
    return [*words, "--bind-to", "none", PROGRAM]


def verify(output: str, ranks: int) -> None:
    for rank in range(ranks):
        check(f"rank {rank} of {ranks}: {ranks * ranks * BYTES} good bytes" in output, output)
