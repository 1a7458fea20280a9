# SPDX-License-Identifier: GPL-2.0
"""Where the instructions of a connection's life go. It runs in "scripts/guest --icount"."""

import re
import struct
from bisect import bisect
from collections import Counter

from lib import load
from lib.adapter import t4ctl
from lib.util import IPV4, cleanup, run
from turns import DRIVERS

LIVES = 300
PERIOD = 19_997
SAMPLE = struct.Struct("32Q")
SHOWN = 40


class Symbols:
    def __init__(self) -> None:
        with open("/proc/kallsyms", "rb") as file:
            # The addresses have one width, so the lines sort as they do.
            self._lines = sorted(file.read().splitlines())

    def name(self, address: int) -> str:
        line = self._lines[bisect(self._lines, b"%016x~" % address) - 1]
        return " ".join(line.decode().split()[2:])


def readable(name: str) -> str:
    """Without the mangling and the paths of Rust's symbols."""
    return re.sub(
        r"\[[0-9a-f]{8,}]|\b[a-z_0-9]+(\[\w+])?::", "", run("c++filt", *name.split())
    ).strip()


def stacks() -> Counter[tuple[int, ...]]:
    with cleanup:
        lane = load.Lane(IPV4[0])
        lane.do("cycle", 5)
        lane.do("watch", PERIOD, 1)
        lane.do("cycle", LIVES)
        lane.do("unwatch")
    with open(f"{load.DIRECTORY}/samples", "rb") as file:
        return Counter(SAMPLE.iter_unpack(file.read()))


def show(driver: str) -> None:
    """A sample goes to the driver's innermost function on its stack, with what that has called."""
    run("use-driver", driver)
    samples, symbols, places = stacks(), Symbols(), Counter[str]()
    names = {frame: symbols.name(frame) for frame in set().union(*samples) if frame}
    for stack, count in samples.items():
        frames = [names[frame] for frame in stack if frame]
        inner = next((n for n, name in enumerate(frames) if name.endswith("[iw_cxgb4]")), None)
        if inner is None:
            places["outside the driver"] += count
        else:
            places[" > ".join(frames[max(inner - 1, 0) : inner + 1][::-1])] += count
    print(f"{driver}: {samples.total()} samples")
    for place, count in places.most_common(SHOWN):
        name = readable(place.replace(" [iw_cxgb4]", "")).replace("\n", " ")
        print(f"{100 * count / samples.total():5.1f}% {name}")


if __name__ == "__main__":
    t4ctl("set", "trace", "off")
    for name in DRIVERS:
        show(name)
