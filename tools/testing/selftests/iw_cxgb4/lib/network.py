# SPDX-License-Identifier: GPL-2.0
"""Changes to the guest's network that last until the case ends."""

import os
from errno import ETIMEDOUT

from . import adapter, cm, driver
from .forge import STRANGER_MAC
from .util import (
    IPV4,
    IPV6,
    PEER_IPV4,
    attempt,
    cleanup,
    ip,
    namespace,
    needs_guest,
    override,
    read,
    run,
    settles,
    wait_for,
    write,
)

# On port 0's subnet, and nobody's address.
STRANGER = "192.0.2.77"
VLAN = 5
VLAN_IPV4 = "203.0.113.1"
VLAN_IPV6 = "2001:db8:5::1"
VLAN_STRANGER = "203.0.113.77"
# The states of an RDMA port.
ACTIVE, DOWN = "4: ACTIVE", "1: DOWN"


def neighbour(address: str = STRANGER, device: str = "eth0") -> str:
    """Makes an address resolve, though nobody answers for it."""
    ip(f"neighbour replace {address} lladdr {STRANGER_MAC} dev {device} nud permanent")
    cleanup.callback(attempt, "ip", "neighbour", "delete", address, "dev", device)
    return address


def vlan(priority: int = 0) -> str:
    """Adds a VLAN on port 0 whose frames have that priority, and returns its name."""
    name = f"eth0.{VLAN}"
    priorities = " ".join(f"{level}:{priority}" for level in range(8))
    ip(f"link add link eth0 name {name} type vlan id {VLAN} egress-qos-map {priorities}")
    cleanup.callback(attempt, "ip", "link", "delete", name)
    ip(
        f"link set {name} up",
        f"address add {VLAN_IPV4}/24 dev {name}",
        f"address add {VLAN_IPV6}/64 dev {name} nodad",
    )
    return name


def add_address(address: str, device: str) -> None:
    ip(f"address add {address} dev {device}{' nodad' * (':' in address)}")
    cleanup.callback(attempt, "ip", "address", "delete", address, "dev", device)


def share_subnet() -> str:
    """Puts port 1 on port 0's subnet too, where both reach the stranger. Returns its address."""
    second = "192.0.2.101"
    add_address(f"{second}/24", "eth1")
    for device in "eth0", "eth1":
        neighbour(device=device)
    return second


def port_of_open(source: str | None = None, tos: int = 0) -> int:
    """The port by which a client leaves for the stranger."""
    trace = adapter.Trace()
    adapter.t4ctl("reply", "act-open", "CONN_TIMEDOUT")
    client = cm.resolve(STRANGER, cm.free_port(), source, tos)
    client.connect()
    cm.expect_failure(client, ETIMEDOUT)
    return trace.expect("ACT_OPEN_REQ")["tx_chan"]


def route(description: str) -> None:
    ip(f"route add {description}")
    cleanup.callback(ip, f"route delete {description}")


def rule(description: str) -> None:
    ip(f"rule add {description}")
    cleanup.callback(ip, f"rule delete {description}")


def _bring_up(port: int) -> None:
    """Does for one port, in the present namespace, what ports-up does."""
    name = f"eth{port}"
    run("tc", "qdisc", "replace", "dev", name, "root", "noqueue")
    ip(
        f"link set {name} up",
        f"address replace {IPV4[port]}/24 dev {name}",
        f"address replace {IPV6[port]}/64 dev {name} nodad",
    )
    _await_link(name)


def add_namespace(name: str) -> str:
    """The case may delete it early."""
    ip(f"netns add {name}")
    cleanup.callback(attempt, "ip", "netns", "delete", name)
    with namespace(name):
        write("/proc/sys/net/ipv6/conf/default/accept_dad", 0)
        ip("link set lo up")
    return name


def is_home(port: int) -> bool:
    return os.path.exists(f"/sys/class/net/eth{port}")


def move(port: int, name: str) -> None:
    """Gives a port to a namespace, with the addresses that it has had."""

    def take_back() -> None:
        attempt("ip", "-n", name, "link", "set", f"eth{port}", "netns", os.getpid())
        wait_for(lambda: is_home(port), f"eth{port} to come back")
        _bring_up(port)

    ip(f"link set eth{port} netns {name}")
    cleanup.callback(take_back)
    with namespace(name):
        _bring_up(port)


def container(port: int = 1) -> str:
    """Adds a namespace that has the port, and returns its name."""
    name = add_namespace(f"box{port}")
    move(port, name)
    return name


def vrf(device: str, table: int = 10) -> str:
    """Puts a device, with its addresses, into a new VRF, and returns the VRF's name."""
    name = f"vrf{table}"
    override(f"/proc/sys/net/ipv6/conf/{device}/keep_addr_on_down", 1)
    ip(f"link add {name} up type vrf table {table}")
    cleanup.callback(_await_link, device)
    cleanup.callback(ip, f"link set {device} nomaster", f"link delete {name}")
    ip(f"link set {device} master {name}")
    _await_link(device)
    return name


def _await_link(device: str) -> None:
    wait_for(lambda: "state UP" in ip(f"link show {device}"), f"the link of {device}")
    wait_for(lambda: "fe80::" in ip(f"address show {device} -tentative"), "its IPv6 address")


def port_attribute(port: int, name: str) -> str:
    """The RDMA core counts ports from 1."""
    return read(f"{driver.DEVICE}/ports/{port + 1}/{name}").strip()


def set_link(port: int, state: str) -> None:
    """Returns once cxgb4 has taken the firmware's event."""
    adapter.t4ctl("link", port, state)
    settles(lambda: port_attribute(port, "state"), ACTIVE if state == "up" else DOWN, "the port")


def pull_cable(port: int) -> None:
    cleanup.callback(set_link, port, "up")
    set_link(port, "down")


def arp_gives_up_after(seconds: float, device: str = "eth0") -> None:
    needs_guest()
    # A VLAN's settings need no restoring, as they are deleted with it.
    change = override if device == "eth0" else write
    change(f"/proc/sys/net/ipv4/neigh/{device}/mcast_solicit", 1)
    change(f"/proc/sys/net/ipv4/neigh/{device}/retrans_time_ms", int(seconds * 1000))


def resolve_peer() -> None:
    """rdma_resolve_addr() can miss the answer to its own ARP request, and wait for its timeout."""
    ip(f"neighbour replace {PEER_IPV4} dev eth0 use")
    wait_for(lambda: "lladdr" in ip(f"neighbour show {PEER_IPV4}"), "the peer's link address")
