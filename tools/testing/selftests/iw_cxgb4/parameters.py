#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The module's parameters: names, defaults, modes, ranges, and their effect on connections."""

import os
from errno import ECONNREFUSED, EINVAL, ERANGE

from lib import adapter, cm, driver, kernel, programs
from lib.driver import PARAMETERS
from lib.ktap import case, main
from lib.util import IPV4, cleanup, equal, fails_with, read, run, write

INT_MAX = 2**31 - 1
INT_MIN = -(2**31)
# Default, lowest and highest.
RANGES = {
    "nocong": (0, 0, 1),
    "enable_ecn": (0, 0, 1),
    "dack_mode": (0, 0, 3),
    "enable_tcp_timestamps": (0, 0, 1),
    "enable_tcp_sack": (0, 0, 1),
    "enable_tcp_window_scaling": (1, 0, 1),
    "rcv_win": (262144, 1024, 2**30),
    "snd_win": (131072, 1024, 2**30),
    "mpa_rev": (2, 0, 2),
    "peer2peer": (1, 0, 1),
    "p2p_type": (1, 0, 1),
    "markers_enabled": (0, 0, 1),
    "crc_enabled": (1, 0, 1),
    "ep_timeout_secs": (60, 1, 2_000_000),
    "c4iw_max_read_depth": (32, 0, 16383),
    "use_dsgl": (1, 0, 1),
    "inline_threshold": (128, 0, INT_MAX),
    "max_fr_immd": (256, 0, 256),
    "fastreg_support": (1, 0, 1),
    "ocqp_support": (1, 0, 1),
    "c4iw_wr_log": (0, 0, 1),
    "c4iw_wr_log_size_order": (12, 0, 20),
    "allow_db_fc_on_t5": (0, INT_MIN, INT_MAX),
    "allow_db_coalescing_on_t5": (0, INT_MIN, INT_MAX),
    "db_delay_usecs": (1, INT_MIN, INT_MAX),
    "db_fc_threshold": (1000, INT_MIN, INT_MAX),
    "db_coalescing_threshold": (0, INT_MIN, INT_MAX),
}
READ_ONLY = ("c4iw_wr_log", "c4iw_wr_log_size_order")
IGNORED = {name for name, (_, lowest, _) in RANGES.items() if lowest == INT_MIN}
# A negative number counts as the highest.
UNSIGNED = {name for name, (_, _, highest) in RANGES.items() if highest == 1}
UNSIGNED |= {"c4iw_max_read_depth", "inline_threshold"}


def values():
    return {name: int(read(f"{PARAMETERS}/{name}")) for name in os.listdir(PARAMETERS)}


@case("27 parameters have their names, defaults, types and modes")
def surface():
    equal(len(RANGES), 27, "parameters")
    equal(values(), {name: default for name, (default, _, _) in RANGES.items()}, "defaults")
    for name in RANGES:
        mode = os.stat(f"{PARAMETERS}/{name}").st_mode & 0o777
        equal(mode, 0o444 if name in READ_ONLY else 0o644, f"mode of {name}")
    types = run("modinfo", "-F", "parmtype", "iw_cxgb4").split()
    equal(sorted(types), sorted(f"{name}:int" for name in RANGES), "types")


@case("any int can be written and read back, and nothing else")
def any_int():
    for name in RANGES.keys() - READ_ONLY:
        _, lowest, highest = RANGES[name]
        for value in INT_MIN, lowest, highest, INT_MAX:
            driver.set_parameters(**{name: value})
            equal(int(read(f"{PARAMETERS}/{name}")), value, name)
        for wrong, code in ("yes", EINVAL), (INT_MAX + 1, ERANGE):
            with fails_with(code, f"{name}={wrong}"):
                write(f"{PARAMETERS}/{name}", wrong)
        equal(int(read(f"{PARAMETERS}/{name}")), INT_MAX, f"{name} after the refusals")


@case("a value out of range is logged with the one that counts", ours=True)
def out_of_range():
    log = kernel.Log()
    expected = []
    for name in RANGES.keys() - READ_ONLY - IGNORED:
        _, lowest, highest = RANGES[name]
        counts_as = {lowest: lowest, highest: highest}
        counts_as[lowest - 1] = highest if name in UNSIGNED else lowest
        counts_as[INT_MAX] = highest
        for value, used in counts_as.items():
            driver.set_parameters(**{name: value})
            if value != used:
                expected.append(
                    f"iw_cxgb4: {name}={value} is outside {lowest} to {highest}, "
                    f"and counts as {used}"
                )
    equal(log.matching("counts as"), expected, "the log")


