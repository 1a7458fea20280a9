#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""cxgb4 drops a listener's request, and says so with a positive number. Needs kprobes."""

import os
from contextlib import contextmanager
from errno import ENOBUFS

from lib import adapter, cm, driver
from lib.kernel_verbs import MODULE
from lib.ktap import case, main
from lib.util import FW_OFFLOAD, IPV4, IPV6, Call, equal, fails_with, read, run, wait_for, write

DROP = "/sys/module/kverbs/parameters/drop"


@contextmanager
def dropping():
    if not os.path.exists(DROP):
        run("insmod", MODULE)
    write(DROP, 1)
    try:
        yield
    finally:
        write(DROP, 0)


def dropped():
    return int(read(f"{DROP}ped"))


@case("a dropped listen over IPv6 gives ENOBUFS", IPV6[0])
@case("a dropped listen over IPv4 gives ENOBUFS", IPV4[0], when=not FW_OFFLOAD)
def listen(address):
    # The library makes a PD with the first id.
    (anchor := cm.Id()).bind(address)
    port, before, held = cm.free_port(), adapter.count("listen"), driver.holdings()
    with dropping(), fails_with(ENOBUFS, "listening"):
        cm.listen(address, port)
    equal((dropped(), adapter.count("listen") - before), (1, 0), "requests dropped and seen")
    equal(driver.holdings(), held, "what the driver holds")
    cm.destroy_all(anchor)
    listener = cm.listen(address, port)
    client = cm.connect(address, port)
    cm.close(client, cm.establish(listener, client))


@case("a dropped request to stop listening is sent again", ours=True)
def stop():
    listener, before = cm.listen(IPV6[0]), adapter.count("unlisten")
    with dropping():
        stopping = Call(listener.destroy)
        wait_for(lambda: dropped() >= 2, "a second try")
    stopping.finish()
    equal(adapter.count("unlisten") - before, 1, "requests that the adapter has seen")
    equal(adapter.t4ctl("listeners"), "", "the adapter's listeners")


main()
