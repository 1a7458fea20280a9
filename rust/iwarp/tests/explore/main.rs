// SPDX-License-Identifier: GPL-2.0

//! Searches every state that the endpoint and its QP can reach.
//!
//! The searches of the endpoint try every event in every state, also where it makes no sense. The
//! searches of the QP add the consumer's verbs and work requests, from the MPA request on.

mod failures;
mod ledger;
mod qp_scenarios;
mod queue_pair;
mod run;
mod scenarios;
mod search;
mod summaries;
mod tokens;
mod world;

use iwarp::endpoint::{Phase, Retries};
use iwarp::qp::{EndpointCall, Owner, QpState, ReceiveSource};
use iwarp::status::{Status, FW_EADDRINUSE, FW_ENOMEM};
use queue_pair::Wr;
use run::{FirstEvent, Input, QpInput, Run, Setup};
use search::search;
use std::collections::BTreeSet;

const REQUEST: &[u8] = b"MPA ID Req Frame\x50\x02\x00\x05\x80\x01\x40\x01x";
const REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x05\x80\x01\x40\x01y";
const OLD_REPLY: &[u8] = b"MPA ID Rep Frame\x40\x01\x00\x01y";
const REJECTION: &[u8] = b"MPA ID Rep Frame\x20\x01\x00\x01n";
const WRITE_RTR_REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x04\x80\x01\x80\x01";
const GREEDY_REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x04\x80\x01\x40\x09";

const FW_EINVAL: u8 = 22;

const ACCEPT: Input = Input::Accept {
    qp_exists: true,
    ird: 1,
};

const ENDPOINT_INPUTS: &[Input] = &[
    ACCEPT,
    Input::Accept {
        qp_exists: false,
        ird: 1,
    },
    Input::Accept {
        qp_exists: true,
        ird: 9,
    },
    Input::Reject,
    Input::Close,
    Input::Abort,
    Input::Terminate,
    Input::ActOpenRpl(Status::TCAM_FULL),
    Input::ActOpenRpl(Status::CONN_EXIST),
    Input::ActOpenRpl(Status::CONN_RESET),
    Input::ActOpenRpl(Status::RTX_NEG_ADVICE),
    Input::ActEstablish,
    Input::Fw6ActiveOfldConnRpl(FW_ENOMEM),
    Input::Fw6ActiveOfldConnRpl(FW_EADDRINUSE),
    Input::Fw6ActiveOfldConnRpl(FW_EINVAL),
    Input::Fw6PassiveOfldConnRpl(0),
    Input::Fw6PassiveOfldConnRpl(FW_ENOMEM),
    Input::PassEstablish,
    Input::RxData(REQUEST),
    Input::RxData(b"MPA ID Req Frame\x40\x00\x00\x00"),
    Input::RxData(REPLY),
    Input::RxData(OLD_REPLY),
    Input::RxData(REJECTION),
    Input::RxData(WRITE_RTR_REPLY),
    // A piece that leaves the frame incomplete.
    Input::RxData(b""),
    Input::Fw4Ack,
    Input::RiInitRpl(0),
    Input::RiInitRpl(FW_EINVAL),
    Input::RiFiniRpl(0),
    Input::RiFiniRpl(FW_EINVAL),
    Input::RdmaTerminate,
    Input::PeerClose,
    Input::CloseConRpl,
    Input::AbortReqRss(Status::CONN_RESET, 0),
    Input::AbortReqRss(Status::CONN_TIMEDOUT, 7),
    Input::AbortRplRss(0),
    Input::AbortRplRss(7),
    Input::GetTcbRpl(true, 7),
    Input::GetTcbRpl(false, 7),
    Input::ArpFailure,
    Input::AbortArpFailure,
    Input::Deadline,
    Input::Displaced,
    Input::Evicted,
    Input::Removed,
];

