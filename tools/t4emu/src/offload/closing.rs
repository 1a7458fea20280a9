// SPDX-License-Identifier: GPL-2.0

//! How a connection ends: closes, aborts, and the release of its TID.

use super::{Offload, active};
use crate::bytes::{Fields, bit, bits};
use crate::cpl::{self, status};
use crate::rdma::Qp;
use crate::rules::{Result, exact_length, require};
use crate::script::{Request, Tell};
use crate::tables::{State, Stop};

const SEND_RESET: u8 = 0;
const NO_RESET: u8 = 1;

impl Offload<'_> {
    pub fn close(&mut self, request: &Request) -> Result {
        exact_length(&request.bytes, 24, "a close request")?;
        if self.live_flow(request)?.is_none() || self.waits_for_fini(request) {
            return Ok(());
        }
        self.send_fin(request.id())
    }

    pub(super) fn send_fin(&mut self, tid: u32) -> Result {
        require!(
            !self.tables.get(tid)?.closing.fin_sent,
            State,
            "TID {tid} is closed twice"
        );
        self.finish_qp(tid);
        let connection = self.tables.get(tid)?;
        connection.closing.fin_sent = true;
        if let Some(stream) = connection.stream {
            self.switch.close(stream);
        }
        Ok(())
    }

    pub fn take_peer_close(&mut self, tid: u32) -> Result {
        let connection = self.tables.get(tid)?;
        if !std::mem::replace(&mut connection.closing.fin_received, true) {
            let message = cpl::peer_close(tid, connection.rcv_nxt().wrapping_add(1));
            self.tell_about(tid, Tell::PeerClose, message);
        }
        self.end_if_closed(tid)
    }

    pub(super) fn take_close_ack(&mut self, tid: u32) -> Result {
        let connection = self.tables.get(tid)?;
        connection.closing.fin_acked = true;
        let message = cpl::close_con_rpl(
            tid,
            connection.snd_nxt().wrapping_add(1),
            connection.rcv_nxt(),
        );
        self.tell_about(tid, Tell::CloseRpl, message);
        self.end_if_closed(tid)
    }

    fn end_if_closed(&mut self, tid: u32) -> Result {
        let closing = &self.tables.get(tid)?.closing;
        if closing.fin_acked && closing.fin_received {
            self.end(tid, State::Closed, false)?;
        }
        Ok(())
    }

    /// Stops the QP and releases the stream. The TID stays allocated until the driver releases it.
    fn end(&mut self, tid: u32, state: State, reset: bool) -> Result {
        if self.tables.get(tid)?.has_ended() {
            return Ok(());
        }
        let mut overtaken: Vec<Stop> = Vec::new();
        if matches!(state, State::Aborted) {
            self.script
                .held
                .retain(|held| held.tid != Some(tid) || held.tell.is_barrier());
            // Only the peer or the adapter can end a connection ahead of its fini.
            let stops = std::mem::take(&mut self.tables.stops).into_iter();
            (overtaken, self.tables.stops) = stops.partition(|stop| stop.is_fini_of(tid));
            self.tables.unblock_next_stop(tid);
        }
        let connection = self.tables.get(tid)?;
        if let Some(qp) = &mut connection.qp {
            qp.stop(self.sge);
        }
        let tuple = connection.tuple;
        let stream = connection.stream.take();
        match std::mem::replace(&mut connection.state, state) {
            State::Opening { cookie, .. } => _ = self.tables.atids.remove(&active::atid(cookie)),
            State::Offered { .. } => self.switch.pipe.lose_syn(tuple),
            _ => {}
        }
        self.tables.by_tuple.remove(&tuple);
        if let Some(stream) = stream {
            self.tables.by_stream.remove(&stream.id);
            self.switch.release(stream, reset);
        }
        overtaken
            .iter()
            .try_for_each(|fini| self.answer_overtaken(&fini.request, Tell::RiFini))
    }

    /// Frees a TID, and sends the driver no CPL.
    pub fn write_off(&mut self, tid: u32) {
        if self.end(tid, State::Aborted, true).is_ok() {
            self.tables.remove(tid);
        }
    }

    /// The SRQ buffer that an abort message names.
    fn reported_buffer(&mut self, tid: u32) -> Result<u32> {
        let qp = self.tables.get(tid)?.qp.as_ref();
        Ok(qp
            .filter(|_| !self.script.hide_cached_buffer)
            .map_or(0, Qp::cached_buffer))
    }

    /// Ends a connection that the driver has not asked to end, and sends CPL_ABORT_REQ_RSS, or
    /// CPL_ACT_OPEN_RPL if it was still opening. Negative advice is sent alike, but ends nothing.
    pub(super) fn lose(&mut self, tid: u32, status: u8, reset: bool) -> Result {
        let cached = self.reported_buffer(tid)?;
        let connection = self.tables.get(tid)?;
        let (tell, message) = match connection.state {
            State::Closed | State::Aborted => return Ok(()),
            State::Opening { cookie, .. } => {
                (Tell::ActOpenRpl, cpl::act_open_rpl(tid, cookie, status))
            }
            _ => (Tell::AbortReq, cpl::abort_req(tid, cached, status)),
        };
        if !status::is_advice(status) {
            connection.closing.reply_owed = tell == Tell::AbortReq;
            self.end(tid, State::Aborted, reset)?;
        }
        self.tell_about(tid, tell, message);
        if tell == Tell::ActOpenRpl && !status::holds_tid(status) {
            self.tables.remove(tid);
        }
        Ok(())
    }

    /// Aborts a connection from the adapter's side, and resets the peer. Negative advice ends
    /// nothing.
    pub fn abort(&mut self, tid: u32, status: u8) -> Result {
        self.lose(tid, status, true)
    }

    /// CPL_ABORT_REQ. It gets its CPL_ABORT_RPL_RSS even if the connection has already ended, by
    /// the adapter's own abort or by a close.
    pub fn abort_by_driver(&mut self, request: &Request) -> Result {
        abort_command(request)?;
        let tid = request.id();
        let connection = self.tables.get(tid)?;
        let flow = connection.flow_of(request);
        let again = std::mem::replace(&mut connection.closing.driver_aborted, true);
        require!(!again, State, "TID {tid} is aborted twice");
        self.begin_stop(request, None);
        flow.map(drop)
    }

    pub(super) fn confirm_abort(&mut self, request: &Request, audible: bool) -> Result {
        let tid = request.id();
        let command = abort_command(request)?;
        let cached = self.reported_buffer(tid)?;
        self.end(tid, State::Aborted, command == SEND_RESET)?;
        if audible {
            self.tell_about(tid, Tell::AbortRpl, cpl::abort_rpl(tid, cached));
        }
        Ok(())
    }

    pub fn take_abort_reply(&mut self, request: &Request) -> Result {
        abort_command(request)?;
        let tid = request.id();
        let closing = &mut self.tables.get(tid)?.closing;
        require!(
            std::mem::take(&mut closing.reply_owed),
            State,
            "TID {tid} has CPL_ABORT_RPL without CPL_ABORT_REQ_RSS"
        );
        if closing.released {
            self.tables.remove(tid);
        }
        Ok(())
    }

    pub fn read_tcb(&mut self, request: &Request) -> Result {
        exact_length(&request.bytes, 24, "a TCB read")?;
        let tid = request.id();
        let control = request.bytes.be16(20);
        let cached = self
            .tables
            .get(tid)?
            .qp
            .as_ref()
            .map_or(0, Qp::cached_buffer);
        if !bit(control, 15) {
            let reply = cpl::get_tcb_rpl(tid, request.bytes[23], cached);
            self.tell(Tell::TcbRpl, None, bits(control, 0, 10), reply);
        }
        Ok(())
    }

    /// CPL_TID_RELEASE. In answer to CPL_PASS_ACCEPT_REQ, it drops the SYN.
    pub fn release_tid(&mut self, request: &Request) -> Result {
        exact_length(&request.bytes, 24, "a TID release")?;
        let tid = request.id();
        let connection = self.tables.get(tid)?;
        let again = std::mem::replace(&mut connection.closing.released, true);
        require!(!again, Tid, "TID {tid} is released twice");
        let open = connection.stream.is_some();
        let owed = connection.closing.reply_owed;
        self.end(tid, State::Aborted, true)?;
        // Keep the TID while CPL_ABORT_RPL is owed: that comes on another queue, and may be later.
        if !owed {
            self.tables.remove(tid);
        }
        require!(
            !open,
            State,
            "TID {tid} is released while its connection is open"
        );
        Ok(())
    }
}

fn abort_command(request: &Request) -> Result<u8> {
    exact_length(&request.bytes, 32, "an abort message")?;
    let command = request.bytes[25];
    require!(
        matches!(command, SEND_RESET | NO_RESET),
        Malformed,
        "an abort has command {command}"
    );
    Ok(command)
}
