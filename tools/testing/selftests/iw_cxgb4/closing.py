#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Closes, aborts and deadlines, from either side and in every state."""

from errno import ECONNREFUSED, ECONNRESET, ETIMEDOUT
from typing import Any

from lib import adapter, cm, driver, forge, network
from lib.adapter import t4ctl
from lib.driver import History, State
from lib.ktap import case, main
from lib.util import IPV4, Call, check, equal, fails_with, settles

ADVICE = ("RTX_NEG_ADVICE", "PERSIST_NEG_ADVICE", "KEEPALV_NEG_ADVICE")


class Scene:
    """A loopback connection, walked into a state by holding back the adapter's messages.

    Each state's method calls last() just before the step that enters the state,
    and returns the TID of the endpoint that is then in it.
    """

    def __init__(self, last=lambda: None):
        self.last = last
        self.trace, self.listener = adapter.Trace(), cm.listen()
        self.client = cm.resolve(IPV4[0], self.listener.port)
        self.server: Any = None
        self.accepting: Any = None

    def active(self):
        return self.trace.expect("ACT_ESTABLISH")["tid"]

    def passive(self):
        return self.trace.expect("PASS_ACCEPT_RPL")["tid"]

    def hold(self, *kinds):
        for kind in kinds:
            t4ctl("hold", kind)

    def step(self, kind):
        adapter.await_held(kind)
        self.last()
        t4ctl("release", kind)

    def offered(self):
        self.client.connect()
        self.server = self.listener.request()
        self.server.create_qp()

    def established(self):
        self.client.connect()
        self.server = cm.establish(self.listener, self.client)
        return self.active()

    def awaiting_reply(self):
        self.hold("act-establish", "rx-data")
        self.client.connect()
        driver.endpoint(State.MPA_REQ_WAIT)
        self.step("act-establish")
        self.trace.expect("TX_DATA")
        return self.active()

    def starting_active(self):
        self.offered()
        self.hold("rx-data")
        self.server.accept()
        self.server.expect("ESTABLISHED")
        self.hold("ri-init")
        self.step("rx-data")
        return self.trace.expect("RI_INIT", 2)["tid"]

    def awaiting_request(self):
        self.hold("pass-establish", "rx-data")
        self.client.connect()
        self.trace.expect("TX_DATA")
        self.step("pass-establish")
        return self.trace.expect("FLOWC", tid=self.passive())["tid"]

    def deciding(self):
        self.hold("rx-data")
        self.client.connect()
        self.trace.expect("TX_DATA")
        driver.endpoint(State.MPA_REQ_WAIT)
        self.step("rx-data")
        self.server = self.listener.request()
        return self.passive()

    def starting_passive(self):
        self.offered()
        self.hold("ri-init")
        self.last()
        self.accepting = Call(self.server.accept)
        return self.trace.expect("RI_INIT")["tid"]

    def close_client(self, *held):
        self.established()
        self.hold(*held)
        self.last()
        self.client.disconnect()

    def finishing(self):
        self.close_client("ri-fini")
        return self.trace.expect("RI_FINI")["tid"]

    def closing(self):
        self.close_client("peer-close", "close-rpl")
        return self.trace.expect("CLOSE_CON_REQ")["tid"]

    def half_closed(self):
        self.close_client("peer-close")
        return self.trace.expect("CLOSE_CON_RPL")["tid"]

    def end(self):
        """Whatever was held arrives late, and brings no second event."""
        t4ctl("release")
        settles(lambda: [row.state for row in driver.eps()], [State.LISTEN], "eps")
        for end in filter(None, (self.client, self.server, self.listener)):
            end.expect_nothing()


def reset(state):
    scene = Scene()
    tid = state(scene)
    t4ctl("abort", tid)
    scene.trace.expect("ABORT_RPL", tid=tid)
    return scene


