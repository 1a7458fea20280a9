// SPDX-License-Identifier: GPL-2.0

//! Carries out what the state machine decides.

use super::{
    cause,
    endpoint::View,
    errno,
    listener::Slot,
    mailbox::Expecting,
    path::{header_len, Need, NextHop, Path},
    resources::{Attempt, Link, Open, Owned, Qp, Query, Stream, Tid},
    tables::{Kind, Token},
    timeout, Endpoint,
};
use crate::device::Device;
use ::rdma::iwarp::{Accepting, Connected, Connecting, Disconnected, Peer};
use abstractions::{random, ratelimited, workqueue::Timer};
use core::mem::MaybeUninit;
use cxgb4::{params, trace, Queue, Request};
use iwarp::{
    endpoint::Host,
    mpa::{Depths, Terminate, Terms},
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{Delta, Instant, Monotonic},
};
use t4::cpl::{
    flow::{self, Flow, Place},
    inbound::Handshake,
    open::{self, ActiveOpen},
    rdma,
};
use t4::request::WorkRequest;

/// The smallest segment payload that the firmware is told of.
const MIN_MSS: u16 = 128;

/// The latest request about RDMA mode, which a reply of the firmware answers.
#[derive(Clone, Copy, Default)]
pub(super) enum RdmaRequest {
    #[default]
    Start,
    Finish,
}

/// What the shell keeps from one event to the next.
#[derive(Default)]
pub(super) struct Context {
    pub(super) view: View,
    pub(super) rdma_request: RdmaRequest,
    /// Made before the first request is sent, since a passive endpoint is born in a softirq.
    timer: Option<Timer<Endpoint>>,
    /// Since when the state has been waiting, and how long it may.
    wait: Option<(Instant<Monotonic>, Delta)>,
    /// The timer will expire, and no later than that wait ends.
    armed: bool,
}

impl Context {
    /// The name under which `endpoint` is now found.
    pub(super) fn token(&self, endpoint: &Endpoint) -> Token {
        if self.view.has_tid {
            endpoint.token(Kind::Hwtid, self.view.hwtid)
        } else {
            endpoint.token(Kind::Atid, self.view.atid)
        }
    }
}

/// Whether a request waits for its next hop to resolve, and what to call it if that fails.
#[derive(Clone, Copy)]
enum Via {
    Direct,
    NextHop(Kind),
}

pub(super) struct Shell<'a> {
    endpoint: &'a Arc<Endpoint>,
    device: &'a Device,
    context: &'a mut Context,
}

impl<'a> Shell<'a> {
    pub(super) fn new(endpoint: &'a Arc<Endpoint>, context: &'a mut Context) -> Self {
        Self {
            endpoint,
            device: &endpoint.device,
            context,
        }
    }

    fn prepare_timer(&mut self) -> Result {
        if self.context.timer.is_none() {
            self.context.timer = Some(Timer::new(&self.device.work)?);
        }
        Ok(())
    }

    /// Tells whether the expiry that is being handled is due, and if not, arranges for one that is.
    pub(super) fn is_overdue(&mut self) -> bool {
        let (Some((since, limit)), Some(timer)) = (self.context.wait, &self.context.timer) else {
            return false;
        };
        let left = limit.as_nanos().saturating_sub(since.elapsed().as_nanos());
        if left > 0 {
            timer.arm(self.endpoint.clone(), Delta::from_nanos(left));
        }
        self.context.armed = left > 0;
        left <= 0
    }

    pub(super) fn attempt(&mut self) -> Result<Attempt> {
        self.prepare_timer()?;
        let attempt = Open::new(self.endpoint)?;
        self.context.view.atid = attempt.atid.get();
        self.context.view.has_tid = false;
        Ok(attempt)
    }

    fn new_link(&mut self, room: KBox<MaybeUninit<Stream>>, tid: Tid, path: Path) -> Link {
        self.context.view.hwtid = tid.get();
        self.context.view.has_tid = true;
        room.write(Stream::new(tid, path))
    }

    fn submit(
        &self,
        (name, id): (&CStr, u32),
        hop: &NextHop,
        (queue, via): (Queue, Via),
        request: Request,
    ) -> Result {
        trace::ep_request(self.endpoint.serial, name, queue, id);
        match via {
            Via::Direct => self.device.adapter.send(queue, request),
            Via::NextHop(kind) => {
                let tag = self.endpoint.token(kind, id).into();
                hop.entry.send(queue, request, tag)
            }
        }
    }

    /// Sends on the port's control queue, before there is a connection.
    fn set_up(&self, what: (&CStr, u32), hop: &NextHop, via: Via, wr: &WorkRequest) -> Result {
        let request = Request::from_bytes(wr.as_bytes(), GFP_KERNEL)?;
        self.submit(what, hop, (hop.control_queue(), via), request)
    }

