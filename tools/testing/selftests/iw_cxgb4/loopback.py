#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stock programs on each of the adapter's addresses. Nothing here needs the emulator."""

from errno import ECONNREFUSED

from lib import cm, programs
from lib.ktap import case, main
from lib.util import IPV4, IPV6, equal


@case("rping over IPv6", IPV6[0])
@case("rping on the second address", IPV4[1])
@case("rping on the first address", IPV4[0])
def rping(address: str) -> None:
    programs.rping(address, rounds=10, size=20000)


@case("ucmatose with 10 connections")
def ucmatose() -> None:
    programs.ucmatose(connections=10)


@case("private data crosses in a request, a rejection and an accept")
def private_data() -> None:
    listener = cm.listen()
    for accept in False, True:
        client = cm.connect(IPV4[0], listener.port, b"may I?")
        server = listener.request()
        equal(server.offer.data[:6], b"may I?", "the request's data")
        if accept:
            server.accept(b"yes")
            server.expect("ESTABLISHED")
            equal(client.expect("ESTABLISHED").data[:3], b"yes", "the reply's data")
            cm.close(client, server)
        else:
            server.reject(b"no")
            equal(cm.expect_failure(client, ECONNREFUSED).data[:2], b"no", "the reply's data")


main()
