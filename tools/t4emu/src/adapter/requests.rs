// SPDX-License-Identifier: GPL-2.0

//! From a doorbell to the handler of each work request.

use t4msg::Queue;

use super::Adapter;
use crate::bytes::{Fields, bit};
use crate::cpl::{self, SYN_RECEIVED, SYN_SENT, retval, status};
use crate::rdma::{Qp, Rdma};
use crate::rules::{Result, require, violation};
use crate::script::{Answer, Ask, Request, TP_WR, Tell};
use crate::sge::Kind;

const FILTER_WR: u8 = 0x02;
const ULPTX_WR: u8 = 0x04;
const FLOWC_WR: u8 = 0x0a;
const OFLD_TX_DATA_WR: u8 = 0x0b;
const RI_RES_WR: u8 = 0x0c;
const RI_WR: u8 = 0x0d;
const OFLD_CONNECTION_WR: u8 = 0x2f;

// The CPLs that FW_TP_WR carries.
const PASS_OPEN_REQ: u8 = 0x01;
const PASS_ACCEPT_RPL: u8 = 0x02;
const ACT_OPEN_REQ: u8 = 0x03;
const GET_TCB: u8 = 0x06;
const CLOSE_CON_REQ: u8 = 0x08;
const CLOSE_LISTSRV_REQ: u8 = 0x09;
const ABORT_REQ: u8 = 0x0a;
const ABORT_RPL: u8 = 0x0b;
const RX_DATA_ACK: u8 = 0x0d;
const L2T_WRITE_REQ: u8 = 0x12;
const TID_RELEASE: u8 = 0x1a;
const PASS_OPEN_REQ6: u8 = 0x81;
const ACT_OPEN_REQ6: u8 = 0x83;

/// FW_WR_EQUIQ, in a request's second word: send CPL_SGE_EGR_UPDATE once it has been fetched.
const WANTS_UPDATE: u32 = 31;

fn classify(request: &[u8]) -> Result<Ask> {
    Ok(match (request[0], request.byte(16)) {
        (FILTER_WR, _) => Ask::Filter,
        (ULPTX_WR, _) => Ask::MemWrite,
        (FLOWC_WR, _) => Ask::Flowc,
        (OFLD_TX_DATA_WR, _) => Ask::TxData,
        (RI_RES_WR, _) => Ask::Resource,
        (RI_WR, 0) => Ask::RiInit,
        (RI_WR, 1) => Ask::RiFini,
        (RI_WR, 2) => Ask::RiTerminate,
        (OFLD_CONNECTION_WR, _) if request.byte(80) >> 4 == SYN_SENT => Ask::FwActive,
        (OFLD_CONNECTION_WR, _) if request.byte(80) >> 4 == SYN_RECEIVED => Ask::FwPassive,
        (TP_WR, PASS_OPEN_REQ | PASS_OPEN_REQ6) => Ask::Listen,
        (TP_WR, PASS_ACCEPT_RPL) => Ask::Accept,
        (TP_WR, ACT_OPEN_REQ | ACT_OPEN_REQ6) => Ask::ActOpen,
        (TP_WR, GET_TCB) => Ask::GetTcb,
        (TP_WR, CLOSE_CON_REQ) => Ask::Close,
        (TP_WR, CLOSE_LISTSRV_REQ) => Ask::Unlisten,
        (TP_WR, ABORT_REQ) => Ask::Abort,
        (TP_WR, ABORT_RPL) => Ask::AbortRpl,
        (TP_WR, RX_DATA_ACK) => Ask::RxAck,
        (TP_WR, L2T_WRITE_REQ) => Ask::L2tWrite,
        (TP_WR, TID_RELEASE) => Ask::TidRelease,
        _ => {
            return Err(violation!(
                Malformed,
                "unknown request {:02x?}",
                request.array::<20>(0)
            ));
        }
    })
}

impl Adapter {
    /// Handles what the driver has posted to an egress queue.
    pub(crate) fn serve_queue(&mut self, id: u32) -> Result {
        let queue = self.sge.egress_mut(id)?;
        let kind = queue.kind;
        let tid = queue.tid;
        self.stirred = true;
        match kind {
            Kind::FreeList(ingress) => self.sge.flush(ingress),
            Kind::Shared(index) => self.rdma.fill_shared(&mut self.sge, index)?,
            // A QP's rings are left alone until it has a connection.
            Kind::Send | Kind::Receive => {
                if let Some(tid) = tid {
                    self.offload().with_qp(tid, Qp::work);
                }
            }
            Kind::Control if self.script.stall_control => {}
            Kind::Offload if self.script.stall_offload => {}
            Kind::Ethernet | Kind::Control | Kind::Offload => self.drain(id, kind)?,
        }
        Ok(())
    }

    fn drain(&mut self, id: u32, kind: Kind) -> Result {
        while let Some(bytes) = self.sge.fetch(id)? {
            let wants_update = bit(bytes.be32(4), WANTS_UPDATE);
            let result = match kind {
                Kind::Ethernet => self.transmit_frame(&bytes),
                _ => self.take_request(id, kind, bytes),
            };
            self.log.check(result);

            let queue = &self.sge.egress[&id];
            queue.publish_cidx(&self.sge.memory)?;
            if wants_update {
                self.sge.post(
                    queue.updates,
                    cpl::egress_update(id, queue.cidx(), queue.pidx()),
                );
            }
        }
        Ok(())
    }

