// SPDX-License-Identifier: GPL-2.0

//! Ends an endpoint whose adapter or network device is going, under the endpoint's lock.

use super::Locked;
use abstractions::net::DeviceId;
use cxgb4::Stop;
use iwarp::endpoint::{
    Event,
    Phase, //
};
use kernel::sync::atomic::ordering::Relaxed;

impl Locked<'_> {
    /// Tells whether the connection is on its way through an orderly close.
    pub(in crate::cm) fn is_closing_in_order(&self) -> bool {
        self.inner.machine.is_closing_in_order()
    }

    /// Acts on how far the removal of the device has got, if that has begun.
    #[inline]
    pub(in crate::cm) fn follow_removal(&mut self) {
        let cm = &self.endpoint.cm;
        let Some(&why) = cm.removal.as_ref() else {
            return;
        };
        if cm.given_up.load(Relaxed) {
            self.release_unanswered(why);
        } else {
            let _ = self.step(Event::Evicted);
        }
    }

    /// Ends the endpoint without the answer that it waits for.
    #[cold]
    fn release_unanswered(&mut self, why: Stop) {
        // An adapter that has failed is not expected to answer, and its DMA is off already.
        if !why.is_failure() {
            if self.inner.machine.awaits_adapter() {
                self.endpoint.log_unanswered(self.inner.machine.phase());
            }
            self.stop_dma_if_qp_runs();
        }
        if let (Stop::Unload, Some(open)) = (why, self.inner.machine.active_open_mut()) {
            open.orphan();
        }
        let _ = self.step(Event::Removed);
    }

    /// The QP is about to be flushed, which is safe only if the adapter cannot write any more.
    fn stop_dma_if_qp_runs(&self) {
        let adapter = &self.endpoint.cm.hw.adapter;
        if let Some(qp) = self.inner.machine.qp().filter(|qp| qp.is_running()) {
            log_ratelimited!(
                dev_err,
                adapter,
                "QP {} has not stopped: DMA is off, Ethernet's too, until cxgb4 is bound again",
                qp.number()
            );
            adapter.stop_dma();
        }
    }

    /// Ends the connection if it leaves by `link`, and lets go of its L2T entry, which holds that
    /// device.
    pub(in crate::cm) fn leave_link(&mut self, link: DeviceId) {
        let machine = &mut self.inner.machine;
        let path = match machine.active_open_mut() {
            Some(open) => Some(open.path_mut()),
            None => machine.tcp_mut().map(|tcp| tcp.path_mut()),
        };
        let Some(path) = path.filter(|path| path.hop.leaves_by(link)) else {
            return;
        };
        let dropped_a_request = path.hop.entry.release();
        let aborting =
            machine.has_tcp() && matches!(machine.phase(), Phase::Aborting | Phase::Dead);
        let event = if !dropped_a_request {
            Event::Evicted
        } else if aborting {
            Event::AbortArpFailure
        } else {
            Event::ArpFailure
        };
        let _ = self.try_handle(event);
    }
}
