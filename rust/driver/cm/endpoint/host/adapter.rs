// SPDX-License-Identifier: GPL-2.0

//! Sends an endpoint's CPLs and work requests to the adapter, under the endpoint's lock.
//!
//! A request is laid out on the stack and then copied into an skb. That copy on the stack is gone
//! before the send, which may go on into the network stack to resolve the next hop.

use super::DriverHost;
use crate::{
    cm::{
        buffers::Reserve,
        endpoint::{
            resources::{
                ActiveOpen,
                KernelResources,
                OfldConnCookie,
                TcpConnection,
                Tid, //
            },
            Endpoint, //
        },
        listener::BacklogSlot,
        machine_error,
        obstacle::Obstacle,
        path::{
            self,
            NextHop, //
        },
        release_tid, //
    },
    hw::cookie::CookieKind, //
};
use abstractions::{
    random,
    stack::in_own_frame, //
};
use cxgb4::{
    params,
    trace,
    Queue,
    Request, //
};
use iwarp::{
    endpoint::{
        AbortCmd,
        Adapter,
        Phase,
        TcpState, //
    },
    mpa::{
        Frame,
        Terminate,
        Terms, //
    }, //
};
use kernel::{
    prelude::*,
    sync::atomic::ordering::Relaxed, //
};
use t4::{
    cpl::{
        self,
        Establish, //
    },
    fw_wr::{
        self,
        RiInit, //
    },
    WorkRequest, //
};

/// The smallest segment payload that the firmware is told of.
const MIN_MSS: u16 = 128;

/// Whether a request needs the link-layer address of its next hop.
#[derive(Clone, Copy)]
enum Routing {
    /// It goes straight to the adapter.
    Direct,
    /// It waits at the L2T entry until that has resolved. If cxgb4 drops it there, the endpoint is
    /// found again by a cookie of this kind.
    L2t(CookieKind),
}

/// Where a request goes, and what the `ep_request` tracepoint calls it.
struct Envelope<'a> {
    name: &'a CStr,
    /// The atid, TID or stid that the request is about.
    id: u32,
    hop: &'a NextHop,
    queue: Queue,
    routing: Routing,
}

impl<'a> Envelope<'a> {
    /// For the control queue of the port.
    fn control(name: &'a CStr, id: u32, hop: &'a NextHop, routing: Routing) -> Self {
        Self {
            name,
            id,
            hop,
            queue: hop.control_queue(),
            routing,
        }
    }

    /// For the transmit queue of the connection.
    fn transmit(name: &'a CStr, tcp: &'a TcpConnection, routing: Routing) -> Self {
        let hop = &tcp.path().hop;
        Self {
            name,
            id: tcp.tid(),
            hop,
            queue: hop.transmit_queue(),
            routing,
        }
    }
}

fn initial_sequence() -> u32 {
    cpl::initial_sequence(random::u32(), params::PEER2PEER.enabled())
}

