#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A listener on :: hears IPv4 too, and costs nobody else their clients or their place."""

from errno import EADDRNOTAVAIL, ECONNRESET, ENOMEM

from lib import cm, driver, kernel, sharing
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.util import (
    FW_OFFLOAD,
    IPV4,
    IPV6,
    NOBODY,
    OURS,
    VENDOR,
    equal,
    fails_with,
    override,
    settles,
)

ANY4, ANY6 = "0.0.0.0", "::"
STIDS = 496 if VENDOR else 128


def expect_ipv6_only(listener):
    cm.call(listener, IPV6[0])
    cm.expect_failure(cm.connect(IPV4[0], listener.port), ECONNRESET)


def listeners():
    return sorted((row.text["local"], row["port"]) for row in driver.eps(State.LISTEN))


@case("a listener on :: hears IPv4 on each port, with IPv4 addresses", ours=True)
def both_families():
    listener = cm.listen(ANY6)
    for address in *IPV6, *IPV4:
        cm.call(listener, address)
    client = cm.connect(IPV4[0], listener.port)
    cm.establish(listener, client)
    equal(driver.endpoint(peer_port=client.port).text["local"], ANY4, "the server's row")
    equal(listeners(), [(ANY4, listener.port), (":".join(["0000"] * 8), listener.port)], "rows")
    listener.destroy()
    settles(lambda: t4ctl("listeners"), "", "the adapter's servers")


@case("with AFONLY, :: hears only IPv6, and shares its port with 0.0.0.0", True)
@case("with bindv6only, :: hears only IPv6, and shares its port with 0.0.0.0", None)
def one_family(afonly):
    override("/proc/sys/net/ipv6/bindv6only", int(afonly is None))
    listener = cm.listen(ANY6, afonly=afonly)
    expect_ipv6_only(listener)
    cm.call(cm.listen(ANY4, listener.port), IPV4[0])
    cm.call(listener, IPV6[0])


@case("the core keeps a dual-stack listener and an IPv4 one apart, in either order")
def exclusive():
    for first, second in (ANY6, ANY4), (ANY6, IPV4[0]), (ANY4, ANY6), (IPV4[0], ANY6):
        listener = cm.listen(first)
        with fails_with(EADDRNOTAVAIL, f"{second} after {first}"):
            cm.listen(second, listener.port)


@case("an IPv4 listener that the core lets in keeps its clients: it comes first", True)
@case("an IPv4 listener that the core lets in keeps its clients: it comes second", False)
def gives_way(ipv4_first):
    # The core looks at AFONLY only when it binds.
    both, ipv4, port = cm.Id(), cm.Id(), cm.free_port()
    both.set_afonly(True)
    both.bind(ANY6, port)
    ipv4.bind(ANY4, port)
    both.set_afonly(False)
    for listener in (ipv4, both) if ipv4_first else (both, ipv4):
        listener.listen(8)
    cm.call(ipv4, IPV4[0])
    cm.call(both, IPV6[0])
    ipv4.destroy()
    if OURS:
        cm.call(both, IPV4[0])


@case("a listener on :: leaves IPv4 to a TCP socket, even its own")
def beside_tcp():
    port = cm.free_port()
    sharing.listening_socket("*", port)
    expect_ipv6_only(cm.listen(ANY6, port))


@case("if the adapter refuses IPv4, :: hears IPv6 and says so", when=not FW_OFFLOAD, ours=True)
def refused_half():
    log = kernel.Log()
    t4ctl("reply", "listen", "ok", "TCAM_FULL")
    listener = cm.listen(ANY6)
    log.expect(f"{listener.port} hears only IPv6: its server for IPv4 did not start")
    expect_ipv6_only(listener)


@case("as many listeners on :: fit as if none heard IPv4")
def slots():
    t4ctl("set", "trace", "off")
    made = [cm.listen(ANY6) for _ in range(STIDS // 2)]
    with fails_with(ENOMEM, "one more"):
        cm.listen(ANY6)
    for listener in made[0], made[-1]:
        cm.call(listener, IPV6[0])


@case("a user's listeners take no other's IPv4 clients away", when=not FW_OFFLOAD, ours=True)
def slots_of_others():
    def fill():
        pause()
        with fails_with(ENOMEM, "filling the table"):
            for _ in range(STIDS):
                cm.listen(ANY6, afonly=True)
        pause()

    t4ctl("set", "trace", "off")
    other = Process(fill, NOBODY)
    other.wait_until_stopped()
    listener = cm.listen(ANY6, 9999)
    other.go_on()
    other.wait_until_stopped()
    cm.call(listener, IPV4[0])
    other.finish()


@case("a new device inherits both families", ours=True)
def inherited():
    def listen():
        cm.listen(ANY6, port)
        pause()

    port = cm.free_port()
    user = Process(listen)
    user.wait_until_stopped()
    before = listeners()
    equal(len(before), 2, "rows")
    driver.start_afresh()
    settles(listeners, before, "rows")
    user.finish()


main()
