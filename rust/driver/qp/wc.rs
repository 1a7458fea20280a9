// SPDX-License-Identifier: GPL-2.0

//! Translates the status of a CQE into that of a work completion.

use queues::Outcome;
use rdma::{
    cq::{
        self,
        Completion,
        Kind, //
    },
    wr::WrId, //
};
use t4::cqe::Status;

/// Returns what a CQE with `status` says about its WQE.
#[inline]
pub(super) fn outcome(status: Status) -> Outcome {
    match status {
        Status::SUCCESS => Outcome::Done,
        Status(status) => Outcome::Failed(status),
    }
}

/// Returns the CQE status that stands for `outcome`.
#[inline]
pub(super) fn cqe_status(outcome: Outcome) -> Status {
    match outcome {
        Outcome::Done => Status::SUCCESS,
        Outcome::Failed(status) => Status(status),
        Outcome::Flushed => Status::SWFLUSH,
    }
}

#[cold]
fn wc_error(status: Status) -> cq::Status {
    match status {
        Status::SWFLUSH => cq::Status::Flushed,
        Status::STAG | Status::QPID | Status::ACCESS => cq::Status::LocalAccessError,
        Status::PDID => cq::Status::LocalProtectionError,
        Status::WRAP => cq::Status::GeneralError,
        Status::BOUND => cq::Status::LocalLengthError,
        Status::INVALIDATE_SHARED_MR | Status::INVALIDATE_MR_WITH_MW_BOUND => {
            cq::Status::WindowBindError
        }
        _ => cq::Status::FatalError,
    }
}

/// Makes a work completion. One that has failed has no length.
#[inline]
pub(super) fn completion(id: WrId, kind: Kind, status: Status, length: u32) -> Completion {
    let (wc_status, length) = match status {
        Status::SUCCESS => (cq::Status::Success, length),
        _ => (wc_error(status), 0),
    };
    Completion {
        id,
        kind,
        status: wc_status,
        vendor_error: status.0.into(),
        length,
    }
}