/// The messages that end a connection in each of its ways, and all that can be done to a QP.
const QP_INPUTS: &[Input] = &[
    Input::RxData(REPLY),
    Input::RiInitRpl(0),
    Input::RiFiniRpl(0),
    Input::RdmaTerminate,
    Input::PeerClose,
    Input::CloseConRpl,
    Input::AbortReqRss(Status::CONN_RESET, 0),
    Input::AbortRplRss(0),
    Input::GetTcbRpl(false, 7),
    Input::Deadline,
    Input::Removed,
    Input::Qp(QpInput::Modify(QpState::Idle)),
    Input::Qp(QpInput::Modify(QpState::Closing)),
    Input::Qp(QpInput::Modify(QpState::Terminate)),
    Input::Qp(QpInput::Modify(QpState::Error)),
    Input::Qp(QpInput::Destroy),
    Input::Qp(QpInput::AsyncError),
    Input::Qp(QpInput::CqOverrun),
    Input::Qp(QpInput::Flush),
    Input::Qp(QpInput::Call(EndpointCall::Close)),
    Input::Qp(QpInput::Call(EndpointCall::Terminate)),
    Input::Qp(QpInput::Call(EndpointCall::Abort)),
];

fn phases(own: &[Phase]) -> BTreeSet<u8> {
    let common = [
        Phase::Connecting,
        Phase::FpduMode,
        Phase::Closing,
        Phase::Moribund,
        Phase::Aborting,
        Phase::Dead,
    ];
    own.iter()
        .chain(&common)
        .map(|phase| *phase as u8)
        .collect()
}

fn search_endpoint(setup: Setup) {
    let coverage = search(&Run::new(setup), Input::Start, ENDPOINT_INPUTS);
    assert!(coverage.quarantined && coverage.stop_overdue);
    if setup.first == FirstEvent::Connect {
        assert_eq!(coverage.phases, phases(&[Phase::MpaReqSent]));
        assert_eq!(coverage.most_retries, Retries::LIMIT);
    } else {
        assert_eq!(
            coverage.phases,
            phases(&[Phase::MpaReqWait, Phase::MpaReqRcvd])
        );
    }
}

/// The two work queues share nothing but the machine, so each search posts to only one of them.
fn search_qp(owner: Owner, receives: ReceiveSource, wr: Option<Wr>) {
    let mut run = Run::new(Setup {
        owner,
        receives,
        ..Setup::DEFAULT
    });
    run.play(&[Input::Start]);
    let mut inputs = QP_INPUTS.to_vec();
    if let Some(wr) = wr {
        inputs.extend([QpInput::Post(wr), QpInput::PollCqe(wr)].map(Input::Qp));
    }
    let coverage = search(&run, Input::ActEstablish, &inputs);
    assert_eq!(coverage.qp_states.len(), 5);
    assert!(coverage.stop_overdue);
}

#[test]
fn active_with_firmware_opens_exhaustively() {
    search_endpoint(Setup::DEFAULT);
}

#[test]
fn active_on_an_srq_exhaustively() {
    search_endpoint(Setup {
        revision: 1,
        firmware_can_open: false,
        receives: ReceiveSource::Srq,
        ..Setup::DEFAULT
    });
}

#[test]
fn passive_exhaustively() {
    search_endpoint(Setup {
        first: FirstEvent::PassAcceptReq,
        owner: Owner::User,
        ..Setup::DEFAULT
    });
}

#[test]
fn passive_through_a_filter_on_an_srq_exhaustively() {
    search_endpoint(Setup {
        first: FirstEvent::RxPkt,
        owner: Owner::User,
        receives: ReceiveSource::Srq,
        ..Setup::DEFAULT
    });
}

#[test]
fn passive_with_revision_0_exhaustively() {
    search_endpoint(Setup {
        first: FirstEvent::PassAcceptReq,
        revision: 0,
        ..Setup::DEFAULT
    });
}

#[test]
fn a_kernel_qp_with_a_send_exhaustively() {
    search_qp(Owner::Kernel, ReceiveSource::Rq, Some(Wr::Send));
}

#[test]
fn a_kernel_qp_with_a_receive_exhaustively() {
    search_qp(Owner::Kernel, ReceiveSource::Rq, Some(Wr::Receive));
}

#[test]
fn a_kernel_qp_on_an_srq_exhaustively() {
    search_qp(Owner::Kernel, ReceiveSource::Srq, Some(Wr::Send));
}

#[test]
fn a_users_qp_exhaustively() {
    search_qp(Owner::User, ReceiveSource::Rq, None);
}

#[test]
fn a_users_qp_on_an_srq_exhaustively() {
    search_qp(Owner::User, ReceiveSource::Srq, None);
}