def time_out(state):
    scene = Scene(lambda: driver.set_parameters(ep_timeout_secs=2))
    tid = state(scene)
    scene.trace.expect("ABORT_REQ", tid=tid)
    # The abort takes effect only after a fini that is ahead of it.
    t4ctl("release", "ri-fini")
    return scene


def ending(state, cause, client, server=None, ours=False):
    """client and server: the one event that each gets, with its errno."""

    def body():
        # Under revision 2 a reset brings a second attempt, which has tests of its own.
        driver.set_parameters(mpa_rev=1)
        scene = cause(state)
        scene.client.expect(*client)
        if server:
            scene.server.expect(*server)
        elif scene.server:
            with fails_with(
                ETIMEDOUT if cause is time_out and scene.accepting else ECONNRESET, "accept"
            ):
                scene.accepting.finish() if scene.accepting else scene.server.accept()
        scene.end()

    case(f"{cause.__name__} while {state.__name__}".replace("_", " "), ours=ours)(body)


REFUSED, UNANSWERED = ("REJECTED", ECONNRESET), ("UNREACHABLE", ETIMEDOUT)
CLOSED, CUT, OVERDUE = (("DISCONNECTED", code) for code in (0, ECONNRESET, ETIMEDOUT))

ending(Scene.awaiting_reply, reset, REFUSED)
ending(Scene.starting_active, reset, REFUSED, CUT, ours=True)
ending(Scene.awaiting_request, reset, REFUSED)
ending(Scene.deciding, reset, REFUSED, ours=True)
ending(Scene.starting_passive, reset, REFUSED, ours=True)
ending(Scene.established, reset, CUT, CUT)
ending(Scene.finishing, reset, CUT, CUT, ours=True)
ending(Scene.closing, reset, CUT, CUT)
ending(Scene.half_closed, reset, CUT, CUT)

ending(Scene.awaiting_reply, time_out, UNANSWERED)
ending(Scene.starting_active, time_out, UNANSWERED, CUT, ours=True)
ending(Scene.awaiting_request, time_out, REFUSED)
ending(Scene.deciding, time_out, REFUSED, ours=True)
ending(Scene.starting_passive, time_out, REFUSED, ours=True)
ending(Scene.finishing, time_out, OVERDUE, CUT, ours=True)
ending(Scene.half_closed, time_out, OVERDUE, CUT, ours=True)


@case("time out while handshaking", True, ours=True)
@case("reset while handshaking", False)
def handshaking(silence):
    trace, listener = adapter.Trace(), cm.listen()
    driver.set_parameters(ep_timeout_secs=1 if silence else 60)
    forge.knock(network.neighbour(), listener.port)
    tid = trace.expect("PASS_ACCEPT_RPL")["tid"]
    if not silence:
        driver.endpoint(State.CONNECTING, hwtid=tid)
        t4ctl("abort", tid)
    message = trace.expect("ABORT_REQ" if silence else "ABORT_RPL", tid=tid)
    if silence:
        equal(message["nothing_sent"], 1, "the abort's mark")
        equal([flowc.raw[3] for flowc in trace.all("FLOWC")], [6], "parameters of FLOWC")
    trace.expect("TID_RELEASE", tid=tid)
    listener.expect_nothing()


@case("a FIN comes while the consumer decides", Scene.deciding)
@case("a FIN comes instead of the request", Scene.awaiting_request)
@case("a FIN comes instead of the reply", Scene.awaiting_reply)
def early_fin(state):
    driver.set_parameters(mpa_rev=1)
    scene = Scene()
    tid = state(scene)
    t4ctl("drop", "rx-data")
    t4ctl("peer-close", tid)
    scene.trace.expect("CLOSE_CON_REQ", tid=tid)
    scene.client.expect(*REFUSED)
    if scene.server:
        with fails_with(ECONNRESET, "accept"):
            scene.server.accept()
    scene.end()
    equal(scene.trace.all("ABORT_REQ"), [], "aborts")


