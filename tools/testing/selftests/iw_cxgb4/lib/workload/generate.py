# SPDX-License-Identifier: GPL-2.0
"""A script from a seed.

The generator proposes steps at random, and keeps those that the model finds legal. Each seed first
draws its own weights for the kinds of step, and leaves some kinds out. So one script does little
but replace QPs and another little but post, which an even mixture would rarely do.
"""

import random
from collections.abc import Callable
from itertools import count

from .model import Model, legal_part
from .rules.objects import Illegal
from .rules.requests import LONGEST_FROM_PEER, MOST_INLINE
from .script import Script, parse_step
from .state import Qp, Stage

STEPS = range(25, 55)
MOST_PROPOSALS = 300
# Around the limits of inline data, of the combined write and send, of a segment and of a page.
LENGTHS = (0, 1, 16, 16, 64, MOST_INLINE, 281, LONGEST_FROM_PEER, 1500, 4097, 9000, 20_000)
BUFFER_LENGTHS = (0, 16, 300, 1500, 9000, 20_000, 20_000)
PRIVATE_DATA = (0, 0, 1, 24, 200)
READ_DEPTHS = (1, 2, 8, 16)
CROWDS = (1, 1, 2, 3, 5, 10, 30, 300)
MISTAKES = ("no_buffer", "too_long", "write_key", "read_key")
STATES = ("RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR")
# The share of the seeds that have each of the behaviours which take seconds.
SLOW_SHARE = 0.05


