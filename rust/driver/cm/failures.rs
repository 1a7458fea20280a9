// SPDX-License-Identifier: GPL-2.0

//! The connections that have failed lately, and how many have failed for each cause.

use crate::{recent::Recent, stats::Counter};
use iwarp::endpoint::{Cause, Failure, Negotiation};
use kernel::{new_mutex, prelude::*, sync::Mutex};
use rdma::iwarp::FourTuple;

/// How many are remembered.
const KEPT: usize = 256;

/// One failed connection.
#[derive(Clone, Copy)]
pub(crate) struct Failed {
    /// Nanoseconds since 1970.
    pub(crate) time: u64,
    /// The number by which tracepoints know the endpoint.
    pub(crate) endpoint: u32,
    pub(crate) active: bool,
    pub(crate) ends: FourTuple,
    pub(crate) failure: Failure,
    pub(crate) error: Error,
    pub(crate) retries: u8,
    pub(crate) negotiation: Negotiation,
}

#[pin_data]
pub(crate) struct Failures {
    /// In the order of [`Cause::NAMES`].
    pub(crate) counts: [Counter; Cause::NAMES.len()],
    #[pin]
    pub(crate) recent: Mutex<Recent<Failed>>,
}

impl Failures {
    pub(super) fn new() -> Result<Pin<KBox<Self>>> {
        let recent = Recent::new(KEPT)?;
        let failures = pin_init!(Self {
            counts: Default::default(),
            recent <- new_mutex!(recent, "Failures::recent"),
        });
        KBox::pin_init(failures, GFP_KERNEL)
    }

    pub(super) fn add(&self, failed: Failed) {
        if let Some(count) = self.counts.get(failed.failure.cause as usize) {
            count.bump();
        }
        self.recent.lock().add(failed);
    }
}
