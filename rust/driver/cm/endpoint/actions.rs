// SPDX-License-Identifier: GPL-2.0

//! Carries out what the state machine decides, under the endpoint's lock.

use super::{
    resources::{
        Attempt,
        Link,
        Owned,
        Tid, //
    },
    Context,
    Due,
    Endpoint,
    Stream, //
};
use crate::{
    cm::{
        cause,
        errno,
        listener::BacklogSlot,
        path::{
            self,
            Buffers,
            Need,
            NextHop, //
        },
        timeout, //
    },
    hw::{
        cookie::Kind,
        Hw, //
    },
    qp::link::Binding, //
};
use abstractions::{
    random,
    rcu::RcuArc,
    stack::in_own_frame,
    timer::{
        Deadline,
        Timer, //
    },
    xarray::Entry, //
};
use cxgb4::{
    params,
    trace,
    Request, //
};
use iwarp::{
    endpoint::{
        Host,
        Phase, //
    },
    mpa::{
        Depths,
        Frame,
        Terminate,
        Terms, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::ordering::Relaxed,
        Arc, //
    }, //
};
use rdma::iwarp::{
    Accepting,
    Connected,
    Connecting,
    Disconnected,
    Peer, //
};
use t4::{
    cpl::{
        flow,
        inbound::Handshake,
        open,
        rdma as ri, //
    },
    request::WorkRequest as Wr, //
};

/// The smallest segment payload that the firmware is told of.
const MIN_MSS: u16 = 128;

/// If a request waits for its next hop to resolve: what to call it should that fail.
type Via = Option<Kind>;
type Way = (cxgb4::Queue, Via);
type What<'a> = (&'a CStr, u32);

pub(super) struct Actions<'a> {
    pub(super) endpoint: &'a Arc<Endpoint>,
    pub(super) hw: &'a Hw,
    pub(super) context: &'a mut Context,
    pub(super) buffers: &'a mut Buffers,
}

fn initial_sequence() -> u32 {
    open::initial_sequence(random::u32(), params::PEER2PEER.enabled())
}

fn peer(depths: Depths, private: &[u8]) -> Peer<'_> {
    let Depths { ird, ord } = depths;
    Peer { ird, ord, private }
}

