#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Both drivers, holding the same objects, show the same to tools, sysfs and debugfs."""

import difflib
import glob
import json
import os
import re

from lib import cm, driver, queues, util
from lib.ktap import case, main, note
from lib.util import check, equal, run
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, connect, exchange, read, send, write
from lib.work import Flag

RECORD = "/tmp/inspection-{}.json"
COUNTERS = f"{driver.DEVICE}/hw_counters"
SYSFS = ("*", "hw_counters/lifespan", "ports/*/*", "ports/*/gids/*", "ports/*/gid_attrs/*/*")
RESOURCES = ("qp", "cq", "mr", "pd", "cm_id", *["srq"] * queues.SRQ)
FILES = ("qps", "stags", "stats", "eps", "wr_log")
VIEWS = (
    *("ibv_devinfo -v", "rdma dev", "rdma link", "sysfs", "hardware counters"),
    *(f"rdma res show {kind}" for kind in RESOURCES),
    *(f"debugfs {name}" for name in FILES),
)

# Fields whose values a driver, the RDMA core or the clock is free to choose.
FREE_FIELDS = (
    *("pid", "pdn", "cqn", "mrn", "srqn", "ctxn", "cm-idn"),
    *("rqid", "drv_rqid", "rq id", "drv_cqid", "pdid", "drv_pdid", "tid", "hwtid", "drv_hwtid"),
    *("atid", "drv_atid", "stid", "drv_stid", "drv_rqt_hwaddr", "drv_pbl_addr"),
    *("rkey", "lkey", "iova", "va", "stag: idx", "key", "drv_key", "drv_bits_type_ts"),
    *("nsec", "post_sge_ts", "cqe_sge_ts", "poll_sge_ts"),
    *("post_poll_delta_ns", "cqe_poll_delta_ns"),
)
MASKS = (
    # rdma wraps a driver's fields by their widths, which the free values change.
    (r" *\n +(?=drv_)", " "),
    (rf"(?<!\w)({'|'.join(FREE_FIELDS)}) (0x[0-9a-f]+|\d+)", r"\1 *"),
    (r"\b(ep|cm_id|qp) ([0-9a-f]{16})", r"\1 *"),
    # Stags: a region's index, and the key of a read's sink in its completion.
    (r"(drv_idx|drv_wrid_hi) 0x[1-9a-f][0-9a-f]*", r"\1 *"),
    # limits.py tests this.
    (r"(max_mr_size:\s+)0x[0-9a-f]+", r"\1*"),
    (r"^\d+: cxgb4_0", "*: cxgb4_0"),
    (r"\b[3-6]\d{4}(?=/\d|->| |$)(?<=[:/]\d{5})", "PORT"),
)


def build_scene():
    """Returns the QPs."""
    cm.choose_ports("scene")
    a, b = connect(Qp(KERNEL, receive_cq=Cq(KERNEL)), Qp(KERNEL))
    c, d = connect(Qp(USER), Qp(USER))
    lone = Qp(KERNEL)
    shared = connect(Qp(KERNEL), Qp(KERNEL, srq=Srq(Pd(KERNEL)))) if queues.SRQ else ()
    cm.listen(util.IPV6[0], backlog=5)
    exchange(c, d)
    exchange(a, b)
    source, sink, inbox = b.region(5000), a.region(5000), b.receive(8)
    c.region(9000)
    a.complete(read(1, source, sink))

    # Left behind: requests, completions in the adapter's ring, and flushed ones in the driver's.
    a.post(write(2, source, sink, flags=Flag.NONE), write(3, source, sink), send(4, a.buffer(8)))
    b.expect(inbox.id)
    a.receive(8)
    lone.receive(8)
    lone.move_to("ERR")
    return [a, b, c, d, lone, *shared]


def describe(path):
    try:
        content = util.read(path).strip()
    except OSError as error:
        content = os.strerror(error.errno)
    return f"{path} {os.stat(path).st_mode:o} {content!r}\n"


def counters():
    """Those that both drivers have. Ours goes on with its counts of failures."""
    names = sorted(name for name in os.listdir(COUNTERS) if name.startswith("ip"))
    return {name: int(util.read(f"{COUNTERS}/{name}")) for name in names}


def look(counters_before):
    paths = (path for pattern in SYSFS for path in glob.glob(f"{driver.DEVICE}/{pattern}"))
    moved = (f"{name} {now > counters_before[name]}\n" for name, now in counters().items())
    return [
        run("ibv_devinfo", "-v"),
        run("rdma", "-d", "dev"),
        run("rdma", "-d", "link"),
        "".join(map(describe, filter(os.path.isfile, paths))),
        "".join(moved),
        *(run("rdma", "-dd", "res", "show", kind) for kind in RESOURCES),
        *(util.read(driver.debugfs(name)).rstrip("\0") for name in FILES),
    ]


def normalise(text, qps):
    """Names each QP by its place in the scene, and masks the other free values."""
    for place, qp in enumerate(qps):
        text = re.sub(rf"(lqpn|sqid|sq id|qid) {qp.number}\b", rf"\1 QP{place}", text)
        text = re.sub(rf"(header) 0x{qp.number:x}(?=...\b)", rf"\1 QP{place}:", text)
    for pattern, replacement in MASKS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def as_intended(views):
    """Gives the C driver's views the differences that ours has on purpose."""
    views["rdma dev"] = views["rdma dev"].replace("MEM_WINDOW, ", "")
    info = views["ibv_devinfo -v"].replace("\t" * 5 + "MEM_WINDOW\n", "")
    info = re.sub(r"(device_cap_flags.*0x0*2)2", r"\g<1>0", info)
    views["ibv_devinfo -v"] = re.sub(r"(max_pd:\s+)65536", r"\g<1>65535", info)


def record(name):
    util.write(f"{COUNTERS}/lifespan", 0)
    before = counters()
    qps = build_scene()
    texts = [normalise(text, qps) for text in look(before)]
    views = dict(zip(VIEWS, texts, strict=True))
    if name == "c":
        as_intended(views)
    else:
        # The C driver leaves out the newest request.
        views["debugfs wr_log"] = views["debugfs wr_log"].rsplit("\n", 2)[0]
    with open(RECORD.format(name), "w") as file:
        json.dump(views, file)


def record_both():
    for name in "c", "rust":
        run("use-driver", name, "ocqp_support=0", "c4iw_wr_log=1")
        run("env", f"T4_RECORD={name}", __file__)
    driver.load()


def lines(name, view):
    with open(RECORD.format(name)) as file:
        return sorted(json.load(file)[view].splitlines())


def same_view(view):
    theirs, ours = lines("c", view), lines("rust", view)
    check(theirs, "the C driver shows nothing")
    differences = list(difflib.unified_diff(theirs, ours, "C", "Rust", lineterm="", n=0))
    note("\n".join(differences))
    check(not differences, "the drivers differ")


for view in VIEWS:
    case(view, view)(same_view)


@case("the counters of IPv4 segments move with traffic")
def counters_move():
    moved = [line.split()[0] for line in lines("rust", "hardware counters") if "True" in line]
    equal(moved, ["ip4InSegs", "ip4OutSegs"], "counters that moved")


if "T4_RECORD" in os.environ:
    record(os.environ["T4_RECORD"])
else:
    main(record_both)
