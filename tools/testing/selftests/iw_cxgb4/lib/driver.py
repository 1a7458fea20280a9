# SPDX-License-Identifier: GPL-2.0
"""The loaded iw_cxgb4: its debugfs files, tracepoints and parameters."""

import os
import re
from collections import Counter
from enum import IntEnum, IntFlag

from . import util
from .util import check, fields, read, run, wait_for, write

CXGB4 = "/sys/bus/pci/drivers/cxgb4"
DEBUGFS = "/sys/kernel/debug/iw_cxgb4"
DEVICE = f"/sys/class/infiniband/{util.DEVICE}"
PARAMETERS = "/sys/module/iw_cxgb4/parameters"
TRACEFS = "/sys/kernel/tracing"

PCI_COMMAND = 0x04
PCI_COMMAND_MASTER = 0x4
PCI_STATUS = 0x06

POOLS = ("PDID", "QID", "SRQS", "TPTMEM", "PBLMEM", "RQTMEM", "OCQPMEM")
COUNTERS = ("TCAM_FULL", "ACT_OFLD_CONN_FAILS", "PAS_OFLD_CONN_FAILS", "NEG_ADV_RCVD")

# The counters that the C driver does not reset when stats is cleared.
_uncleared: dict[str, int] = {}


class State(IntEnum):
    IDLE = 0
    LISTEN = 1
    CONNECTING = 2
    MPA_REQ_WAIT = 3
    MPA_REQ_SENT = 4
    MPA_REQ_RCVD = 5
    MPA_REP_SENT = 6
    FPDU_MODE = 7
    ABORTING = 8
    CLOSING = 9
    MORIBUND = 10
    DEAD = 11


class History(IntFlag):
    ACT_OPEN_REQ = 1 << 0
    ACT_OFLD_CONN = 1 << 1
    ACT_OPEN_RPL = 1 << 2
    ACT_ESTAB = 1 << 3
    PASS_ACCEPT_REQ = 1 << 4
    PASS_ESTAB = 1 << 5
    ABORT_UPCALL = 1 << 6
    ESTAB_UPCALL = 1 << 7
    CLOSE_UPCALL = 1 << 8
    ULP_ACCEPT = 1 << 9
    ULP_REJECT = 1 << 10
    TIMEDOUT = 1 << 11
    PEER_ABORT = 1 << 12
    PEER_CLOSE = 1 << 13
    CONNREQ_UPCALL = 1 << 14
    DISCONN_UPCALL = 1 << 16
    EP_DISC_CLOSE = 1 << 17
    EP_DISC_ABORT = 1 << 18
    CONN_RPL_UPCALL = 1 << 19
    ACT_RETRY_NOMEM = 1 << 20
    ACT_RETRY_INUSE = 1 << 21
    CLOSE_CON_RPL = 1 << 22


_POINTER = r" *(?:[0-9a-f]{16}|\(_*ptrval_*\)|\(null\))"
_HEX = r"0x[0-9a-f]+"
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|(?:[0-9a-f]{4}:){7}[0-9a-f]{4}"
_LOCAL = rf"(?P<local>{_ADDRESS}):(?P<port>\d+)/(?P<mapped_port>\d+)"
_CONNECTION = re.compile(
    rf"ep {_POINTER} cm_id {_POINTER} qp {_POINTER} state (?P<state>\d+) flags {_HEX}"
    rf" history (?P<history>{_HEX}) hwtid (?P<hwtid>-?\d+) atid (?P<atid>-?\d+)"
    rf" conn_na (?P<conn_na>\d+) abort_na (?P<abort_na>\d+) {_LOCAL}"
    rf" <-> (?P<peer>{_ADDRESS}):(?P<peer_port>\d+)/(?P<mapped_peer_port>\d+)\n"
)
_LISTENER = re.compile(
    rf"ep {_POINTER} cm_id {_POINTER} state (?P<state>\d+) flags {_HEX}"
    rf" stid (?P<stid>\d+) backlog (?P<backlog>\d+) {_LOCAL}\n"
)