    fn take_request(&mut self, queue: u32, kind: Kind, bytes: Vec<u8>) -> Result {
        let host = &self.sge.memory.host;
        let fetched = match bytes[0] {
            ULPTX_WR => Rdma::fetch_memory_write(host, &bytes),
            OFLD_TX_DATA_WR if bytes[3] == 0 => host
                .gather(bytes.tail(16), bytes.be32(8) as usize)
                .map(Some),
            _ => Ok(None),
        };
        let traced = if kind == Kind::Control {
            Queue::Control(queue)
        } else {
            Queue::Offload(queue)
        };
        match &fetched {
            Ok(Some(data)) => self.log.record(traced, &[bytes.as_slice(), data].concat()),
            _ => self.log.record(traced, &bytes),
        }

        let request = Request {
            ask: classify(&bytes)?,
            queue,
            bytes,
            fetched: fetched?,
        };
        let ask = request.ask;
        if ask.is_on_flow() {
            require!(
                kind == Kind::Offload,
                Queue,
                "{ask:?} came on a control queue"
            );
            require!(
                request.flow_id() == request.id(),
                Malformed,
                "{ask:?} has a flow id that is not its TID"
            );
        }
        let tally = self.script.tally(ask);
        // A long memory write is several requests, and only the last asks for a reply. Count and
        // script that one alone.
        let answer = if ask == Ask::MemWrite && !request.wants_reply() {
            Answer::Ok
        } else {
            tally.seen += 1;
            tally.last_queue = Some(queue);
            tally.answers.pop_front().unwrap_or_default()
        };
        let named = self.tables.connections.get_mut(&request.id());
        if let Some(connection) = named.filter(|_| ask.names_tid()) {
            connection.known = true;
        }
        if self.chaos.is_none() {
            return self.answer(request, answer);
        }
        let result = self.answer(request.clone(), answer);
        self.offload().excuse(&request, result)
    }

    pub(crate) fn answer(&mut self, request: Request, answer: Answer) -> Result {
        match answer {
            Answer::Ok => return self.execute(&request, None),
            Answer::Abort(status) => {
                self.offload().abort(request.id(), status)?;
                return self.execute(&request, None);
            }
            Answer::Refuse(code) => {
                self.execute(&request, Some(code))?;
                // Negative advice does not end an active open, so the request stays pending.
                if request.ask != Ask::ActOpen || !status::is_advice(code) {
                    return Ok(());
                }
            }
            Answer::Silent => {}
        }
        self.script.tally(request.ask).pending.push_back(request);
        Ok(())
    }

    fn execute(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        match request.ask {
            Ask::ActOpen => self.offload().open(request, refusal),
            Ask::FwActive => self.offload().open_by_firmware(request, refusal),
            Ask::FwPassive => self.offload().accept_by_firmware(request, refusal),
            Ask::Listen => self.offload().listen(request, refusal),
            Ask::Unlisten => self.offload().unlisten(request, refusal),
            Ask::Filter => self.offload().change_filter(request),
            Ask::Accept => self.offload().accept(request),
            Ask::Flowc => self.offload().start_flow(request),
            Ask::TxData => self.offload().send_data(request),
            Ask::RxAck => self.offload().return_window(request),
            Ask::RiInit => self.offload().rdma_init(request, refusal),
            Ask::RiFini => self.offload().rdma_fini(request, refusal),
            Ask::RiTerminate => self.offload().rdma_terminate(request),
            Ask::Close => self.offload().close(request),
            Ask::Abort => self.offload().abort_by_driver(request),
            Ask::AbortRpl => self.offload().take_abort_reply(request),
            Ask::GetTcb => self.offload().read_tcb(request),
            Ask::TidRelease => self.offload().release_tid(request),
            Ask::L2tWrite => self.offload().write_l2t(request),
            Ask::Resource => self.change_rdma(request, Tell::Resource, refusal),
            Ask::MemWrite => self.change_rdma(request, Tell::MemWrite, refusal),
        }
    }

    /// Changes the RDMA queues or the adapter's memory. Even a broken request gets its reply.
    fn change_rdma(&mut self, request: &Request, tell: Tell, refusal: Option<u8>) -> Result {
        let rdma = &mut self.rdma;
        let sge = &mut self.sge;
        let bytes = &request.bytes;
        let result = match tell {
            _ if refusal.is_some() => Ok(()),
            Tell::Resource => rdma.change_resources(sge, self.chip, bytes),
            _ => rdma.write_memory(sge, self.chip, bytes, request.fetched.as_deref()),
        };
        if request.wants_reply() {
            let retval = if result.is_ok() {
                refusal.unwrap_or(retval::SUCCESS)
            } else {
                retval::EINVAL
            };
            let queue = self.sge.egress_mut(request.queue)?.replies;
            self.offload().tell(
                tell,
                None,
                queue,
                cpl::request_reply(request.cookie(), retval),
            );
        }
        result
    }
}
