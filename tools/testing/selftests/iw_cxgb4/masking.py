#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A masked report of a busy host gives the answers of a plain one, and nothing of the host.

The guest needs a BOOTIF= on its kernel's command line.
"""

import errno
import gzip
import ipaddress
import os
import re
import socket
import struct
from typing import Any

from lib import cm, kernel, network, verbs
from lib.adapter import t4ctl
from lib.c4iwstat import c4iwstat
from lib.ktap import case, main
from lib.util import (
    IPV4,
    IPV6,
    attempt,
    check,
    cleanup,
    equal,
    ip,
    override,
    read,
    run,
    wait_for,
    write,
)

PLAIN, MASKED = "/tmp/plain.tar.gz", "/tmp/masked.tar.gz"
HOST_NAME = "osprey.lab.example"
# Without brackets, this port looks like a part of an IPv6 address.
SHORT_PORT = 7200


def name_port_by_mac() -> str:
    name = "enx" + read("/sys/class/net/eth1/address").strip().replace(":", "")
    ip(f"link set eth1 name {name}")
    cleanup.callback(ip, f"link set {name} name eth1")
    return name


def log_a_martian() -> None:
    """The kernel dumps the link header of a packet that comes in from one of its own addresses."""
    log = kernel.Log()
    ip("link add near type veth peer name far", "link set near up", "link set far up")
    cleanup.callback(ip, "link delete near")
    ip("address add 198.18.77.1/24 dev near")
    override("/proc/sys/net/ipv4/conf/all/log_martians", 1)
    macs = (read(f"/sys/class/net/{name}/address").replace(":", "") for name in ("near", "eth0"))
    own = socket.inet_aton("198.18.77.1")
    header = struct.pack("!BBHIBBH4s4s", 0x45, 0, 20, 0, 64, 253, 0, own, own)
    checksum = -sum(struct.unpack("!10H", header)) % 0xFFFF
    packet = header[:10] + struct.pack("!H", checksum) + header[12:]
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.sendto(bytes.fromhex("".join(macs) + "0800") + packet, ("far", 0))
    wait_for(lambda: log.matching("ll header"), "the dump in the log")


def log_a_key() -> int:
    """Returns the key of a region that stays registered, and which a peer has misused."""
    log = kernel.Log()
    victim, peer = verbs.pair(verbs.USER)
    region = victim.region(64)
    peer.post(verbs.write(1, region.part(1, 64), peer.buffer(64)))
    wait_for(lambda: log.matching("wrid"), "the error in the log")
    wait_for(lambda: len(c4iwstat("endpoints")["endpoints"]) == 0, "the connection to end")
    return region.sge.key


def verdict(archive: str) -> str:
    """A warning, because the lookup engine has just refused an open."""
    done = attempt("c4iwstat", "check", archive)
    check(done.returncode == 1 and "TID 1" in done.stdout, f"no warning of the refusal: {done}")
    return done.stdout


def addresses() -> list[bytes]:
    """Every IP and MAC address that the guest has or knows of."""
    listed = ip("address", "neighbour") + read("/proc/cmdline").replace("BOOTIF=01-", " ")
    found = []
    for word in re.split(r"[\s/]", listed):
        if re.fullmatch(r"(\w\w[:-]){5}\w\w", word):
            found.append(bytes.fromhex(re.sub("[:-]", "", word)))
        elif re.fullmatch(r"(\d+\.){3}\d+|[\da-f]+:[\da-f:]*:[\da-f]+", word):
            found.append(ipaddress.ip_address(word).packed)
    return [one for one in found if one not in (bytes(6), b"\xff" * 6, b"\x7f\0\0\1")]


def spellings(address: bytes) -> list[str]:
    """Patterns. The first allows any one character between two bytes, or none."""
    patterns = [".?".join(f"{byte:02x}" for byte in address), address[::-1].hex()]
    if len(address) == 6:
        return [*patterns, ":".join(f"{byte:x}" for byte in address)]
    number = ipaddress.ip_address(address)
    return [*patterns, re.escape(str(number)), str(int(number))]


def found_in(archive: str, secrets: list[str]) -> list[str]:
    """The names of the archive's files are searched too."""
    with gzip.open(archive, "rt") as tar:
        text = tar.read().replace("\0", "").lower()
    return [secret for secret in secrets if re.search(secret, text)]


def differences(plain: Any, masked: Any) -> set[tuple[str, str]]:
    if isinstance(plain, dict):
        equal(list(masked), list(plain), "keys")
        return differences(list(plain.values()), list(masked.values()))
    if isinstance(plain, list):
        return {pair for items in zip(plain, masked, strict=True) for pair in differences(*items)}
    return set() if plain == masked else {(plain, masked)}


@case("a masked report answers as a plain one, and hides the host", ours=True)
def masked_report() -> None:
    check("BOOTIF=01-" in read("/proc/cmdline"), "the kernel's command line has no BOOTIF=")
    override("/proc/sys/kernel/hostname", HOST_NAME)
    write("/dev/kmsg", f"nvmet: adding nsid 1 to subsystem nqn.2014-08.{HOST_NAME.upper()}:disk")
    port = name_port_by_mac()
    network.vlan()
    network.route(f"198.18.0.0/16 via {network.neighbour()}")
    log_a_martian()
    key = log_a_key()
    t4ctl("reply", "act-open", "TCAM_FULL")
    cm.expect_failure(cm.connect(IPV6[0], SHORT_PORT), errno.ENOMEM)
    used = IPV6[0], IPV4[1], network.VLAN_IPV4, network.VLAN_IPV6
    for address in used:
        cm.establish(cm.listen(address, SHORT_PORT), cm.connect(address, SHORT_PORT))

    for archive, options in (PLAIN, ()), (MASKED, ("--mask",)):
        check(not os.path.exists(archive), f"{archive} is left from another run")
        said = run("c4iwstat", "report", archive, *options)
        check("cxgb4's debugfs, tids" in said and "routes" in said, said)

    equal(verdict(MASKED), verdict(PLAIN), "the verdict")
    plain = c4iwstat(PLAIN)
    equal([row["pid"] for row in plain["endpoints"]], [os.getpid()] * 3 * len(used), "owners")
    check(plain["failures"], "there are no failures to compare")
    changed = differences(plain, c4iwstat(MASKED))
    equal(sorted(old for old, _ in changed), sorted((*used, IPV4[0], port)), "what has changed")
    equal(len({new for _, new in changed}), len(changed), "different stand-ins")

    known = addresses()
    others = ["osprey", "lab.example", f"idx {key & ~0xFF:#x}", f"{key:#010x}"]
    for address in known:
        check(found_in(PLAIN, spellings(address)), f"not even the plain one has {address.hex()}")
    equal(found_in(PLAIN, others), others, "names and keys in the plain archive")
    secrets = others + [pattern for address in known for pattern in spellings(address)]
    equal(found_in(MASKED, secrets), [], "found in the masked archive")
    useful = ["firmware version: 1.23.3.0", '"info_kind":"vlan"', '"gateway":', '"lladdr":']
    equal(found_in(MASKED, useful), useful, "what the masked archive keeps")


main()