class Endpoint:
    """A row of eps, which must be well-formed. row["field"] is a number."""

    def __init__(self, line: str) -> None:
        match = _CONNECTION.fullmatch(line) or _LISTENER.fullmatch(line)
        if not match:
            raise util.Failure(f"malformed row in eps: {line!r}")
        self.line = line.strip()
        self.text = match.groupdict()
        self.state = State(self["state"])
        self.listens = "stid" in self.text

    def __getitem__(self, field: str) -> int:
        return int(self.text[field], 0)

    def __repr__(self) -> str:
        return self.line


def pci_name() -> str:
    return os.path.basename(os.readlink(f"/sys/class/net/{util.INTERFACE}/device"))


def _read_config_byte(offset: int) -> int:
    with open(f"/sys/bus/pci/devices/{pci_name()}/config", "rb") as config:
        return os.pread(config.fileno(), 1, offset)[0]


def is_bus_master() -> bool:
    return bool(_read_config_byte(PCI_COMMAND) & PCI_COMMAND_MASTER)


def debugfs(name: str, adapter: str = "") -> str:
    """adapter is a PCI name; by default, that of the first."""
    return f"{DEBUGFS}/{adapter or pci_name()}/{name}"


def present() -> bool:
    return os.path.exists(DEVICE)


def usable() -> bool:
    return os.path.exists("/dev/infiniband/uverbs0")


def eps(state: State | None = None, adapter: str = "", /, **values: int) -> list[Endpoint]:
    """The rows of eps that are in that state and have those values."""
    rows = map(Endpoint, read(debugfs("eps", adapter)).splitlines(keepends=True))
    return [
        row
        for row in rows
        if state in (None, row.state)
        and all(key in row.text and row[key] == value for key, value in values.items())
    ]


def endpoint(state: State | None = None, /, **values: int) -> Endpoint:
    """Waits for exactly one such row."""
    try:
        rows = wait_for(lambda: eps(state, **values), f"a row with {state!r} {values}")
    except util.Failure as error:
        raise util.Failure(f"{error} among {eps()}") from None
    check(len(rows) == 1, f"more than one such row: {rows}")
    return rows[0]


def stats() -> dict[str, list[int]]:
    """The numbers on each line of stats. A pool's are Total, Current, Max and Fail."""
    rows = (line.split(":", 1) for line in read(debugfs("stats")).splitlines())
    return {
        name.strip(): [int(word) for word in rest.split() if word.isdigit()] for name, rest in rows
    }


def health() -> Counter[str]:
    """The Rust driver's counts of what the adapter has done wrong."""
    rows = (line.split(":") for line in read(debugfs("health")).splitlines())
    return Counter({name.strip(): int(value) for name, value in rows})


def failures() -> list[dict[str, str]]:
    """The Rust driver's records of failed connections."""
    rows = (line.partition(" terminate=") for line in read(debugfs("failures")).splitlines())
    return [fields(words.split()) | {"terminate": terminate} for words, _, terminate in rows]


def forget_failures() -> None:
    """Clears those records, and the counts of stats and health."""
    write(debugfs("failures"), 0)
    clear_stats()


def strays() -> int:
    """How many of the adapter's messages the Rust driver has dropped."""
    return health()["STRAY"]


def counters() -> dict[str, int]:
    """The connection counters of stats that have moved since clear_stats()."""
    rows = stats()
    moved = {name: rows[name][0] - _uncleared.get(name, 0) for name in COUNTERS}
    return {name: value for name, value in moved.items() if value}


def clear_stats() -> None:
    write(debugfs("stats"), 0)
    if not util.OURS:
        _uncleared["NEG_ADV_RCVD"] = stats()["NEG_ADV_RCVD"][0]


def await_filters() -> None:
    """No driver waits for a listener's filter, so a SYN from the wire could come before it.

    Reading PCI_STATUS flushes the posted write of the doorbell.
    """
    if util.FW_OFFLOAD and util.SIW:
        _read_config_byte(PCI_STATUS)