@case("all can be given at load, also out of range")
def at_load():
    cleanup.callback(driver.load)
    defaults = {name: default for name, (default, _, _) in RANGES.items()}
    changed = {name: 1 if default != 1 else 0 for name, default in defaults.items()}
    for settings in changed, {"crc_enabled": 2, "c4iw_wr_log": 2, "c4iw_max_read_depth": 65536}:
        driver.load(**settings)
        equal(values(), defaults | settings, "values")
    programs.rping()


def effect(settings, messages, *, count=2, **expected):
    """With these settings, every such message of a connection has these field values."""

    def body():
        driver.set_parameters(**settings)
        trace = adapter.Trace()
        cm.close(*cm.pair())
        found = trace.all(*messages)
        equal(len(found), count, "messages")
        for message in found:
            equal({field: message[field] for field in expected}, expected, message.name)

    words = " ".join(f"{name}={value}" for name, value in settings.items()) or "the defaults"
    case(f"{words} in {messages[0]}")(body)


OPENS, MPA = ("ACT_OPEN_REQ", "PASS_ACCEPT_RPL"), ("TX_DATA",)
effect({}, OPENS, no_cong=0, ecn=0, tstamps=0, sack=0, wnd_scale_en=1, rcv_bufsiz=256)
effect({"nocong": 1, "enable_ecn": 1}, OPENS[:1], count=1, no_cong=1, ecn=1)
effect({"enable_tcp_timestamps": 1, "enable_tcp_sack": 1}, OPENS[:1], count=1, tstamps=1, sack=1)
effect({"enable_tcp_window_scaling": 0, "rcv_win": 65536}, OPENS, wnd_scale_en=0, rcv_bufsiz=64)
effect({"snd_win": 4096}, ("FLOWC",), sndbuf=4096)
effect({"dack_mode": 2}, ("RX_DATA_ACK",), dack_mode=2)
effect({}, MPA, revision=2, enhanced=1, crc=1, markers=0, peer_to_peer=1, rtr_read=1, rtr_write=0)
effect({"mpa_rev": 1}, MPA, revision=1, enhanced=0)
effect({"mpa_rev": 0}, MPA, revision=0, enhanced=0)
effect({"p2p_type": 0}, MPA, peer_to_peer=1, rtr_read=0, rtr_write=1)
effect({"peer2peer": 0}, MPA, peer_to_peer=0, rtr_read=0, rtr_write=0)
effect({"markers_enabled": 1, "crc_enabled": 0}, MPA, markers=1, crc=0)
effect({"markers_enabled": 2, "crc_enabled": -1, "peer2peer": 7}, MPA, markers=1, crc=1, rtr_read=1)
effect({"c4iw_max_read_depth": -1, "ep_timeout_secs": 100_000}, MPA, revision=2)


@case("c4iw_max_read_depth bounds IRD and ORD")
def read_depth():
    driver.set_parameters(c4iw_max_read_depth=4)
    listener = cm.listen()
    for ird, ord_ in (5, 1), (1, 5):
        with fails_with(EINVAL, f"a connect with IRD {ird} and ORD {ord_}"):
            cm.resolve(IPV4[0], listener.port).connect(ird=ird, ord=ord_)
    client = cm.resolve(IPV4[0], listener.port)
    client.connect(ird=4, ord=3)
    server = listener.request()
    equal((server.offer.ird, server.offer.ord), (3, 4), "the depths that the server should have")
    server.accept(ird=3, ord=4)
    for end in server, client:
        end.expect("ESTABLISHED")
    cm.close(client, server)


@case("mpa_rev=2 carries 252 bytes of private data each way", 2, 252, ours=True)
@case("mpa_rev=1 carries 255 bytes of private data each way", 1, 255, ours=True)
def private_data(revision, most):
    driver.set_parameters(mpa_rev=revision)
    question, answer = os.urandom(most), os.urandom(most)
    listener = cm.listen()
    for decide, outcome in (
        (cm.Id.accept, ("ESTABLISHED",)),
        (cm.Id.reject, ("REJECTED", ECONNREFUSED)),
    ):
        client = cm.connect(IPV4[0], listener.port, question)
        server = listener.request()
        equal(server.offer.data, question, "the request's data")
        decide(server, answer)
        equal(client.expect(*outcome).data, answer, "the reply's data")
    if most < 255:
        with fails_with(EINVAL, "one byte more"):
            cm.connect(IPV4[0], listener.port, bytes(most + 1))


main()