impl DriverHost<'_> {
    fn send_skb(&self, envelope: &Envelope<'_>, skb: Request) -> iwarp::Result {
        let Envelope {
            name,
            id,
            hop,
            queue,
            routing,
        } = *envelope;
        trace::ep_request(self.endpoint.serial, name, queue, id);
        let result = match routing {
            Routing::Direct => self.hw.adapter.send(queue, skb),
            Routing::L2t(kind) => hop.entry.send(queue, skb, self.cookie(kind, id)),
        };
        result.map_err(machine_error)
    }

    /// Sends the request that `build` lays out. It returns `None` for one that cannot be expressed.
    fn try_send(
        &mut self,
        envelope: &Envelope<'_>,
        reserve: Reserve,
        build: impl FnOnce() -> Option<WorkRequest>,
    ) -> iwarp::Result {
        let skb = in_own_frame(|| match &build() {
            Some(request) => self.buffers.fill(reserve, request).map_err(machine_error),
            None => Err(iwarp::Error::Invalid),
        })?;
        self.send_skb(envelope, skb)
    }

    fn send(
        &mut self,
        envelope: &Envelope<'_>,
        reserve: Reserve,
        build: impl FnOnce() -> WorkRequest,
    ) -> iwarp::Result {
        let skb = in_own_frame(|| self.buffers.fill(reserve, &build()).map_err(machine_error))?;
        self.send_skb(envelope, skb)
    }

    /// Converts `obstacle` for the state machine, and keeps what that has no room for.
    #[cold]
    fn stopped_by(&mut self, obstacle: Obstacle) -> iwarp::Error {
        match obstacle {
            Obstacle::NoRoute => iwarp::Error::NoRoute,
            Obstacle::ForeignRoute(device) => {
                self.books.circumstances.foreign_device = Some(device);
                iwarp::Error::NoRoute
            }
            Obstacle::NoRoom(pool) => iwarp::Error::NoRoom(pool),
            Obstacle::Other(error) => machine_error(error),
        }
    }

    /// Finds the path for the SYN that has got `tid`. This frame is gone before the answer is sent.
    #[inline(never)]
    fn passive_connection(&mut self, tid: Tid) -> iwarp::Result<TcpConnection> {
        let tcp = TcpConnection::passive(self.endpoint, tid).map_err(|it| self.stopped_by(it))?;
        self.books.circumstances.wire_port = tcp.path().hop.wire_port();
        Ok(tcp)
    }

    fn cookie(&self, kind: CookieKind, id: u32) -> u64 {
        self.endpoint.cookie(kind, id).into()
    }

    /// Sends either kind of active open, which `build` lays out.
    fn send_active_open(
        &mut self,
        name: &CStr,
        open: &ActiveOpen,
        build: impl FnOnce(&cpl::ActiveOpen) -> Option<WorkRequest>,
    ) -> iwarp::Result {
        let hw = self.hw;
        let Endpoint {
            ends,
            tos,
            arp_failure,
            ..
        } = &**self.endpoint;
        let path = open.path();
        self.books.info.atid = open.atid();
        self.books.circumstances.wire_port = path.hop.wire_port();
        // An ARP failure that has not been delivered yet belongs to an earlier try.
        arp_failure.store(false, Relaxed);
        let envelope =
            Envelope::control(name, open.atid(), &path.hop, Routing::L2t(CookieKind::Atid));
        self.try_send(&envelope, Reserve::Keep, || {
            build(&cpl::ActiveOpen {
                atid: open.atid(),
                local: ends.local,
                peer: ends.peer,
                filter: path.hop.entry.filter,
                iss: initial_sequence(),
                options: path.options(hw, ends, *tos, None),
            })
        })
    }

    fn flowc_channel(&self, tcp: &TcpConnection) -> fw_wr::FlowcChannel {
        let hop = &tcp.path().hop;
        fw_wr::FlowcChannel {
            pfn: self.hw.adapter.info().pf,
            ch: hop.port.channel,
            iqid: hop.rx_queue,
        }
    }

    /// Returns the payload of a full segment, by the options that the handshake has agreed on.
    fn emss(&self, handshake: &Establish) -> u16 {
        let mtu = self
            .hw
            .adapter
            .info()
            .mtus
            .get(usize::from(handshake.mss_idx));
        let headers = path::header_len(&self.endpoint.ends, handshake.tstamp);
        let mss = mtu.and_then(|mtu| mtu.checked_sub(headers));
        mss.map_or(MIN_MSS, |mss| mss.max(MIN_MSS))
    }

    /// Makes the `FW_OFLD_TX_DATA_WR` that carries `frame`, and counts its bytes as sent.
    #[inline(never)]
    fn tx_data_skb(
        &mut self,
        tcp: &mut TcpConnection,
        frame: &Frame<'_>,
    ) -> iwarp::Result<Request> {
        let frame = frame.encode()?;
        let frame = frame.as_slice();
        let len = u32::try_from(frame.len()).map_err(|_| iwarp::Error::Invalid)?;
        let stream = tcp.stream_mut();
        stream.snd_seq = stream.snd_seq.wrapping_add(len);
        let skb = in_own_frame(|| match fw_wr::fw_ofld_tx_data_wr(tcp.tid(), frame) {
            fw_wr::OfldTxData::Whole(request) => self.buffers.fill(Reserve::Keep, &request),
            fw_wr::OfldTxData::Header(header) => Request::with_payload(&header, frame, GFP_ATOMIC),
        });
        skb.map_err(machine_error)
    }
}

