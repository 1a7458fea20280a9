# SPDX-License-Identifier: GPL-2.0
"""Which step is legal next, and what it does to the script's objects.

The model predicts no result, for that is the C driver's job. It knows what a step leads to only
so that the player can wait for it. A step is legal if the verbs allow it, if its outcome does not
depend on timing, and if the C driver and libcxgb4 survive it.
"""

from .rules.ending import EndingRules
from .rules.objects import Illegal
from .rules.opening import OpeningRules
from .rules.queues import QueueRules
from .rules.requests import RequestRules
from .script import Script, Step, parse_step
from .state import Stage


class Model(QueueRules, RequestRules, OpeningRules, EndingRules):
    def apply(self, step: Step) -> None:
        self.notified = []
        getattr(self, step.verb)(*step.words, **step.options)

    def epilogue(self) -> Script:
        """The steps that follow every script: they look at all that is left, before the exit.

        Each is taken only if it is legal by then.
        """
        lines = []
        for name, connection in self.connections.items():
            if connection.stage is Stage.REQUESTED:
                lines.append(f"reject {name}")
            elif connection.stalled and not connection.on_wire:
                lines.append(f"resume {connection.stalled.name}")
        lines += [f"unlisten {name}" for name in self.listeners]
        lines += [f"query {name}" for name in self.qps]
        lines += [f"poll {name}" for name in self.cqs]
        return [parse_step(line) for line in lines]


def legal_part(script: Script, t6: bool) -> Script:
    """The script without the steps that are illegal when their turn comes."""
    model, kept = Model(t6), []
    for step in script:
        try:
            model.apply(step)
        except Illegal:
            continue
        kept.append(step)
    return kept


def with_epilogue(script: Script, t6: bool) -> Script:
    """Raises Illegal if a step of the script itself is."""
    model = Model(t6)
    for step in script:
        try:
            model.apply(step)
        except Illegal as error:
            raise Illegal(f"{step}: {error}") from None
    return legal_part(script + model.epilogue(), t6)