class Generator:
    def __init__(self, seed: int, t6: bool) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.model = Model(t6)
        self.script: Script = []
        self._numbers = count(1)
        self.kinds = self.pick((["user"], ["kernel"], ["user", "kernel"]))
        self.wire_share = self.pick((0.0, 0.4, 1.0))
        self.sharing = self.pick((0.2, 0.6, 1.0))
        self.silences = int(self.chance(2 * SLOW_SHARE))
        # Where an SRQ has just been given buffers: the place in the script, and how many it has.
        self._refills: list[tuple[int, str, int]] = []

    def run(self) -> Script:
        usual_weights: dict[Callable[[], object], float] = {
            self.open_connection: 2,
            self.decide: 3,
            self.make_qps: 0.6,
            self.replace_qp: 1,
            self.receive: 1,
            self.post: 10,
            self.peer_posts: 5,
            self.poll: 2,
            self.arm: 2,
            self.stall: 2,
            self.close: 3,
            self.go_on_closing: 10,
            self.break_off: 1.5,
            self.blunder: 2.5,
            self.change_state: 1,
            self.use_listener: 0.4,
        }
        proposals = list(usual_weights)
        weights = [weight * self.pick((0, 1, 1, 3)) for weight in usual_weights.values()]
        if self.wire_share and self.chance(SLOW_SHARE):
            self.take("far")
        self.open_connection()
        steps = self.pick(STEPS)
        for propose in self.random.choices(proposals, weights, k=MOST_PROPOSALS):
            if len(self.script) >= steps:
                break
            if not self.some_qp(Stage.UP, Stage.CLOSING) and self.chance(0.3):
                self.open_connection()
            propose()
        return self.with_limit()

    def with_limit(self) -> Script:
        """Adds an SRQ's limit to the finished script, where all other steps stay legal."""
        self.random.shuffle(self._refills)
        for place, srq, buffers in self._refills:
            level = max(buffers - self.pick((0, 0, 0, 1, 2)), 1)
            script = self.script.copy()
            script.insert(place, parse_step(f"limit {srq} level={level}"))
            if legal_part(script, self.model.t6) == script:
                return script
        return self.script

    def take(self, line: str) -> bool:
        """Adds the step if it is legal."""
        step = parse_step(line)
        try:
            self.model.apply(step)
        except Illegal:
            return False
        self.script.append(step)
        return True

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def some_qp(self, *stages: Stage) -> Qp | None:
        found = [qp for qp in self.model.qps.values() if not stages or qp.stage in stages]
        return self.pick(found) if found else None

    # Objects

    def cq(self, kind: str) -> str:
        found = [name for name, cq in self.model.cqs.items() if cq.kind == kind]
        if found and self.chance(self.sharing):
            return self.pick(found)
        name = self.name("cq")
        self.take(f"cq {name} {kind}")
        return name

    def srq(self, kind: str) -> str:
        found = [name for name, srq in self.model.srqs.items() if srq.cq.kind == kind]
        if found and self.chance(self.sharing):
            return self.pick(found)
        name = self.name("srq")
        self.take(f"srq {name} cq={self.cq(kind)} buffers={self.pick(BUFFER_LENGTHS[1:])}")
        return name

    def make_qp(self) -> str:
        """The name is returned even if there can be no more QPs. Steps that use it are illegal."""
        kind, name = self.pick(self.kinds), self.name("qp")
        for cq in self.model.cqs.values():
            if cq.stale and cq.kind == kind == "user":
                self.take(f"poll {cq.name}")
        send_cq = self.cq(kind)
        if self.model.t6 and self.chance(0.4):
            receives = f"srq={self.srq(kind)}"
        else:
            receives = f"receive_cq={send_cq if self.chance(0.5) else self.cq(kind)}"
        signal_all = " signal_all=1" if self.chance(0.15) else ""
        self.take(f"qp {name} send_cq={send_cq} {receives}{signal_all}")
        return name

    def make_qps(self) -> None:
        for _ in range(self.pick((1, 2, 4))):
            self.make_qp()

    def replace_qp(self) -> None:
        qp = self.some_qp(Stage.NEW, Stage.ENDED)
        if qp and self.take(f"destroy {qp.name}"):
            self.make_qp()

    def new_qp(self) -> str:
        qp = self.some_qp(Stage.NEW)
        return qp.name if qp else self.make_qp()

    def listener(self) -> str:
        if self.model.listeners and self.chance(0.8):
            return self.pick(list(self.model.listeners))
        name = self.name("listener")
        ipv6 = " ipv6=1" if self.chance(0.3 * (1 - self.wire_share)) else ""
        self.take(f"listen {name} backlog={self.pick((1, 8, 128))}{ipv6}")
        return name

    # Making connections

    def terms(self) -> str:
        return f"data={self.pick(PRIVATE_DATA)} depth={self.pick(READ_DEPTHS)}"

    def open_connection(self) -> None:
        if sum(qp.stage is Stage.UP for qp in self.model.qps.values()) > 3:
            return
        name = self.name("connection")
        window = " small_window=1" if self.chance(0.5) else ""
        if not self.chance(self.wire_share):
            self.take(f"connect {name} {self.new_qp()} {self.listener()} {self.terms()}")
        elif self.chance(0.5):
            abrupt = " abrupt=1" if self.chance(0.1) else ""
            self.take(f"peer_connects {name} {self.listener()} {self.terms()}{window}{abrupt}")
        else:
            answer = self.pick(("accept",) * 10 + ("revision_1", "reject", "close", "reset"))
            if self.chance(0.05):
                answer = "absent"
            elif self.silences and self.chance(0.3):
                answer, self.silences = "silent", 0
            self.take(f"dial {name} {self.new_qp()} {answer} {self.terms()}{window}")
        if self.chance(0.85):
            self.decide()

    def decide(self) -> None:
        connections = self.model.connections.values()
        waiting = [each.name for each in connections if each.stage is Stage.REQUESTED]
        if not waiting:
            return
        name = self.pick(waiting)
        if self.chance(0.85):
            self.take(f"accept {name} {self.new_qp()} {self.terms()}")
        else:
            self.take(
                self.pick((f"reject {name} data={self.pick(PRIVATE_DATA)}", f"ignore {name}"))
            )

    def use_listener(self) -> None:
        if not self.model.listeners:
            return
        name = self.pick(list(self.model.listeners))
        if self.chance(0.4):
            self.take(f"unlisten {name}")
        elif self.take(f"idle {name} count={self.pick(CROWDS)}"):
            self.open_connection()

    # Traffic

    def receive(self, qp: Qp | None = None) -> None:
        if not (qp := qp or self.some_qp()):
            return
        buffers = [
            f"buffer:{qp.receives.buffer_length or self.pick(BUFFER_LENGTHS)}"
            f"/{self.pick((1, 1, 2, 4))}"
            for _ in range(self.pick((1, 2, 4)))
        ]
        self.take(f"receive {qp.receives.name} {' '.join(buffers)}")
        if qp.receives.name in self.model.srqs:
            self._refills.append((len(self.script), qp.receives.name, len(qp.receives.free)))

    def register_ends(self, qp: Qp) -> None:
        for end in qp, qp.other:
            if end and not end.region_room:
                self.take(f"register {end.name}")

    def work(self, op: str, longest: int) -> str:
        if op == "invalidate":
            return self.pick(("invalidate", "invalidate+signalled"))
        length = self.pick([length for length in LENGTHS if length <= longest])
        odds = {"signalled": 0.6}
        sges = 1
        if not op.startswith("read"):
            sges = self.pick((1, 1, 1, 2, 4, 17))
            odds["inline"] = 0.3 if length <= MOST_INLINE else 0
        if op.startswith("send"):
            odds |= {"solicited": 0.3, "fence": 0.1}
        flags = "".join(f"+{flag}" for flag, chance in odds.items() if self.chance(chance))
        return f"{op}:{length}{f'/{sges}' if sges > 1 else ''}{flags}"

    def post(self, qp: Qp | None = None) -> None:
        if not (qp := qp or self.some_qp(Stage.UP)):
            return
        ops = ["send", "send", "write", "write", "read"] + ["write_imm"] * self.model.t6
        chain = [self.pick(ops) for _ in range(self.pick((1, 1, 2, 2, 4)))]
        if self.chance(0.2):
            chain[-1] = self.pick(("send_inv", "read_inv", "invalidate"))
        if set(chain) != {"send"}:
            self.register_ends(qp)
        if qp.other and len(qp.other.receives.free) < sum(op != "write" for op in chain):
            self.receive(qp.other)
        # A chain that is too long for the peer's buffers is tried again with shorter requests.
        for longest in max(LENGTHS), LONGEST_FROM_PEER, 16:
            if self.take(f"post {qp.name} {' '.join(self.work(op, longest) for op in chain)}"):
                return

    def peer_posts(self) -> None:
        qp = self.some_qp(Stage.UP)
        if not qp or qp.other:
            return
        if not qp.receives.free:
            self.receive(qp)
        self.register_ends(qp)
        ops = ("send:{}", "send:{}+solicited", "write:{}", "read:{}")
        chain = (
            self.pick(ops).format(self.pick((0, 1, 16, 300, LONGEST_FROM_PEER)))
            for _ in range(self.pick((1, 2, 3)))
        )
        self.take(f"peer_posts {qp.name} {' '.join(chain)}")

    def poll(self) -> None:
        if found := [name for name, cq in self.model.cqs.items() if cq.unpolled]:
            self.take(f"poll {self.pick(found)}")

    def arm(self) -> None:
        qp = self.some_qp(Stage.UP) or self.some_qp()
        if not qp or (cq := self.pick(qp.cqs)).armed:
            return
        if cq.unpolled:
            self.take(f"poll {cq.name}")
        self.take(f"arm {cq.name} {self.pick(('any', 'any', 'solicited'))}")

    def stall(self) -> None:
        if not (qp := self.some_qp(Stage.UP)):
            return
        if not self.take(f"resume {qp.name}") and self.take(f"stall {qp.name}"):
            self.post(qp)

    # Endings

    def close(self) -> None:
        if not (qp := self.some_qp(Stage.UP)):
            return
        if self.silences and self.take(f"time_out {qp.name}"):
            self.silences = 0
            return
        ways = ("disconnect {}", "disconnect {}", "move {} SQD", "peer_closes {}")
        self.take(self.pick(ways).format(qp.name))

    def go_on_closing(self) -> None:
        if not (qp := self.some_qp(Stage.CLOSING)):
            return
        ways = (
            *("move {} ERR", "move {} ERR", "destroy {}", "destroy_id {}", "disconnect {}"),
            *("post {} send:8", "receive {} buffer:8", "query {}"),
            *("resume {}", "peer_closes {}", "peer_closes {}", "peer_resets {}"),
        )
        self.take(self.pick(ways).format(qp.name))

    def break_off(self) -> None:
        if not (qp := self.some_qp(Stage.UP)):
            return
        ways = (
            *("move {} ERR", "move {} SQE", "destroy {}", "destroy_id {}"),
            *("peer_resets {}", "peer_terminates {}"),
        )
        self.take(self.pick(ways).format(qp.name))

    def blunder(self) -> None:
        if not (qp := self.some_qp(Stage.UP)):
            return
        if self.chance(0.15):
            self.take(f"blunder {qp.name} local_key")
            return
        self.register_ends(qp)
        if qp.other:
            self.take(f"blunder {qp.name} {self.pick(MISTAKES)}")
        else:
            self.take(f"peer_blunders {qp.name} {self.pick((*MISTAKES, 'crc'))}")

    def change_state(self) -> None:
        if not (qp := self.some_qp()):
            return
        ways = [f"move {{}} {self.pick(STATES)}"] * 3 + ["query {}"]
        if qp.stage is Stage.ENDED:
            ways += ["disconnect {}", "destroy_id {}", f"post {{}} {self.work('send', 64)}"]
        self.take(self.pick(ways).format(qp.name))


def generate(seed: int, t6: bool) -> Script:
    return Generator(seed, t6).run()