    /// Sends on the port's control queue.
    fn control(&self, name: &CStr, link: &mut Link, wr: &WorkRequest) -> Result {
        let request = link.path.buffers.fill(Need::Ordinary, wr)?;
        let (id, hop) = (link.tid.get(), &link.path.hop);
        self.submit((name, id), hop, (hop.control_queue(), Via::Direct), request)
    }

    /// Sends on the connection's transmit queue.
    fn transmit(
        &self,
        (name, need): (&CStr, Need),
        link: &mut Link,
        via: Via,
        wr: &WorkRequest,
    ) -> iwarp::Result {
        let request = link.path.buffers.fill(need, wr);
        self.transmit_buffer(name, link, via, request)
    }

    fn transmit_buffer(
        &self,
        name: &CStr,
        link: &Link,
        via: Via,
        request: Result<Request>,
    ) -> iwarp::Result {
        let (id, hop) = (link.tid.get(), &link.path.hop);
        let submit = |request| self.submit((name, id), hop, (hop.transmit_queue(), via), request);
        request.and_then(submit).map_err(cause)
    }

    /// Takes in the result of the TCP handshake, and returns the FLOWC request that goes with it.
    fn establish(&mut self, link: &mut Link, place: Place, handshake: &Handshake) -> WorkRequest {
        let mtus = &self.device.adapter.info().mtus;
        let mtu = mtus.get(usize::from(handshake.mtu_index));
        let headers = header_len(&self.endpoint.ends, handshake.timestamps);
        let mss = mtu
            .map_or(0, |mtu| mtu.saturating_sub(headers))
            .max(MIN_MSS);
        self.context.view.mss = mss;
        link.established = true;
        link.send_next = handshake.send_next;
        link.receive_next = handshake.receive_next;

        let flow = Flow {
            place,
            send_next: link.send_next,
            receive_next: link.receive_next,
            send_window: params::SND_WIN.get(),
            mss,
            peer_scale: handshake.peer_scale,
            vlan_priority: link.path.hop.entry.vlan_priority(),
        };
        flow.request(link.tid.get())
    }

    fn initial_sequence() -> u32 {
        open::initial_sequence(random::u32(), params::PEER2PEER.enabled())
    }

    fn active_open(&self, attempt: &Attempt) -> ActiveOpen {
        let Endpoint { ends, tos, .. } = &**self.endpoint;
        ActiveOpen {
            atid: attempt.atid.get(),
            local: ends.local,
            peer: ends.peer,
            filter: attempt.path.hop.entry.filter(),
            iss: Self::initial_sequence(),
            options: attempt.path.options(self.device, ends, *tos, None),
        }
    }

    fn send_open(
        &self,
        name: &CStr,
        attempt: &Attempt,
        expecting: Expecting,
        wr: Option<WorkRequest>,
    ) -> iwarp::Result {
        let wr = wr.ok_or(iwarp::Error::Invalid)?;
        let (what, via) = ((name, attempt.atid.get()), Via::NextHop(Kind::Atid));
        self.endpoint.expect(expecting);
        self.set_up(what, &attempt.path.hop, via, &wr)
            .map_err(cause)
    }

    fn send_query(&mut self, query: &Query, slot: &Slot) -> Result {
        self.prepare_timer()?;
        let Endpoint { ends, syn, .. } = &**self.endpoint;
        let syn = syn.as_ref().ok_or(EINVAL)?;
        // The connection gets a next hop of its own once it has a TID.
        let hop = NextHop::find(self.device, ends, syn.tos, 0, &ends.local)?;
        let (stid, filter, cookie) = (slot.stid(), hop.entry.filter(), query.cookie.into());
        let wr = open::passive_by_firmware(syn, stid, filter, hop.rx_queue, cookie);
        self.endpoint.expect(Expecting::Query);
        self.set_up((c"fw-passive", stid), &hop, Via::Direct, &wr.ok_or(EINVAL)?)
    }

    fn send_accept(&mut self, tid: Tid, slot: &Slot) -> Result<Link> {
        if !slot.is_listening() {
            return Err(ECONNREFUSED);
        }
        self.prepare_timer()?;
        let Endpoint { ends, tos, syn, .. } = &**self.endpoint;
        let room = KBox::new_uninit(GFP_KERNEL)?;
        let path = Path::new(self.device, ends, *tos)?;
        let options = path.options(self.device, ends, *tos, syn.as_ref());
        let chip = self.device.generation();
        let wr = open::accept(chip, tid.get(), &options, Self::initial_sequence());
        let via = Via::NextHop(Kind::Hwtid);
        self.set_up((c"accept", tid.get()), &path.hop, via, &wr)?;
        Ok(self.new_link(room, tid, path))
    }

