// SPDX-License-Identifier: GPL-2.0

//! An established connection: bytes in streaming mode, and the change to RDMA and back.

use super::{Offload, active};
use crate::bytes::{Fields, bit, bits};
use crate::cpl::{self, retval, status};
use crate::net::Event;
use crate::profile::FUNCTION;
use crate::rdma::{Context, Init, Qp};
use crate::rules::{Result, exact_length, require, violation};
use crate::script::{Request, Tell};
use crate::tables::{Flow, State};

/// In the flags of a request with stream data: no more follows for now.
const FLUSH: u32 = 17;
/// The most stream bytes in one CPL_RX_DATA.
const RX_DATA_LIMIT: usize = 8192;

/// Whether `data` begins an MPA request or reply, and ends before it does.
fn is_cut_short(data: &[u8]) -> bool {
    const HEADER: usize = 20;
    data.starts_with(b"MPA ID Re") && data.len() < HEADER + usize::from(data.be16(HEADER - 2))
}

impl Offload<'_> {
    pub fn take_event(&mut self, event: Event) {
        let Some(tid) = self.tables.tid_of(&event) else {
            return;
        };
        let result = self
            .keep_in_flight(tid, event)
            .and_then(|event| event.map_or(Ok(()), |event| self.take_stream_event(tid, event)));
        self.log.check(result);
    }

    pub fn take_stream_event(&mut self, tid: u32, event: Event) -> Result {
        let connection = &self.tables.connections[&tid];
        if !matches!(event, Event::Drained(_) | Event::TimedOut(_)) {
            self.switch.counters[usize::from(connection.tuple.local.is_ipv6())].received += 1;
        }
        match event {
            Event::Established(_) => self.establish(tid),
            Event::Data(_, bytes) => self.take_data(tid, &bytes),
            Event::PeerClosed(_) => self.take_peer_close(tid),
            Event::CloseAcked(_) => self.take_close_ack(tid),
            Event::Reset(_) => self.lose(tid, status::CONN_RESET, false),
            Event::TimedOut(_) => self.time_out(tid),
            Event::Drained(_) | Event::Frame { .. } => {
                self.with_qp(tid, Qp::work);
                Ok(())
            }
        }
    }

    fn establish(&mut self, tid: u32) -> Result {
        let connection = self.tables.get(tid)?;
        let (tell, opcode, id) = match connection.state {
            State::Opening { cookie, .. } => (Tell::ActEstablish, cpl::ACT_ESTABLISH, cookie),
            State::Accepting { stid } => (Tell::PassEstablish, cpl::PASS_ESTABLISH, stid),
            _ => return Ok(()),
        };
        connection.state = State::Established;
        let options = connection.options;
        let snd_nxt = connection.snd_nxt();
        let rcv_nxt = connection.rcv_nxt();
        if connection.active {
            self.tables.atids.remove(&active::atid(id));
        }
        let id = (u32::from(options.tos()) << 24) | id;
        self.tell_about(
            tid,
            tell,
            cpl::establish(opcode, tid, id, options.agreed(), snd_nxt, rcv_nxt),
        );
        Ok(())
    }

    /// Takes bytes from the peer.
    pub fn take_data(&mut self, tid: u32, bytes: &[u8]) -> Result {
        let streams =
            self.tables.get(tid)?.closing.left_rdma && self.config.profile.data_after_fini;
        if !streams && self.with_qp(tid, |qp, cx| qp.receive(cx, bytes)).is_some() {
            return Ok(());
        }
        for piece in bytes.chunks(
            self.script
                .split
                .unwrap_or(RX_DATA_LIMIT)
                .min(RX_DATA_LIMIT),
        ) {
            let connection = self.tables.get(tid)?;
            let message = cpl::rx_data(tid, connection.rcv_nxt(), piece);
            connection.received = connection.received.wrapping_add(piece.len() as u32);
            self.tell_about(tid, Tell::RxData, message);
        }
        Ok(())
    }

    /// Runs `action` on a connection's optional QP, if it still has its stream.
    fn with_context<T>(
        &mut self,
        tid: u32,
        action: impl FnOnce(&mut Option<Qp>, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let connection = self.tables.connections.get_mut(&tid)?;
        let mut cx = Context {
            sge: self.sge,
            rdma: self.rdma,
            switch: self.switch,
            stream: connection.stream?,
            tid,
            queue: connection.queue,
        };
        Some(action(&mut connection.qp, &mut cx))
    }

    /// Runs `action` on a connection's QP, if it has one and has not ended.
    pub fn with_qp<T>(
        &mut self,
        tid: u32,
        action: impl FnOnce(&mut Qp, &mut Context<'_>) -> T,
    ) -> Option<T> {
        self.with_context(tid, |qp, cx| Some(action(qp.as_mut()?, cx)))?
    }

    pub fn start_flow(&mut self, request: &Request) -> Result {
        const FUNCTION_NUMBER: u8 = 0;
        const REPLY_QUEUE: u8 = 3;
        const SND_NXT: u8 = 4;
        const RCV_NXT: u8 = 5;
        let bytes = &request.bytes;
        let tid = request.id();
        let count = usize::from(bytes[3]);
        exact_length(bytes, 8 + 8 * count, "FLOWC")?;
        // The function, the channel, the port, the reply queue, the send buffer and the MSS.
        const SHORT: [u8; 6] = [0, 1, 2, 3, 6, 7];
        let short = bytes[8..].iter().step_by(8).take(count).eq(&SHORT);
        let value = |name| {
            let pair = bytes[8..]
                .chunks(8)
                .take(count)
                .find(|pair| pair[0] == name);
            pair.map(|pair| pair.be32(4))
                .ok_or_else(|| violation!(Flowc, "FLOWC lacks parameter {name}"))
        };
        require!(
            value(FUNCTION_NUMBER)? == FUNCTION << 8,
            Flowc,
            "FLOWC names another PCI function"
        );

        let replies = self.sge.offload_queue(value(REPLY_QUEUE)?)?;
        let connection = self.tables.get(tid)?;
        require!(
            connection.flow.is_none(),
            Flowc,
            "TID {tid} gets a second FLOWC"
        );
        connection.flow = Some(Flow {
            transmit: request.queue,
            replies,
            short,
        });
        if short {
            // Allow it even on an established connection: CPL_PASS_ESTABLISH may be on its way.
            require!(
                !connection.active,
                Flowc,
                "TID {tid} is an active open, but its FLOWC has no sequence numbers"
            );
            return Ok(());
        }
        let given = (value(SND_NXT)?, value(RCV_NXT)?);
        let right = given == (connection.first_sent, connection.first_received);
        require!(
            right,
            Sequence,
            "FLOWC has the wrong SNDNXT and RCVNXT {given:?} for TID {tid}"
        );
        Ok(())
    }

    /// The flow of a request that needs an open connection. An abort discards such requests.
    pub(super) fn live_flow(&mut self, request: &Request) -> Result<Option<Flow>> {
        let connection = self.tables.get(request.id())?;
        let flow = connection.flow_of(request)?;
        match connection.state {
            _ if connection.closing.driver_aborted => Ok(None),
            State::Established | State::Closed => Ok(Some(flow)),
            State::Aborted => Ok(None),
            _ => Err(violation!(
                State,
                "{:?} precedes the handshake of TID {}",
                request.ask,
                request.id()
            )),
        }
    }

    pub fn send_data(&mut self, request: &Request) -> Result {
        let bytes = &request.bytes;
        let tid = request.id();
        let data = match &request.fetched {
            Some(data) => {
                // The first piece takes two words, and each further pair three.
                let more = usize::from(bytes.be16(18)).saturating_sub(1);
                let list = 8 * (2 + (3 * more).div_ceil(2));
                exact_length(bytes, 16 + list, "a request with a list of stream data")?;
                data.as_slice()
            }
            None => {
                let len = bits(bytes.be32(0), 0, 8);
                require!(
                    len == bytes.be32(8),
                    Malformed,
                    "FW_OFLD_TX_DATA_WR has immdlen {len}, but plen {}",
                    bytes.be32(8)
                );
                exact_length(bytes, 16 + len as usize, "a request with stream data")?;
                &bytes[16..][..len as usize]
            }
        };
        require!(
            bit(bytes.be32(12), FLUSH) && !is_cut_short(data),
            Malformed,
            "TID {tid} sends only a part of an MPA frame"
        );
        let Some(flow) = self.live_flow(request)? else {
            return Ok(());
        };
        let connection = self.tables.get(tid)?;
        let stream = connection.stream.filter(|_| !connection.closing.fin_sent);
        let stream = stream.ok_or_else(|| violation!(State, "TID {tid} sends after closing"))?;
        if let Some(qp) = &mut connection.qp {
            qp.allow_reply()?;
        }
        connection.sent = connection.sent.wrapping_add(data.len() as u32);

        let ack = cpl::fw4_ack(tid, (bytes.len() / 16) as u8, connection.snd_nxt());
        self.switch.send(stream, data);
        if request.wants_reply() {
            self.tell(Tell::TxAck, Some(tid), flow.replies, ack);
        }
        self.with_qp(tid, Qp::work);
        Ok(())
    }

    pub fn return_window(&mut self, request: &Request) -> Result {
        exact_length(&request.bytes, 24, "a window update")?;
        let tid = request.id();
        let credits = bits(request.bytes.be32(20), 0, 26);
        let connection = self.tables.get(tid)?;
        let owed = connection.received.wrapping_sub(connection.window_returned);
        let fair = credits <= owed || connection.options.window_is_capped();
        require!(
            fair,
            Credits,
            "TID {tid} returns {credits} RX credits, but has only {owed} to return"
        );
        connection.window_returned = connection.window_returned.wrapping_add(credits.min(owed));
        Ok(())
    }

    pub fn rdma_init(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        let Some(flow) = self.live_flow(request)? else {
            return self.answer_overtaken(request, Tell::RiInit);
        };
        let result = if refusal.is_some() {
            Ok(())
        } else {
            self.bind_qp(request)
        };
        let retval = if result.is_ok() {
            refusal.unwrap_or(retval::SUCCESS)
        } else {
            retval::EINVAL
        };
        self.reply_on_flow(request, flow, Tell::RiInit, retval);
        self.with_qp(request.id(), Qp::work);
        result
    }

    fn bind_qp(&mut self, request: &Request) -> Result {
        let tid = request.id();
        let connection = self.tables.get(tid)?;
        let fit = connection.qp.is_none() && !connection.closing.fin_sent;
        require!(fit, State, "TID {tid} has had RDMA init, or is closing");
        let mss = connection.mss();
        let snd_nxt = connection.snd_nxt();
        let first = connection.first_received;
        let received = connection.received;

        let bind = |qp: &mut Option<Qp>, cx: &mut Context<'_>| {
            let init = Init::parse(&request.bytes, cx)?;
            // More bytes may be on their way to the driver than it has counted.
            let right =
                init.iss == snd_nxt && (1..=received).contains(&init.irs.wrapping_sub(first));
            require!(
                right,
                Sequence,
                "RDMA init has the wrong iss {} or irs {} for TID {tid}",
                init.iss,
                init.irs
            );
            *qp = Some(Qp::start(init, mss, cx)?);
            Ok(())
        };
        self.with_context(tid, bind).unwrap_or(Ok(()))
    }

    pub fn rdma_fini(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        exact_length(&request.bytes, 128, "RDMA fini")?;
        if self.live_flow(request)?.is_none() {
            return self.answer_overtaken(request, Tell::RiFini);
        }
        let tid = request.id();
        self.begin_stop(request, refusal);
        require!(
            self.tables.get(tid)?.qp.is_some(),
            State,
            "TID {tid} has fini without init"
        );
        Ok(())
    }

    pub(super) fn confirm_fini(&mut self, request: &Request, retval: Option<u8>) -> Result {
        let connection = self.tables.get(request.id())?;
        let flow = connection.flow_of(request)?;
        connection.closing.left_rdma = true;
        self.finish_qp(request.id());
        if let Some(retval) = retval {
            self.reply_on_flow(request, flow, Tell::RiFini, retval);
        }
        Ok(())
    }

    pub(super) fn finish_qp(&mut self, tid: u32) {
        self.with_qp(tid, Qp::finish);
    }

    pub fn rdma_terminate(&mut self, request: &Request) -> Result {
        exact_length(&request.bytes, 128, "RDMA terminate")?;
        if self.live_flow(request)?.is_none() || self.waits_for_fini(request) {
            return Ok(());
        }
        self.send_terminate(request)
    }

    pub(super) fn send_terminate(&mut self, request: &Request) -> Result {
        let tid = request.id();
        let connection = self.tables.get(tid)?;
        require!(
            connection.qp.is_some(),
            State,
            "TID {tid} has a Terminate without init"
        );
        // CPL_CLOSE_CON_REQ can overtake the Terminate, since the two come from different threads
        // of the driver.
        if connection.closing.fin_sent {
            return Ok(());
        }
        self.with_qp(tid, |qp, cx| qp.terminate(cx, &request.bytes))
            .unwrap_or(Ok(()))
    }

    /// Answers an RDMA init or fini that an abort has overtaken, if the choice is to do so.
    pub(super) fn answer_overtaken(&mut self, request: &Request, tell: Tell) -> Result {
        if let Some(retval) = self.sge.choices.overtaken_retval {
            let flow = self.tables.get(request.id())?.flow_of(request)?;
            self.reply_on_flow(request, flow, tell, retval);
        }
        Ok(())
    }

    fn reply_on_flow(&mut self, request: &Request, flow: Flow, tell: Tell, retval: u8) {
        if request.wants_reply() {
            let reply = cpl::request_reply(request.cookie(), retval);
            self.tell(tell, Some(request.id()), flow.replies, reply);
        }
    }
}
