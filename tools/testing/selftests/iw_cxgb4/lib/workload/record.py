# SPDX-License-Identifier: GPL-2.0
"""What the application, its peer and the bystander observed while a script ran."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .state import Fact

# What is recorded in place of the completion of a request that an ended QP has kept.
UNFINISHED = "never completed"


class Key(NamedTuple):
    """What is compared between the drivers: an aspect of an object, at a step of the script."""

    step: int
    subject: str
    aspect: str


class Observation(NamedTuple):
    """The facts are the model's, so they are the same for both drivers."""

    values: tuple[str, ...]
    facts: frozenset[Fact]


@dataclass
class Record:
    observations: dict[Key, Observation] = field(default_factory=dict)
    # The step that is being taken. The one after the last is the process's exit.
    step: int = 0
    # Why the script could not go on: wrong data, or something that never came.
    failure: str = ""

    def add(self, subject: str, aspect: str, *values: str, facts: set[Fact] | None = None) -> None:
        """Values that are added to the same key again follow the earlier ones."""
        key = Key(self.step, subject, aspect)
        earlier = self.observations[key].values if key in self.observations else ()
        self.observations[key] = Observation(earlier + values, frozenset(facts or ()))