impl Actions<'_> {
    /// Sends `request`, which the tracepoint calls by the name and id in `what`.
    fn submit(&self, what: What<'_>, hop: &NextHop, way: Way, request: Request) -> iwarp::Result {
        let ((name, id), (queue, via)) = (what, way);
        trace::ep_request(self.endpoint.serial, name, queue, id);
        let sent = match via.map(|kind| self.endpoint.cookie(kind, id)) {
            None => self.hw.adapter.send(queue, request),
            Some(tag) => hop.entry.send(queue, request, tag.into()),
        };
        sent.map_err(cause)
    }

    /// Puts the request that `build` lays out into a buffer. That copy on the stack is gone again
    /// before the send, which may go on into the network stack to resolve the next hop.
    fn fill(&mut self, need: Need, build: impl FnOnce() -> Wr) -> iwarp::Result<Request> {
        in_own_frame(|| self.buffers.fill(need, &build()).map_err(cause))
    }

    /// Sends on the port's control queue.
    fn control(
        &mut self,
        what: What<'_>,
        hop: &NextHop,
        via: Via,
        build: impl FnOnce() -> Wr,
    ) -> iwarp::Result {
        let request = self.fill(Need::Ordinary, build)?;
        self.submit(what, hop, (hop.control_queue(), via), request)
    }

    /// Sends on the connection's transmit queue.
    fn transmit(
        &mut self,
        what: (&CStr, Need),
        link: &Link,
        via: Via,
        build: impl FnOnce() -> Wr,
    ) -> iwarp::Result {
        let ((name, need), hop) = (what, &link.path().hop);
        let request = self.fill(need, build)?;
        self.submit((name, link.id()), hop, (hop.transmit_queue(), via), request)
    }

    fn begin_stream(&mut self, link: &Link) {
        let path = link.path();
        self.context.facts.hwtid = link.id();
        self.context.facts.has_tid = true;
        // The open has room for only so much of the window.
        let stated = path.receive_window.min(open::MAX_INITIAL_WINDOW);
        self.context.stream = Stream {
            credits_owed: path.receive_window.wrapping_sub(stated),
            ..Stream::default()
        };
    }

    fn active_open(&self, attempt: &Attempt) -> open::ActiveOpen {
        let Endpoint { ends, tos, .. } = &**self.endpoint;
        open::ActiveOpen {
            atid: attempt.atid(),
            local: ends.local,
            peer: ends.peer,
            filter: attempt.path().hop.entry.filter,
            iss: initial_sequence(),
            options: attempt.path().options(self.hw, ends, *tos, None),
        }
    }

    fn send_open(
        &mut self,
        name: &CStr,
        attempt: &Attempt,
        due: Due,
        build: impl FnOnce(open::ActiveOpen) -> Option<Wr>,
    ) -> iwarp::Result {
        let request = in_own_frame(|| {
            let wr = build(self.active_open(attempt)).ok_or(iwarp::Error::Invalid)?;
            self.buffers.fill(Need::Ordinary, &wr).map_err(cause)
        })?;
        let atid = attempt.atid();
        (self.context.facts.atid, self.context.facts.has_tid) = (atid, false);
        self.context.due = Some(due);
        // That would be news of an earlier attempt.
        self.endpoint.unresolved.store(false, Relaxed);
        let hop = &attempt.path().hop;
        self.submit(
            (name, atid),
            hop,
            (hop.control_queue(), Some(Kind::Atid)),
            request,
        )
    }

    /// Takes in the result of the TCP handshake, and returns what FLOWC is to say of it.
    fn establish(&mut self, link: &Link, place: flow::Place, handshake: &Handshake) -> flow::Flow {
        let mtu = (self.hw.adapter.info().mtus).get(usize::from(handshake.mtu_index));
        let headers = path::header_len(&self.endpoint.ends, handshake.timestamps);
        let mss = mtu.and_then(|mtu| mtu.checked_sub(headers));
        self.context.facts.mss = mss.map_or(MIN_MSS, |mss| mss.max(MIN_MSS));
        let stream = &mut self.context.stream;
        stream.established = true;
        (stream.send_next, stream.receive_next) = (handshake.send_next, handshake.receive_next);

        flow::Flow {
            place,
            send_next: stream.send_next,
            receive_next: stream.receive_next,
            send_window: params::SND_WIN.get(),
            mss: self.context.facts.mss,
            peer_scale: handshake.peer_scale,
            vlan_priority: link.path().hop.entry.vlan_priority(),
        }
    }

    /// Makes the FW_OFLD_TX_DATA_WR that carries `frame`, and counts its bytes as sent.
    #[inline(never)]
    fn tx_data(&mut self, link: &Link, frame: &Frame<'_>) -> iwarp::Result<Request> {
        let frame = frame.encode()?;
        let frame = frame.as_slice();
        let len = u32::try_from(frame.len()).map_err(|_| iwarp::Error::Invalid)?;
        self.context.stream.send_next = self.context.stream.send_next.wrapping_add(len);
        let request = in_own_frame(|| match flow::send(link.id(), frame) {
            flow::Send::Whole(wr) => self.buffers.fill(Need::Ordinary, &wr),
            flow::Send::Header(header) => Request::with_payload(&header, frame, GFP_ATOMIC),
        });
        request.map_err(cause)
    }

    /// Notes that the firmware is about to be asked, and returns the cookie for that.
    fn expect(&mut self, due: Due, kind: Kind, id: u32) -> u64 {
        self.context.due = Some(due);
        self.endpoint.cookie(kind, id).into()
    }
}

