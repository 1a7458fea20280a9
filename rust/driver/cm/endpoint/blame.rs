// SPDX-License-Identifier: GPL-2.0

//! Writes an endpoint's record in `failures`, under the endpoint's lock.
//!
//! The machine names the first error. This adds what only the driver knows. Above all, a consumer
//! such as NVMe-oF has timeouts of its own, and so is the first to end a connection whose link is
//! down or whose peer is silent. That looks like its choice, but is a fault.

use super::Locked;
use crate::cm::{
    errno,
    failures::FailedConnection,
    timeout, //
};
use abstractions::{
    compat::errors::ENETDOWN,
    net::DeviceName,
    timer::Deadline, //
};
use iwarp::{
    endpoint::{
        Cause,
        Detail,
        Failure,
        HistoryBit,
        Party,
        Phase, //
    },
    status::{
        Status,
        FW_ENOMEM, //
    }, //
};
use kernel::{
    prelude::*,
    time::{
        ClockSource,
        RealTime, //
    }, //
};

/// What the driver knows of a connection's trouble, beside its machine.
#[derive(Default)]
pub(super) struct Circumstances {
    /// The connection fails because its listener's backlog was full.
    pub(super) backlog_full: bool,
    /// The route has chosen this device, which is not the adapter's.
    pub(super) foreign_device: Option<DeviceName>,
    /// The port whose link the connection needs.
    pub(super) wire_port: Option<u8>,
    /// The latest negative advice, and until when the peer counts as silent for it. The adapter
    /// does not say when the peer answers again.
    advice: Option<(Status, Deadline)>,
    recorded: bool,
}

impl Circumstances {
    pub(super) fn note_advice(&mut self, status: Status) {
        self.advice = Some((status, Deadline::after(timeout())));
    }

    pub(super) fn forget_advice(&mut self) {
        self.advice = None;
    }

    fn recent_advice(&self) -> Option<Status> {
        let (status, until) = self.advice?;
        (!until.has_passed()).then_some(status)
    }
}

/// Tells whether our consumer has given the connection up.
fn is_given_up(failure: &Failure) -> bool {
    (failure.cause, failure.by) == (Cause::Aborted, Party::Consumer)
}

/// Tells whether an open has failed because the lookup engine had no room for it.
fn found_no_tid(failure: &Failure) -> bool {
    failure.cause == Cause::TcamFull
        || (failure.stage, failure.detail) == (Phase::Connecting, Detail::Retval(FW_ENOMEM))
}

impl Locked<'_> {
    /// Returns the name of the connection's port if that has no link.
    fn port_without_link(&self) -> Option<DeviceName> {
        let index = self.inner.books.circumstances.wire_port?;
        let port = self.endpoint.cm.hw.adapter.net_device(index).ok()?;
        (!port.has_carrier()).then(|| port.name())
    }

    /// Records the machine's first error.
    #[cold]
    #[inline(never)]
    pub(super) fn record_failure(&mut self) {
        // A connection that has failed cannot be accepted any more.
        self.inner.books.pending_request = None;
        let machine = &self.inner.machine;
        let (Some(error), Some(&(mut failure))) = (machine.summary().error, machine.failure())
        else {
            return;
        };
        if found_no_tid(&failure) {
            self.endpoint.cm.hw.stats.refusals.tid.bump();
        }

        let circumstances = &self.inner.books.circumstances;
        let mut device = circumstances.foreign_device;
        let unanswered = matches!(
            failure.cause,
            Cause::ArpMiss | Cause::TcpTimeout | Cause::MpaTimeout
        );
        if unanswered || is_given_up(&failure) {
            if let Some(port) = self.port_without_link() {
                failure.cause = Cause::LinkDown;
                device = Some(port);
            } else if let Some(advice) = circumstances.recent_advice().filter(|_| !unanswered) {
                failure.cause = Cause::TcpTimeout;
                failure.detail = Detail::Status(advice);
            }
        }
        self.record(failure, errno(error), device);
    }

    /// Records an orderly close as a fault, if our consumer has begun it in an outage.
    #[inline(never)]
    pub(super) fn record_any_outage(&mut self) {
        let port = self.port_without_link();
        let (cause, detail, error) = match (port, self.inner.books.circumstances.recent_advice()) {
            (Some(_), _) => (Cause::LinkDown, Detail::None, ENETDOWN),
            (None, Some(advice)) => (Cause::TcpTimeout, Detail::Status(advice), ETIMEDOUT),
            (None, None) => return,
        };
        // A peer whose FIN has come was within reach, and has chosen to close.
        if self.inner.machine.summary().history & HistoryBit::PeerClose.mask() != 0 {
            return;
        }
        let failure = Failure {
            stage: Phase::FpduMode,
            cause,
            by: Party::Consumer,
            detail,
        };
        self.record(failure, error, port);
    }

    /// Adds the endpoint's record, unless it has one.
    #[cold]
    fn record(&mut self, failure: Failure, error: Error, device: Option<DeviceName>) {
        let endpoint = self.endpoint;
        let inner = &mut *self.inner;
        let circumstances = &mut inner.books.circumstances;
        if circumstances.recorded {
            return;
        }
        circumstances.recorded = true;
        endpoint.cm.failures.add(FailedConnection {
            time: RealTime::ktime_get().unsigned_abs(),
            endpoint: endpoint.serial,
            syn_sequence: endpoint.syn.map(|syn| syn.sequence),
            ends: endpoint.ends,
            failure,
            backlog_full: circumstances.backlog_full,
            device,
            error,
            retries: inner.machine.summary().retries,
            negotiation: *inner.machine.negotiation(),
        });
    }
}