@case("both sides close at once", "client", "server")
@case("the server closes", "server")
@case("the client closes", "client")
def orderly(*sides):
    scene = Scene()
    scene.established()
    t4ctl("hold", "peer-close", 2)
    for side in sides:
        getattr(scene, side).disconnect()
    scene.trace.expect("CLOSE_CON_REQ", len(sides))
    t4ctl("release")
    for end in scene.client, scene.server:
        end.expect(*CLOSED)
        equal(end.qp_state(), "INIT", "QP state")
    scene.end()
    equal(len(scene.trace.all("RI_FINI", "CLOSE_CON_REQ")), 4, "requests to close")
    equal(scene.trace.all("ABORT_REQ"), [], "aborts")


@case("the server aborts", "server")
@case("the client aborts", "client")
def abortive(side):
    scene = Scene()
    scene.established()
    getattr(scene, side).abort()
    for end in scene.client, scene.server:
        end.expect(*CUT)
        equal(end.qp_state(), "ERR", "QP state")
    scene.end()
    equal([len(scene.trace.all(name)) for name in ("ABORT_REQ", "ABORT_RPL")], [1, 1], "aborts")


@case("the server's id is destroyed while connected", "server", "client")
@case("the client's id is destroyed while connected", "client", "server")
def destroyed(side, other):
    scene = Scene()
    scene.established()
    getattr(scene, side).destroy()
    getattr(scene, other).expect(*CUT)
    scene.end()


@case("aborts cross")
def crossing():
    scene = Scene()
    tid = scene.established()
    t4ctl("reply", "abort", "abort")
    scene.client.abort()
    for end in scene.client, scene.server:
        end.expect(*CUT)
    scene.trace.expect("ABORT_RPL", tid=tid)
    scene.end()
    equal(len(scene.trace.all("TID_RELEASE", tid=tid)), 1, "TID releases")


@case("an abort that the adapter does not answer is reported, and keeps its TID", ours=True)
def abort_unanswered():
    scene = Scene()
    tid = scene.established()
    scene.hold("abort-rpl")
    driver.set_parameters(ep_timeout_secs=1)
    scene.client.abort()
    scene.client.expect(*CUT)
    check(driver.endpoint(hwtid=tid)["history"] & History.TIMEDOUT, "no timeout in the history")
    equal(scene.trace.all("TID_RELEASE", tid=tid), [], "TID releases")
    t4ctl("release")
    scene.server.expect(*CUT)
    scene.end()


@case("a reset ends an accept whose request the firmware discards, and no other", ours=True)
def init_discarded():
    driver.set_parameters(mpa_rev=1, ep_timeout_secs=3600)
    bystanders, scene = cm.pair(), Scene()
    scene.offered()
    t4ctl("reply", "ri-init", "abort")
    with fails_with(ECONNRESET, "accept"):
        Call(scene.server.accept).finish()
    scene.client.expect(*REFUSED)
    equal(len(scene.trace.all("RI_INIT")), 1, "requests to enter RDMA mode")
    cm.close(*bystanders)
    cm.close(*cm.pair())


@case("a reset right after the reply ends a connect whose request is discarded", ours=True)
def reply_then_reset():
    driver.set_parameters(mpa_rev=1, ep_timeout_secs=3600)
    bystanders, scene = cm.pair(), Scene()
    scene.offered()
    t4ctl("reply", "ri-init", "ok", "abort")
    scene.server.accept()
    scene.client.expect(*REFUSED)
    tid = scene.trace.expect(
        "RI_INIT",
        2,
    )["tid"]
    equal(tid, scene.active(), "whose request was discarded")
    scene.trace.expect("TID_RELEASE", tid=tid)
    scene.client.expect_nothing()
    cm.close(*bystanders)
    cm.close(*cm.pair())