    fn init(&self, link: &mut Link, qp: &Qp, terms: &Terms) -> Result<WorkRequest> {
        let ticket = self.device.firmware.ticket()?;
        let Depths { ird, ord } = terms.depths;
        let queues = qp.binding.ready(ird.into(), ord.into())?;
        let init = rdma::Init {
            pd: queues.pdid,
            qp: queues.qpid,
            send_queue: queues.sq_eqid,
            receive_queue: queues.rq_eqid,
            send_cq: queues.scqid,
            receive_cq: queues.rcqid,
            rqt_size: queues.hwrqsize,
            rqt_offset: queues.hwrqaddr,
            posted_receives: queues.nrqe,
            privileged: queues.privileged,
            send_next: link.send_next,
            receive_next: link.receive_next,
        };
        let cookie = ticket.expect(self.endpoint.clone())?;
        link.firmware = Some(ticket);
        Ok(init.request(link.tid.get(), terms, cookie))
    }
}

fn peer(depths: Depths, private: &[u8]) -> Peer<'_> {
    let Depths { ird, ord } = depths;
    Peer { ird, ord, private }
}

impl Host<Owned> for Shell<'_> {
    fn start_deadline(&mut self) {
        let limit = timeout();
        let last = self.context.wait.replace((Instant::now(), limit));
        // A timer that is early arms itself again for the rest, which few ever need to.
        let running = self.context.armed && last.is_some_and(|(_, last)| last <= limit);
        if let Some(timer) = self.context.timer.as_ref().filter(|_| !running) {
            self.context.armed = true;
            timer.arm(self.endpoint.clone(), limit);
        }
    }

    fn stop_deadline(&mut self) {
        self.context.wait = None;
        self.context.armed = false;
        if let Some(timer) = &self.context.timer {
            timer.cancel();
        }
    }

    fn new_attempt(&mut self) -> iwarp::Result<Attempt> {
        self.attempt().map_err(cause)
    }

    fn open(&mut self, attempt: &Attempt) -> iwarp::Result {
        let chip = self.device.generation();
        let wr = self.active_open(attempt).for_hardware(chip);
        self.send_open(c"act-open", attempt, Expecting::Open, wr)
    }

    fn firmware_can_open(&self) -> bool {
        self.device.adapter.info().enable_fw_ofld_conn && self.endpoint.ends.local.is_ipv4()
    }

    fn open_by_firmware(&mut self, attempt: &Attempt) -> iwarp::Result {
        let channel = usize::from(attempt.path.hop.port.channel);
        let queue = self.device.adapter.info().tx_modq.get(channel);
        let queue = queue.and_then(|queue| u8::try_from(*queue).ok());
        let wr = queue.and_then(|queue| self.active_open(attempt).for_firmware(queue));
        self.send_open(c"fw-active", attempt, Expecting::FirmwareOpen, wr)
    }

    fn withdraw_open(&mut self, attempt: &Attempt) -> bool {
        attempt.path.hop.entry.withdraw()
    }

    fn firmware_open_failed(&mut self, retval: u8) {
        self.device.stats.act_ofld_conn_fails.bump();
        ratelimited!(
            pr_info,
            "{}: the firmware refused to connect to {:?}: return value {retval}\n",
            self.device.adapter.name(),
            self.endpoint.ends.peer
        );
    }

    fn link(&mut self, attempt: Attempt, tid: Tid) -> Link {
        let open = KBox::into_inner(attempt);
        self.new_link(open.room, tid, open.path)
    }

    fn query_firmware(&mut self, query: &Query, slot: &Slot) -> iwarp::Result {
        self.send_query(query, slot).map_err(cause)
    }

    fn answer_syn(&mut self, tid: Tid, slot: &Slot) -> iwarp::Result<Link> {
        self.send_accept(tid, slot).map_err(cause)
    }

    fn announce(&mut self, link: &mut Link, handshake: Option<Handshake>) -> iwarp::Result {
        let place = Place {
            function: self.device.adapter.info().pf,
            channel: link.path.hop.port.channel,
            rx_queue: link.path.hop.rx_queue,
        };
        let wr = match handshake {
            Some(handshake) => self.establish(link, place, &handshake),
            None => place.request_for_abort(link.tid.get()),
        };
        self.transmit((c"flowc", Need::Ordinary), link, Via::Direct, &wr)
    }

    fn send(&mut self, link: &mut Link, frame: &[u8]) -> iwarp::Result {
        let len = u32::try_from(frame.len()).map_err(|_| iwarp::Error::Invalid)?;
        link.send_next = link.send_next.wrapping_add(len);
        let request = match flow::send(link.tid.get(), frame) {
            flow::Send::Whole(wr) => link.path.buffers.fill(Need::Ordinary, &wr),
            flow::Send::Header(header) => Request::with_payload(&header, frame, GFP_KERNEL),
        };
        self.transmit_buffer(c"mpa", link, Via::NextHop(Kind::Hwtid), request)
    }

    fn consumed(&mut self, link: &mut Link, len: u32) {
        link.receive_next = link.receive_next.wrapping_add(len);
        let (tid, credits) = (link.tid.get(), link.credits_owed.saturating_add(len));
        let wr = flow::return_credits(tid, credits, params::DACK_MODE.get());
        // Without them the window is only a little smaller, until there is another chance.
        let sent = self.control(c"credits", link, &wr);
        link.credits_owed = sent.map_or(credits, |()| 0);
    }

    fn start_rdma(&mut self, link: &mut Link, qp: &Qp, terms: &Terms) -> iwarp::Result {
        let wr = self.init(link, qp, terms).map_err(cause)?;
        self.context.rdma_request = RdmaRequest::Start;
        self.transmit((c"init", Need::Ordinary), link, Via::Direct, &wr)
    }

    fn finish_rdma(&mut self, link: &mut Link) -> iwarp::Result {
        let ticket = link.firmware.as_ref().ok_or(iwarp::Error::Io)?;
        let cookie = ticket.expect(self.endpoint.clone()).map_err(cause)?;
        self.context.rdma_request = RdmaRequest::Finish;
        let wr = rdma::finish(link.tid.get(), cookie);
        self.transmit((c"fini", Need::Ordinary), link, Via::Direct, &wr)
    }

    fn terminate(&mut self, link: &mut Link, cause: Terminate) -> iwarp::Result {
        let wr = rdma::terminate(link.tid.get(), cause);
        self.transmit((c"terminate", Need::Ordinary), link, Via::Direct, &wr)
    }

    fn close(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = flow::close(link.tid.get());
        self.transmit(
            (c"close", Need::Ordinary),
            link,
            Via::NextHop(Kind::Hwtid),
            &wr,
        )
    }

    fn abort(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = flow::abort(link.tid.get(), true, !link.established);
        self.transmit(
            (c"abort", Need::Vital),
            link,
            Via::NextHop(Kind::Abort),
            &wr,
        )
    }

    fn abort_silently(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = flow::abort(link.tid.get(), false, !link.established);
        self.transmit((c"abort", Need::Vital), link, Via::Direct, &wr)
    }

    fn acknowledge_abort(&mut self, link: &mut Link) {
        let wr = flow::acknowledge_abort(link.tid.get());
        // This fails only if the adapter is past caring.
        let _ = self.transmit((c"abort-reply", Need::Vital), link, Via::Direct, &wr);
    }

    fn read_tcb(&mut self, link: &mut Link) -> iwarp::Result {
        let wr = flow::read_tcb(link.tid.get(), link.path.hop.rx_queue);
        self.control(c"get-tcb", link, &wr).map_err(cause)
    }

    fn qp_closing(&mut self, qp: &Qp) {
        qp.binding.closing();
    }

    fn qp_terminating(&mut self, qp: &Qp) {
        qp.binding.terminating();
    }

    fn qp_terminated(&mut self, qp: &Qp) {
        qp.binding.peer_terminated();
    }

    fn qp_aborting(&mut self, qp: &Qp) {
        qp.binding.aborting();
    }

    fn qp_stopped(&mut self, qp: &Qp) {
        qp.binding.stopped();
    }

    fn qp_failed(&mut self, qp: &Qp) {
        qp.binding.error();
    }

    fn qp_closed(&mut self, qp: Qp) {
        qp.binding.closed();
    }

    fn qp_has_srq(&self, qp: &Qp) -> bool {
        qp.binding.has_srq()
    }

    fn return_srq_buffer(&mut self, qp: &Qp, index: u32) {
        qp.binding.return_srq_buffer(index);
    }

    fn connect_request(&mut self, slot: Slot, depths: Depths, private: &[u8]) -> iwarp::Result {
        let cookie = self.context.token(self.endpoint).into();
        let requested = slot.request(cookie, &self.endpoint.ends, &peer(depths, private));
        requested.map_err(cause)
    }

    fn connected(
        &mut self,
        id: Connecting,
        depths: Depths,
        private: &[u8],
    ) -> Result<Connected, Connecting> {
        id.succeed(&self.endpoint.ends, &peer(depths, private))
    }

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
