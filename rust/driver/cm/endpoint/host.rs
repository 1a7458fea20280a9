// SPDX-License-Identifier: GPL-2.0

//! Carries out what an endpoint's machine decides, under the endpoint's lock.
//!
//! This file has the timer, the log and the calls to the QP. [`adapter`] sends the requests, and
//! [`iw_cm`] delivers the consumer's events.

mod adapter;
mod iw_cm;

use super::{
    resources::KernelResources,
    Bookkeeping,
    Endpoint, //
};
use crate::{
    cm::{
        buffers::Buffers,
        machine_error,
        timeout, //
    },
    hw::Hw,
    qp::binding::Binding, //
};
use abstractions::timer::{
    Deadline,
    Timer, //
};
use iwarp::{
    endpoint::{
        BoundQp,
        Detail,
        Diagnostic,
        Phase,
        Supervisor, //
    },
    mpa::Depths,
    qp::ConnectionEvent,
    status::Status,
    Pool, //
};
use kernel::{
    error::code::ENOMEM,
    sync::Arc, //
};
use rdma::iwarp::FourTuple;
use t4::{
    fw_wr::RiInit,
    names, //
};

/// An endpoint without its machine, which is borrowed for the step.
pub(super) struct DriverHost<'a> {
    pub(super) endpoint: &'a Arc<Endpoint>,
    pub(super) hw: &'a Hw,
    pub(super) books: &'a mut Bookkeeping,
    pub(super) buffers: &'a mut Buffers,
}

impl BoundQp<KernelResources> for DriverHost<'_> {
    #[inline(never)]
    fn move_qp_to_rts(&mut self, qp: &Binding, depths: Depths) -> iwarp::Result<RiInit> {
        qp.move_to_rts(depths).map_err(|error| {
            if error == ENOMEM {
                iwarp::Error::NoRoom(Pool::Ird)
            } else {
                machine_error(error)
            }
        })
    }

    fn notify_qp(&mut self, qp: &Binding, event: ConnectionEvent) {
        qp.notify(event);
    }

    fn qp_has_srq(&self, qp: &Binding) -> bool {
        qp.has_srq()
    }

    fn flush_srq_wqe(&mut self, qp: &Binding, srqidx: u32) {
        qp.flush_srq_wqe(srqidx);
    }
}

impl Supervisor for DriverHost<'_> {
    fn start_deadline(&mut self) {
        let deadline = self.books.deadline.insert(Deadline::after(timeout()));
        Timer::arm(self.endpoint, *deadline);
    }

    fn stop_deadline(&mut self) {
        self.books.deadline = None;
    }

    fn may_outlive_consumer(&mut self) -> bool {
        self.books.leftover = self
            .books
            .user
            .and_then(|user| self.hw.leftovers.take(user));
        self.books.leftover.is_some()
    }

    #[cold]
    #[inline(never)]
    fn report(&mut self, diagnostic: Diagnostic) {
        let stats = &self.hw.stats;
        let peer = self.endpoint.ends.peer;
        match diagnostic {
            Diagnostic::ConnectNegativeAdvice(status) => {
                self.books.circumstances.note_advice(status);
                let count = &mut self.books.info.connect_neg_adv;
                *count = count.wrapping_add(1);
                stats.neg_adv.bump();
            }
            Diagnostic::ActOpenRefused(Status::TCAM_FULL) => stats.tcam_full.bump(),
            Diagnostic::ActOpenRefused(status) if status.is_routine() => {}
            Diagnostic::ActOpenRefused(status) => self.endpoint.log_act_open_rpl(status),
            Diagnostic::ActiveOfldConnFailed(retval) => {
                stats.act_ofld_conn_fails.bump();
                log_ratelimited!(
                    dev_info,
                    self.hw.adapter,
                    "the firmware refused to connect to {peer:?}: return value {retval}"
                );
            }
            Diagnostic::PassiveOfldConnFailed(retval) => {
                stats.pas_ofld_conn_fails.bump();
                log_ratelimited!(
                    dev_info,
                    self.hw.adapter,
                    "the firmware refused a connection from {peer:?}: return value {retval}"
                );
            }
            Diagnostic::RetryWithRevision1 => log_ratelimited!(
                dev_info,
                self.hw.adapter,
                "{peer:?} has reset our MPA request: trying again with revision 1"
            ),
            Diagnostic::Unanswered(phase) => self.endpoint.log_unanswered(phase),
        }
    }
}

impl Endpoint {
    #[inline(never)]
    fn log_act_open_rpl(&self, status: Status) {
        let FourTuple { local, peer } = self.ends;
        let name = names::detail(Detail::Status(status));
        log_ratelimited!(
            dev_info,
            self.cm.hw.adapter,
            "the adapter could not connect {local:?} to {peer:?}: status {} ({name})",
            status.0
        );
    }

    /// Counts and logs that the adapter has not sent an answer that it owed in `phase`.
    #[inline(never)]
    pub(super) fn log_unanswered(&self, phase: Phase) {
        let peer = self.ends.peer;
        let phase = phase.name();
        self.cm.hw.stats.unanswered.bump();
        log_ratelimited!(
            dev_err,
            self.cm.hw.adapter,
            "the adapter has not answered for the connection to {peer:?} in {phase}"
        );
    }
}