@case("a rejection reaches the client, and the server closes")
def rejected():
    scene = Scene()
    scene.offered()
    scene.server.reject(b"no")
    equal(scene.client.expect("REJECTED", ECONNREFUSED).data, b"no", "private data")
    scene.end()


@case("a request whose id is destroyed undecided is rejected")
def undecided():
    scene = Scene()
    scene.offered()
    scene.server.destroy()
    scene.client.expect("REJECTED", ECONNREFUSED)
    scene.end()


@case("the listener goes before the request arrives", ours=True)
def listener_goes():
    driver.set_parameters(mpa_rev=1)
    scene = Scene()
    scene.awaiting_request()
    scene.listener.destroy()
    t4ctl("release")
    event = scene.client.event()
    check(event and event.name == "REJECTED", f"event: {event}")
    settles(driver.eps, [], "eps")


@case("a connection outlives its listener")
def outlives_listener():
    scene = Scene()
    scene.established()
    scene.listener.destroy()
    equal([row.state for row in driver.eps()], [State.FPDU_MODE] * 2, "eps")
    cm.close(scene.server, scene.client)


@case("negative advice leaves an established connection alone")
def advice():
    scene = Scene()
    tid = scene.established()
    driver.clear_stats()
    for status in ADVICE:
        t4ctl("abort", tid, status)
    driver.endpoint(State.FPDU_MODE, hwtid=tid, abort_na=len(ADVICE))
    settles(driver.counters, {"NEG_ADV_RCVD": len(ADVICE)}, "counters")
    cm.close(scene.client, scene.server)
    equal(scene.trace.all("ABORT_RPL"), [], "abort replies")


def interrupted(status):
    """The client's request under revision 2 is out, and the adapter aborts."""
    scene = Scene()
    t4ctl("abort", scene.awaiting_reply(), status)
    return scene


@case("a retransmit timeout after the request is final")
def no_second_attempt():
    scene = interrupted("XMIT_TIMEDOUT")
    scene.client.expect(*REFUSED)
    scene.end()
    equal(len(scene.trace.all("ACT_OPEN_REQ")), 1, "opens")


@case("a second reset is final", False, ours=True)
@case("a reset after the request brings one silent attempt under revision 1", True)
def second_attempt(accept):
    scene = interrupted("CONN_RESET")
    server = scene.listener.request()
    scene.client.expect_nothing()
    equal([m["revision"] for m in scene.trace.all("TX_DATA")], [2, 1], "revisions")
    if accept:
        server.accept()
        for end in server, scene.client:
            end.expect("ESTABLISHED")
        cm.close(scene.client, server)
    else:
        t4ctl("abort", scene.trace.expect("ACT_ESTABLISH", 2)["tid"])
        scene.client.expect(*REFUSED)
        server.destroy()
    scene.end()
    equal(len(scene.trace.all("ACT_OPEN_REQ")), 2, "opens")


@case(
    "one unanswered firmware request does not delay 100 other connections", ours=True, seconds=900
)
def independent():
    driver.set_parameters(ep_timeout_secs=3600)
    scene = Scene()
    tid = scene.starting_active()
    listener = cm.listen()
    for _ in range(100):
        client = cm.connect(IPV4[0], listener.port)
        server = cm.establish(listener, client)
        cm.close(client, server)
        client.destroy()
        server.destroy()
    listener.destroy()

    # The first is still waiting, so the others cannot have waited for it.
    scene.client.expect_nothing()
    driver.endpoint(State.MPA_REQ_SENT, hwtid=tid)
    t4ctl("release")
    scene.client.expect("ESTABLISHED")
    cm.close(scene.client, scene.server)


@case("a disconnect succeeds when the peer's close has already ended", ours=True)
def late_disconnect():
    client, server = cm.pair()
    cm.close(client, server)
    equal(server.qp_state(), "INIT", "the QP's state")
    server.disconnect()
    equal(server.qp_state(), "INIT", "the QP's state afterwards")
    server.expect_nothing()


main()
