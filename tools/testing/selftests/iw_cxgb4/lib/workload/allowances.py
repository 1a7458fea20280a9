# SPDX-License-Identifier: GPL-2.0
"""Compares two records, and allows only the differences that differences.rst lists.

An allowance turns what the C driver showed into what ours must show instead. So it excuses one
value, and not any value of that aspect.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .record import UNFINISHED, Key, Observation, Record
from .state import Fact

Values = tuple[str, ...]
Rewrite = Callable[[Values], Values]

LAST_WQE, REQUEST_ERROR = "QP_LAST_WQE_REACHED", "QP_REQ_ERR"
# A listener whose backlog is smaller may still have so many half-open connections.
HALF_OPEN_LIMIT = 256
# The layer, type and code of the Terminate for each of the peer's mistakes: RFC 5040 and 5041.
TERMINATE_CODES = {
    Fact.NO_BUFFER: "1202",
    Fact.TOO_LONG: "1205",
    Fact.WRITE_KEY: "0100",
    Fact.READ_KEY: "0100",
    Fact.CRC: "2002",
}


class Allowance(NamedTuple):
    """For an aspect of an object that has all the facts."""

    aspect: str
    facts: set[Fact]
    rewrite: Rewrite


def _replace(theirs: str, ours: str) -> Rewrite:
    """Changes the values that end in the one text."""
    return lambda values: tuple(re.sub(rf"\b{theirs}$", ours, value) for value in values)


def _number(value: str) -> int:
    return int(value.split()[0])


def _oldest_reset(values: Values) -> Values:
    reset, peak = values
    return f"{_number(reset) + max(_number(peak) - HALF_OPEN_LIMIT, 0)} reset", peak


def _notified_of_flushes(values: Values) -> Values:
    notifications, terminated = values
    return f"{_number(notifications) + _number(terminated)} so far", terminated


def _with_request_error(values: Values) -> Values:
    return REQUEST_ERROR, *values


def _without_last_wqe(values: Values) -> Values:
    return tuple(value for value in values if value != LAST_WQE)


def _with_one_last_wqe(values: Values) -> Values:
    return *_without_last_wqe(values), LAST_WQE


def _once_for_its_srq(values: Values) -> Values:
    return ("its SRQ",) if set(values) == {"the device"} else values


_SUCCEEDS = _replace("EINVAL", "ok")
_FLUSHED = _replace(UNFINISHED, "FLUSHED 0xc")

# By the subjects of their rows. Where several apply to one observation, they do so in this order.
ALLOWANCES = {
    "A QP is moved to SQD or SQE once it is closing or has been flushed": [
        Allowance(aspect, {fact}, _SUCCEEDS)
        for aspect in ("move to SQD", "move to SQE")
        for fact in (Fact.LEFT_RTS, Fact.REACHED_ERROR)
    ],
    "A user's QP is moved to Error during a close": [
        Allowance("move to ERR", {Fact.USER, Fact.CLOSING}, _SUCCEEDS),
        Allowance("state", {Fact.USER, Fact.ERROR_IN_CLOSE}, _replace("SQ[DE]", "ERR")),
    ],
    "The close of a QP that was moved to Error ends": [
        Allowance("state", {Fact.ERROR_IN_CLOSE}, _replace("INIT", "ERR")),
    ],
    "A QP is destroyed during a close": [
        Allowance("destroy", {Fact.CLOSING}, _replace("waits for the close", "ok")),
    ],
    "An orderly close times out": [
        Allowance("the peer hears", {Fact.CLOSE_TIMED_OUT}, lambda values: (*values, "RST")),
    ],
    "Half-open connections": [Allowance("idle clients", set(), _oldest_reset)],
    "A user's doorbell pages are nearly full, and a queue is replaced": [
        Allowance("number", {Fact.USER}, _replace(r"that of \w+", "new")),
    ],
    "The receive depth that is reported for a QP on an SRQ": [
        Allowance("depths", {Fact.ON_SRQ}, _replace("4294967295 receives", "0 receives")),
    ],
    "Terminate after an asynchronous error": [
        Allowance("the peer hears", {mistake}, _replace("terminate 0000", f"terminate {code}"))
        for mistake, code in TERMINATE_CODES.items()
    ],
    "Asynchronous events": [
        Allowance("events", {Fact.GOT_TERMINATE}, _with_request_error),
        Allowance("events", {Fact.READ_KEY}, _replace("QP_ACCESS_ERR", REQUEST_ERROR)),
    ],
    "``LAST_WQE_REACHED``": [
        Allowance("events", {Fact.ON_SRQ, Fact.REACHED_ERROR}, _with_one_last_wqe),
        Allowance("events", {Fact.ON_SRQ, Fact.CLOSING}, _without_last_wqe),
    ],
    "The SRQ limit is reached": [Allowance("limit events", set(), _once_for_its_srq)],
    "The peer sends a Terminate": [
        Allowance("state", {Fact.GOT_TERMINATE}, _replace("SQE", "ERR")),
        Allowance("move to ERR", {Fact.GOT_TERMINATE}, _SUCCEEDS),
        Allowance("sends", {Fact.GOT_TERMINATE}, _FLUSHED),
        Allowance("receives", {Fact.GOT_TERMINATE}, _FLUSHED),
        Allowance("notifications", set(), _notified_of_flushes),
    ],
    "A user's QP has sent a Terminate, or is on an SRQ and is closing": [
        Allowance("posting", {Fact.USER, Fact.CLOSING, Fact.SENT_TERMINATE}, _SUCCEEDS),
        Allowance("posting", {Fact.USER, Fact.CLOSING, Fact.ON_SRQ}, _SUCCEEDS),
    ],
    "A kernel QP in Terminate is drained": [
        Allowance("move to ERR", {Fact.KERNEL, Fact.CLOSING, Fact.SENT_TERMINATE}, _SUCCEEDS),
        Allowance("state", {Fact.KERNEL, Fact.ERROR_IN_CLOSE}, _replace("SQE", "ERR")),
    ],
    "A kernel QP is moved from Error to Idle before its completions are polled": [
        Allowance("move to INIT", {Fact.KERNEL, Fact.REACHED_ERROR, Fact.UNPOLLED}, _SUCCEEDS),
        Allowance("state", {Fact.KERNEL, Fact.IDLE_WHILE_UNPOLLED}, _replace("ERR", "INIT")),
    ],
    "A flush has notified a kernel consumer's armed CQ": [
        Allowance("notifications without arming", {Fact.FLUSHED_WHILE_ARMED}, _replace("1", "0")),
    ],
}


class Difference(NamedTuple):
    key: Key
    text: str


class Verdict(NamedTuple):
    differences: list[Difference]
    # The rows that were needed to allow the others.
    allowed: set[str]


def _expected(aspect: str, theirs: Observation) -> tuple[Values, set[str]]:
    values, rows = theirs.values, set()
    for row, allowances in ALLOWANCES.items():
        for allowance in allowances:
            if allowance.aspect == aspect and allowance.facts <= theirs.facts:
                before, values = values, allowance.rewrite(values)
                if values != before:
                    rows.add(row)
    return values, rows


def compare(theirs: Record, ours: Record) -> Verdict:
    """A script that has failed on either driver differs, even if it has failed alike on both."""
    verdict = Verdict([], set())
    last = min(theirs.step, ours.step)
    stopped = theirs.failure or ours.failure
    for key in sorted(theirs.observations.keys() | ours.observations.keys()):
        left, right = (record.observations.get(key) for record in (theirs, ours))
        if (stopped and key.step >= last) or (left and right and left.values == right.values):
            continue
        if left and right:
            expected, rows = _expected(key.aspect, left)
            if right.values == expected:
                verdict.allowed.update(rows)
                continue
        shown = [", ".join(seen.values) if seen else "" for seen in (left, right)]
        text = f"{key.subject}: {key.aspect}: C [{shown[0]}], Rust [{shown[1]}]"
        verdict.differences.append(Difference(key, text))
    for key, seen in ours.observations.items():
        if any(value.endswith(UNFINISHED) for value in seen.values):
            text = f"{key.subject}: {key.aspect}: Rust [{', '.join(seen.values)}]"
            verdict.differences.append(Difference(key, text))
    for driver, record in ("C", theirs), ("Rust", ours):
        if record.failure:
            key = Key(record.step, driver, "failure")
            verdict.differences.append(Difference(key, f"on {driver}: {record.failure}"))
    return verdict
