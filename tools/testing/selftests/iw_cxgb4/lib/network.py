# SPDX-License-Identifier: GPL-2.0
"""Changes to the guest's network that last until the case ends."""

from .forge import STRANGER_MAC
from .util import PEER_IPV4, attempt, cleanup, ip, needs_guest, override, wait_for, write

# On port 0's subnet, and nobody's address.
STRANGER = "192.0.2.77"
VLAN = 5
VLAN_IPV4 = "203.0.113.1"
VLAN_IPV6 = "2001:db8:5::1"
VLAN_STRANGER = "203.0.113.77"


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


def route(description: str) -> None:
    ip(f"route add {description}")
    cleanup.callback(ip, f"route delete {description}")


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