impl Adapter<KernelResources> for DriverHost<'_> {
    #[inline(never)]
    fn new_active_open(&mut self) -> iwarp::Result<ActiveOpen> {
        let live = self.books.live.as_ref().ok_or(iwarp::Error::Io)?;
        ActiveOpen::new(&live.endpoint, GFP_ATOMIC).map_err(|it| self.stopped_by(it))
    }

    fn send_act_open_req(&mut self, open: &ActiveOpen) -> iwarp::Result {
        let chip = self.hw.chip();
        self.send_active_open(c"act-open", open, |open| cpl::act_open_req(chip, open))
    }

    fn can_send_ofld_connection_wr(&self) -> bool {
        self.hw.adapter.info().enable_fw_ofld_conn && self.endpoint.ends.local.is_ipv4()
    }

    fn send_active_ofld_connection_wr(&mut self, open: &ActiveOpen) -> iwarp::Result {
        let channel = usize::from(open.path().hop.port.channel);
        let tx_modq = self.hw.adapter.info().tx_modq.get(channel);
        let tx_modq = tx_modq.and_then(|queue| u8::try_from(*queue).ok());
        self.send_active_open(c"fw-active", open, |open| {
            fw_wr::fw_ofld_connection_wr_active(open, tx_modq?)
        })
    }

    fn withdraw_active_open(&mut self, open: &ActiveOpen) -> bool {
        open.path().hop.entry.withdraw()
    }

    #[inline(never)]
    fn claim_tid(&mut self, tid: u32) -> iwarp::Result<Tid> {
        let live = self.books.live.as_ref().ok_or(iwarp::Error::Io)?;
        match Tid::claim(&live.endpoint, tid) {
            Ok(tid) => Ok(tid),
            Err(error) if error == ENOMEM => Err(iwarp::Error::NoMemory),
            Err(_) => Err(iwarp::Error::Invalid),
        }
    }

    fn release_tid(&mut self, tid: u32) {
        release_tid(self.hw, tid);
    }

    #[inline(never)]
    fn complete_active_open(&mut self, open: ActiveOpen, tid: Tid) -> TcpConnection {
        let tcp = open.into_connection(tid);
        self.books.circumstances.forget_advice();
        self.books.info.hwtid = tcp.tid();
        tcp
    }

    #[inline(never)]
    fn send_passive_ofld_connection_wr(
        &mut self,
        entry: &OfldConnCookie,
        slot: &BacklogSlot,
    ) -> iwarp::Result {
        let Endpoint {
            cm,
            ends,
            anchor,
            syn,
            ..
        } = &**self.endpoint;
        let syn = syn.as_ref().ok_or(iwarp::Error::Invalid)?;
        let index = u32::try_from(entry.index()).map_err(|_| iwarp::Error::Invalid)?;
        // This hop serves only this request. The connection finds its own once it has a TID.
        let hop = NextHop::find(cm, anchor, ends, syn.tos, 0, &ends.local);
        let hop = hop.map_err(|it| self.stopped_by(it))?;
        let open = fw_wr::PassiveOpen {
            syn,
            stid: slot.stid,
            filter: hop.entry.filter,
            rss_queue: hop.rx_queue,
            cookie: self.cookie(CookieKind::OfldConn, index),
        };
        let envelope = Envelope::control(c"fw-passive", open.stid, &hop, Routing::Direct);
        self.try_send(&envelope, Reserve::Keep, || {
            fw_wr::fw_ofld_connection_wr_passive(&open)
        })
    }

    #[inline(never)]
    fn send_pass_accept_rpl(
        &mut self,
        tid: Tid,
        slot: &BacklogSlot,
    ) -> iwarp::Result<TcpConnection> {
        if slot.listener().phase() != Phase::Listen {
            return Err(iwarp::Error::Aborted);
        }
        let endpoint = self.endpoint;
        let hw = self.hw;
        let tcp = self.passive_connection(tid)?;
        let path = tcp.path();
        let envelope = Envelope::control(
            c"accept",
            tcp.tid(),
            &path.hop,
            Routing::L2t(CookieKind::Hwtid),
        );
        self.send(&envelope, Reserve::Keep, || {
            let options = path.options(hw, &endpoint.ends, endpoint.tos, endpoint.syn.as_ref());
            cpl::pass_accept_rpl(hw.chip(), tcp.tid(), &options, initial_sequence())
        })?;
        self.books.info.hwtid = tcp.tid();
        Ok(tcp)
    }

    #[inline(never)]
    fn send_flowc(&mut self, tcp: &mut TcpConnection, handshake: Establish) -> iwarp::Result {
        let stream = tcp.stream_mut();
        stream.snd_seq = handshake.snd_isn;
        stream.rcv_seq = handshake.rcv_isn;
        self.books.info.emss = self.emss(&handshake);

        let channel = self.flowc_channel(tcp);
        let parameters = fw_wr::FlowcTcp {
            sndnxt: handshake.snd_isn,
            rcvnxt: handshake.rcv_isn,
            sndbuf: params::SND_WIN.get(),
            mss: self.books.info.emss,
            rcv_scale: handshake.snd_wscale,
            schedclass: tcp.path().hop.entry.vlan_priority(),
        };
        let envelope = Envelope::transmit(c"flowc", tcp, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            fw_wr::fw_flowc_wr(tcp.tid(), &channel, &parameters)
        })
    }

    #[inline(never)]
    fn send_flowc_for_abort(&mut self, tcp: &mut TcpConnection) -> iwarp::Result {
        let channel = self.flowc_channel(tcp);
        let envelope = Envelope::transmit(c"flowc", tcp, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            fw_wr::fw_flowc_wr_for_abort(tcp.tid(), &channel)
        })
    }

    fn send_tx_data(&mut self, tcp: &mut TcpConnection, frame: &Frame<'_>) -> iwarp::Result {
        let skb = self.tx_data_skb(tcp, frame)?;
        self.send_skb(
            &Envelope::transmit(c"mpa", tcp, Routing::L2t(CookieKind::Hwtid)),
            skb,
        )
    }

    fn send_rx_data_ack(&mut self, tcp: &mut TcpConnection, len: u32) {
        let stream = tcp.stream_mut();
        stream.rcv_seq = stream.rcv_seq.wrapping_add(len);
        // The sum cannot wrap: a window is at most 1 GiB, and little comes before RDMA mode.
        let credits = stream.rx_credits_due.wrapping_add(len);
        let envelope = Envelope::control(c"credits", tcp.tid(), &tcp.path().hop, Routing::Direct);
        let result = self.send(&envelope, Reserve::Keep, || {
            cpl::rx_data_ack(tcp.tid(), credits, params::DACK_MODE.get())
        });
        // After a failure the window is only a little smaller, until the next RX_DATA_ACK.
        tcp.stream_mut().rx_credits_due = if result.is_ok() { 0 } else { credits };
    }

    #[inline(never)]
    fn send_ri_init(
        &mut self,
        tcp: &mut TcpConnection,
        qp: &RiInit,
        terms: &Terms,
    ) -> iwarp::Result {
        let stream = tcp.stream_mut();
        let init = RiInit {
            iss: stream.snd_seq,
            irs: stream.rcv_seq,
            ..*qp
        };
        let cookie = self.cookie(CookieKind::RiInit, tcp.tid());
        let envelope = Envelope::transmit(c"init", tcp, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            fw_wr::fw_ri_wr_init(tcp.tid(), &init, terms, cookie)
        })
    }

    fn send_ri_fini(&mut self, tcp: &mut TcpConnection) -> iwarp::Result {
        let cookie = self.cookie(CookieKind::RiFini, tcp.tid());
        let envelope = Envelope::transmit(c"fini", tcp, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            fw_wr::fw_ri_wr_fini(tcp.tid(), cookie)
        })
    }

    fn send_ri_terminate(&mut self, tcp: &mut TcpConnection, cause: Terminate) -> iwarp::Result {
        let envelope = Envelope::transmit(c"terminate", tcp, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            fw_wr::fw_ri_wr_terminate(tcp.tid(), cause)
        })
    }

    fn send_close_con_req(&mut self, tcp: &mut TcpConnection) -> iwarp::Result {
        let envelope = Envelope::transmit(c"close", tcp, Routing::L2t(CookieKind::Hwtid));
        self.send(&envelope, Reserve::Keep, || cpl::close_con_req(tcp.tid()))
    }

    fn send_abort_req(
        &mut self,
        tcp: &mut TcpConnection,
        cmd: AbortCmd,
        state: TcpState,
    ) -> iwarp::Result {
        let routing = match cmd {
            AbortCmd::SendRst => Routing::L2t(CookieKind::AbortReq),
            AbortCmd::NoRst => Routing::Direct,
        };
        let envelope = Envelope::transmit(c"abort", tcp, routing);
        self.send(&envelope, Reserve::Use, || {
            cpl::abort_req(tcp.tid(), cmd, state)
        })
    }

    fn withdraw_abort_req(&mut self, tcp: &TcpConnection) -> bool {
        tcp.path().hop.entry.withdraw()
    }

    fn send_abort_rpl(&mut self, tcp: &mut TcpConnection) {
        let envelope = Envelope::transmit(c"abort-reply", tcp, Routing::Direct);
        // This fails only if the adapter is detached or cxgb4 has dropped the send, and nothing
        // more can be done for the connection then.
        let _ = self.send(&envelope, Reserve::Use, || cpl::abort_rpl(tcp.tid()));
    }

    fn send_get_tcb(&mut self, tcp: &mut TcpConnection) -> iwarp::Result {
        let hop = &tcp.path().hop;
        let envelope = Envelope::control(c"get-tcb", tcp.tid(), hop, Routing::Direct);
        self.send(&envelope, Reserve::Keep, || {
            cpl::get_tcb(tcp.tid(), hop.rx_queue)
        })
    }
}