def nic_debugfs(name: str) -> str:
    return f"/sys/kernel/debug/cxgb4/{pci_name()}/{name}"


def _borrowed() -> list[str]:
    """The ids, L2 entries and IPv6 address entries that cxgb4 has lent."""
    ids = re.findall(r".*in use.*", read(nic_debugfs("tids")))
    addresses = sorted(read(nic_debugfs("clip_tbl")).splitlines()[1:])
    # The table has thousands of rows, and is used from the top.
    with open(nic_debugfs("l2t"), "rb", buffering=0) as file:
        rows = file.read(4096).decode().splitlines()[1:-1]
    return ids + addresses + [row for row in rows if not re.search(r" [A-Z] +0 \S*$", row)]


def holdings() -> list[str]:
    """Everything that the driver can be seen to hold."""
    if not present():
        return []
    rows = stats()
    held = [f"{name} {rows[name][1]}" for name in POOLS if rows[name][1]]
    held.append(f"free IRD {rows['AVAILABLE IRD']}")
    return held + read(debugfs("eps")).splitlines() + _borrowed()


def set_parameters(**values: int) -> None:
    """Changes module parameters until the case ends."""
    for name, value in values.items():
        util.override(f"{PARAMETERS}/{name}", value)


def load(**parameters: int) -> None:
    """Loads the driver anew. With the C driver, no process may have the device open."""
    util.needs_guest()
    if util.OURS and present() and int(read("/sys/module/iw_cxgb4/refcnt")):
        # librdmacm keeps the device open. DOWN removes it, without resetting the adapter.
        from . import states

        states.change_state(states.DOWN)
    run("use-driver", util.DRIVER, *(f"{name}={value}" for name, value in parameters.items()))


def restore() -> None:
    """Loads the guest's own driver again, if a comparison has left the other one."""
    if read("/run/driver").strip() != util.DRIVER:
        run("use-driver", util.DRIVER)


def probe_again() -> None:
    """Leaves cxgb4 newly bound to the adapter, with its ports down."""
    util.needs_guest()
    name = pci_name()
    write(f"{CXGB4}/unbind", name)
    check(not present(), "cxgb4_0 outlived the adapter")
    write(f"{CXGB4}/bind", name)


def bring_up() -> None:
    run("ports-up")
    wait_for(usable, "cxgb4_0")


def start_afresh() -> None:
    """Binds cxgb4 anew, and brings the ports up."""
    probe_again()
    bring_up()


class Tracepoints:
    """The Rust driver's trace events from now on."""

    def __init__(self) -> None:
        write(f"{TRACEFS}/events/iw_cxgb4/enable", 1)
        self._fd = os.open(f"{TRACEFS}/trace_pipe", os.O_RDONLY | os.O_NONBLOCK)
        self._text = ""
        self.clear()
        util.cleanup.callback(os.close, self._fd)

    def _update(self) -> None:
        try:
            while data := os.read(self._fd, 1 << 16):
                self._text += data.decode()
        except BlockingIOError:
            pass

    def clear(self) -> None:
        self._update()
        self._text = ""

    def all(self, event: str) -> list[dict[str, str]]:
        self._update()
        lines = self._text.splitlines()
        return [fields(line.split()) for line in lines if f" iw_cxgb4_{event}: " in line]

    def requests(self, *kinds: str) -> list[dict[str, str]]:
        return [event for event in self.all("ep_request") if event["request"] in kinds]

    def done(self, side: str, **values: int) -> dict[str, str]:
        """Waits for the end of the one active or passive endpoint that has these values."""

        def probe() -> list[dict[str, str]]:
            events = (event for event in self.all("ep_done") if event["side"] == side)
            return [e for e in events if all(int(e[k], 0) == v for k, v in values.items())]

        events = wait_for(probe, f"the end of an {side} endpoint with {values}")
        check(len(events) == 1, f"ended more than once: {events}")
        return events[0]

    def history(self, side: str, **values: int) -> History:
        """The final history of that endpoint."""
        return History(int(self.done(side, **values)["history"], 0))
