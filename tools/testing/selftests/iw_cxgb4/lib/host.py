# SPDX-License-Identifier: GPL-2.0
"""A host with a real adapter, found from the addresses in T4_ADDRESSES."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

HOW = "set T4_ADDRESSES to two IPv4 addresses on this host's Chelsio adapter"

# The others need the emulator throughout, or reload the driver, rebind the adapter,
# use up its resources or change the host's network.
PROGRAMS = (
    *("debugfs.py", "diagnosis.py", "flush.py"),
    *("loopback.py", "shared_rq.py", "work_requests.py"),
)


class Host(NamedTuple):
    ipv4: tuple[str, ...]
    ipv6: tuple[str, ...]
    interface: str
    device: str
    chip: str
    driver: str


def _interface(address: str) -> str:
    shown = subprocess.run(["ip", "-json", "address"], capture_output=True, check=True)
    for link in json.loads(shown.stdout):
        if any(entry.get("local") == address for entry in link["addr_info"]):
            return str(link["ifname"])
    raise LookupError(f"{address} is not an address of this host")


def _adapter(address: str) -> Path:
    name = _interface(address)
    adapter = Path("/sys/class/net", name, "device").resolve()
    if (adapter / "driver").resolve().name != "cxgb4":
        raise LookupError(f"{address} is on {name}, which is not a port of a Chelsio adapter")
    return adapter


def _discover(addresses: list[str]) -> Host:
    ipv4 = tuple(address for address in addresses if ":" not in address)
    ipv6 = tuple(address for address in addresses if ":" in address)
    if len(set(ipv4)) != 2:
        raise LookupError(HOW)
    adapter, *others = {_adapter(address) for address in addresses}
    if others:
        raise LookupError("the addresses are on more than one adapter")
    devices = list(adapter.glob("infiniband/*"))
    if not devices:
        raise LookupError("the adapter has no RDMA device: load iw_cxgb4")
    if not os.path.exists(f"/sys/kernel/debug/iw_cxgb4/{adapter.name}"):
        raise LookupError("the tests need root, and debugfs at /sys/kernel/debug")
    generation = int((adapter / "device").read_text(), 0) >> 12
    driver = "rust" if os.path.exists("/sys/module/iw_cxgb4/version") else "c"
    return Host(ipv4, ipv6, _interface(ipv4[0]), devices[0].name, f"t{generation}", driver)


def find() -> Host | str:
    """The host, or why the tests cannot run on it."""
    try:
        return _discover(os.environ.get("T4_ADDRESSES", "").replace(",", " ").split())
    except LookupError as error:
        return str(error)
