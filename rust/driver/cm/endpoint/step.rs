// SPDX-License-Identifier: GPL-2.0

//! Gives an endpoint's machine one event, under the endpoint's lock, and does what follows each
//! step: tracing, recording a failure, and letting go of an endpoint that has ended.

use super::{
    host::DriverHost,
    resources::KernelResources,
    view::Traced,
    Locked, //
};
use crate::hw::{
    cookie::CookieKind,
    stats::Quarantined, //
};
use cxgb4::trace;
use iwarp::{
    endpoint::{
        Event,
        Outcome, //
    },
    status::Status, //
};
use kernel::prelude::*;

impl Locked<'_> {
    /// Handles `event`, and counts it as a stray if it makes no sense in the present state.
    pub(in crate::cm) fn handle(&mut self, event: Event<'_, KernelResources>) {
        if self.try_handle(event) == Outcome::Stray {
            self.note_stray();
        }
    }

    /// Handles `event`, and leaves it to the caller to report a stray.
    #[inline]
    pub(in crate::cm) fn try_handle(&mut self, event: Event<'_, KernelResources>) -> Outcome {
        let outcome = self.step(event);
        self.follow_removal();
        outcome
    }

    /// Takes a `CPL_ABORT_REQ_RSS` that is only negative advice.
    pub(in crate::cm) fn note_abort_neg_adv(&mut self, status: Status) {
        let count = &mut self.inner.books.info.abort_neg_adv;
        *count = count.wrapping_add(1);
        self.endpoint.cm.hw.stats.neg_adv.bump();
        self.inner.books.circumstances.note_advice(status);
        if self.is_closing_in_order() {
            self.record_any_outage();
        }
    }

    #[cold]
    #[inline(never)]
    fn note_stray(&self) {
        let serial = self.endpoint.serial;
        let phase = self.inner.machine.phase().name();
        self.endpoint
            .cm
            .hw
            .stray(fmt!("message for endpoint {serial} in {phase}"));
    }

    #[inline]
    pub(super) fn step(&mut self, event: Event<'_, KernelResources>) -> Outcome {
        let had_failed = self.inner.machine.failure().is_some();
        let was_closing = self.is_closing_in_order();
        let outcome = if trace::ep_changes_enabled() {
            self.run_machine_traced(event)
        } else {
            self.run_machine(event)
        };
        if self.inner.machine.failure().is_some() {
            if !had_failed {
                self.record_failure();
            }
            self.update_quarantine();
        } else if !was_closing && self.is_closing_in_order() {
            self.record_any_outage();
        }
        if self.inner.machine.is_released() {
            self.let_go();
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn run_machine_traced(&mut self, event: Event<'_, KernelResources>) -> Outcome {
        let traced = Traced::before(&self.inner.machine, &event);
        let outcome = self.run_machine(event);
        traced.after(self.endpoint, &self.inner.machine);
        outcome
    }

    #[inline(never)]
    fn run_machine(&mut self, event: Event<'_, KernelResources>) -> Outcome {
        let endpoint = self.endpoint;
        let inner = &mut *self.inner;
        let mut host = DriverHost {
            endpoint,
            hw: &endpoint.cm.hw,
            books: &mut inner.books,
            buffers: &mut inner.buffers,
        };
        let outcome = inner.machine.handle(event, &mut host);

        // A cm_id finds its endpoint by a cookie, which changes with each new atid and TID.
        if let Some(id) = inner.machine.connecting_id() {
            let cookie = if inner.machine.has_tcp() {
                endpoint.cookie(CookieKind::Hwtid, inner.books.info.hwtid)
            } else {
                endpoint.cookie(CookieKind::Atid, inner.books.info.atid)
            };
            id.set_cookie(cookie.into());
        }
        outcome
    }

    /// Has the endpoint count as quarantined for as long as the adapter's answer is overdue.
    #[cold]
    #[inline(never)]
    fn update_quarantine(&mut self) {
        let inner = &mut *self.inner;
        if !inner.machine.is_overdue() {
            inner.books.quarantined = None;
        } else if inner.books.quarantined.is_none() {
            inner.books.quarantined = Some(Quarantined::new(&self.endpoint.cm.hw.stats));
        }
    }

    #[inline(never)]
    fn let_go(&mut self) {
        self.endpoint.timer.cancel();
        self.inner.books.leftover = None;
        self.inner.books.live = None;
    }
}