impl Host<Owned> for Actions<'_> {
    fn start_deadline(&mut self) {
        let deadline = self.context.deadline.insert(Deadline::after(timeout()));
        Timer::arm(self.endpoint, *deadline);
    }

    fn stop_deadline(&mut self) {
        self.context.deadline = None;
    }

    fn may_linger(&mut self) -> bool {
        self.context.take_leftover(self.hw)
    }

    #[inline(never)]
    fn new_attempt(&mut self) -> iwarp::Result<Attempt> {
        let life = self.context.life.as_ref().ok_or(iwarp::Error::Io)?;
        Attempt::new(&life.anchor, GFP_ATOMIC).map_err(cause)
    }

    fn open(&mut self, attempt: &Attempt) -> iwarp::Result {
        let chip = self.hw.chip();
        self.send_open(c"act-open", attempt, Due::Open, |open| {
            open.for_hardware(chip)
        })
    }

    fn firmware_can_open(&self) -> bool {
        self.hw.adapter.info().enable_fw_ofld_conn && self.endpoint.ends.local.is_ipv4()
    }

    fn open_by_firmware(&mut self, attempt: &Attempt) -> iwarp::Result {
        let channel = usize::from(attempt.path().hop.port.channel);
        let queue = self.hw.adapter.info().tx_modq.get(channel);
        let queue = queue.and_then(|queue| u8::try_from(*queue).ok());
        self.send_open(c"fw-active", attempt, Due::FirmwareOpen, |open| {
            open.for_firmware(queue?)
        })
    }

    fn withdraw_open(&mut self, attempt: &Attempt) -> bool {
        attempt.path().hop.entry.withdraw()
    }

    fn firmware_open_failed(&mut self, retval: u8) {
        let peer = self.endpoint.ends.peer;
        self.hw.stats.act_ofld_conn_fails.bump();
        log_ratelimited!(
            dev_info,
            self.hw.adapter,
            "the firmware refused to connect to {peer:?}: return value {retval}"
        );
    }

    #[inline(never)]
    fn link(&mut self, attempt: Attempt, tid: Tid) -> Link {
        let link = attempt.into_link(tid);
        self.begin_stream(&link);
        link
    }

    #[inline(never)]
    fn query_firmware(
        &mut self,
        query: &Entry<RcuArc<Endpoint>>,
        slot: &BacklogSlot,
    ) -> iwarp::Result {
        let Endpoint { cm, ends, syn, .. } = &**self.endpoint;
        let syn = syn.as_ref().ok_or(iwarp::Error::Invalid)?;
        // The connection gets a next hop of its own once it has a TID.
        let hop = NextHop::find(cm, ends, syn.tos, 0, &ends.local).map_err(cause)?;
        let cookie = self.expect(Due::Query, Kind::Query, query.value().query_index());
        let stid = slot.listener().stid;
        let request = in_own_frame(|| {
            let wr = open::passive_by_firmware(syn, stid, hop.entry.filter, hop.rx_queue, cookie);
            let wr = wr.ok_or(iwarp::Error::Invalid)?;
            self.buffers.fill(Need::Ordinary, &wr).map_err(cause)
        })?;
        self.submit(
            (c"fw-passive", stid),
            &hop,
            (hop.control_queue(), None),
            request,
        )
    }

    #[inline(never)]
    fn answer_syn(&mut self, tid: Tid, slot: &BacklogSlot) -> iwarp::Result<Link> {
        if slot.listener().phase() != Phase::Listen {
            return Err(iwarp::Error::Aborted);
        }
        let this = self.endpoint;
        let hw = self.hw;
        let link = Link::passive(this, tid).map_err(cause)?;
        let wr = || {
            let options = link
                .path()
                .options(hw, &this.ends, this.tos, this.syn.as_ref());
            open::accept(hw.chip(), link.id(), &options, initial_sequence())
        };
        self.control(
            (c"accept", link.id()),
            &link.path().hop,
            Some(Kind::Hwtid),
            wr,
        )?;
        self.begin_stream(&link);
        Ok(link)
    }

    #[inline(never)]
    fn announce(&mut self, link: &mut Link, handshake: Option<Handshake>) -> iwarp::Result {
        let place = flow::Place {
            function: self.hw.adapter.info().pf,
            channel: link.path().hop.port.channel,
            rx_queue: link.path().hop.rx_queue,
        };
        let what = (c"flowc", Need::Ordinary);
        let Some(handshake) = handshake else {
            return self.transmit(what, link, None, || place.request_for_abort(link.id()));
        };
        let flow = self.establish(link, place, &handshake);
        self.transmit(what, link, None, || flow.request(link.id()))
    }

    fn send(&mut self, link: &mut Link, frame: &Frame<'_>) -> iwarp::Result {
        let request = self.tx_data(link, frame)?;
        let way = (link.path().hop.transmit_queue(), Some(Kind::Hwtid));
        self.submit((c"mpa", link.id()), &link.path().hop, way, request)
    }

    fn consumed(&mut self, link: &mut Link, len: u32) {
        let stream = &mut self.context.stream;
        stream.receive_next = stream.receive_next.wrapping_add(len);
        // A window is at most 1 GiB, and a few messages at most come before RDMA mode.
        let credits = stream.credits_owed.wrapping_add(len);
        let wr = || flow::return_credits(link.id(), credits, params::DACK_MODE.get());
        // Without them the window is only a little smaller, until there is another chance.
        let sent = self.control((c"credits", link.id()), &link.path().hop, None, wr);
        self.context.stream.credits_owed = sent.map_or(credits, |()| 0);
    }

    #[inline(never)]
    fn start_rdma(&mut self, link: &mut Link, qp: &Binding, terms: &Terms) -> iwarp::Result {
        let Depths { ird, ord } = terms.depths;
        let init = ri::Init {
            send_next: self.context.stream.send_next,
            receive_next: self.context.stream.receive_next,
            ..qp.ready(ird.into(), ord.into()).map_err(cause)?
        };
        let cookie = self.expect(Due::Init, Kind::Init, link.id());
        let wr = || init.request(link.id(), terms, cookie);
        self.transmit((c"init", Need::Ordinary), link, None, wr)
    }

    fn finish_rdma(&mut self, link: &mut Link) -> iwarp::Result {
        let cookie = self.expect(Due::Fini, Kind::Fini, link.id());
        let wr = || ri::finish(link.id(), cookie);
        self.transmit((c"fini", Need::Ordinary), link, None, wr)
    }

    fn terminate(&mut self, link: &mut Link, cause: Terminate) -> iwarp::Result {
        let wr = || ri::terminate(link.id(), cause);
        self.transmit((c"terminate", Need::Ordinary), link, None, wr)
    }

    fn close(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = || flow::close(link.id());
        self.transmit((c"close", Need::Ordinary), link, Some(Kind::Hwtid), wr)
    }

    fn abort(&mut self, link: &mut Link) -> iwarp::Result {
        let nothing_sent = !self.context.stream.established;
        let wr = || flow::abort(link.id(), true, nothing_sent);
        self.transmit((c"abort", Need::Vital), link, Some(Kind::Abort), wr)
    }

    fn abort_silently(&mut self, link: &mut Link) -> iwarp::Result {
        let nothing_sent = !self.context.stream.established;
        let wr = || flow::abort(link.id(), false, nothing_sent);
        self.transmit((c"abort", Need::Vital), link, None, wr)
    }

    fn acknowledge_abort(&mut self, link: &mut Link) {
        let wr = || flow::acknowledge_abort(link.id());
        // This fails only if the adapter is past caring.
        let _ = self.transmit((c"abort-reply", Need::Vital), link, None, wr);
    }

    fn read_tcb(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = || flow::read_tcb(link.id(), link.path().hop.rx_queue);
        self.control((c"get-tcb", link.id()), &link.path().hop, None, wr)
    }

    fn qp_closing(&mut self, qp: &Binding) {
        qp.closing();
    }

    fn qp_terminating(&mut self, qp: &Binding) {
        qp.terminating();
    }

    fn qp_terminated(&mut self, qp: &Binding) {
        qp.peer_terminated();
    }

    fn qp_aborting(&mut self, qp: &Binding) {
        qp.aborting();
    }

    fn qp_stopped(&mut self, qp: &Binding) {
        qp.stopped();
    }

    fn qp_overdue(&mut self, qp: &Binding) {
        qp.overdue();
    }

    fn qp_failed(&mut self, qp: &Binding) {
        qp.error();
    }

    fn qp_closed(&mut self, qp: Binding) {
        qp.closed();
    }

    fn qp_has_srq(&self, qp: &Binding) -> bool {
        qp.has_srq()
    }

    fn return_srq_buffer(&mut self, qp: &Binding, index: u32) {
        qp.return_srq_buffer(index);
    }

    #[inline(never)]
    fn connect_request(
        &mut self,
        mut slot: BacklogSlot,
        depths: Depths,
        private: &[u8],
    ) -> iwarp::Result {
        let cookie = self.endpoint.name(&self.context.facts);
        let (result, full) = slot.offer(cookie, &self.endpoint.ends, &peer(depths, private));
        self.context.backlog_full = full && result.is_err();
        self.context.offer = Some((slot, full));
        result.map_err(cause)
    }

    #[inline(never)]
    fn connected(
        &mut self,
        id: Connecting,
        depths: Depths,
        private: &[u8],
    ) -> Result<Connected, Connecting> {
        id.succeed(&self.endpoint.ends, &peer(depths, private))
    }

    #[inline(never)]
    fn connect_failed(&mut self, id: Connecting, error: iwarp::Error, private: &[u8]) {
        let rejection = peer(Depths::default(), private);
        id.fail(errno(error), &self.endpoint.ends, Some(&rejection));
    }

    fn accepted(&mut self, id: Accepting, peer: Depths) -> Connected {
        id.succeed(peer.ird, peer.ord)
    }

    fn accept_failed(&mut self, id: Accepting, error: iwarp::Error) {
        id.fail(errno(error));
    }

    fn disconnected(&mut self, id: Connected) -> Disconnected {
        id.disconnect()
    }

    fn skip_disconnect(&mut self, id: Connected) -> Disconnected {
        id.skip_disconnect()
    }

    fn closed(&mut self, id: Disconnected, result: iwarp::Result) {
        id.close(result.map_err(errno));
    }
}
