// SPDX-License-Identifier: GPL-2.0

//! The search shows that nothing bad happens. These show that the right thing does.

mod aborting;
mod closing;
mod opening;
mod replies;

use crate::run::Input::{
    self, AbortReqRss, ActEstablish, ActOpenRpl, Fw6ActiveOfldConnRpl, RiInitRpl, RxData, Start,
};
use crate::run::{FirstEvent, Run, Setup};
use crate::REPLY;
use iwarp::qp::ReceiveSource::{self, Rq};
use iwarp::status::{Status, FW_EADDRINUSE, FW_ENOMEM};

pub const FULL: Input = ActOpenRpl(Status::TCAM_FULL);
pub const EXISTS: Input = ActOpenRpl(Status::CONN_EXIST);
pub const NO_ROOM: Input = Fw6ActiveOfldConnRpl(FW_ENOMEM);
pub const IN_USE: Input = Fw6ActiveOfldConnRpl(FW_EADDRINUSE);
pub const RESET: Input = AbortReqRss(Status::CONN_RESET, 0);
pub const CONNECT: &[Input] = &[ActEstablish, RxData(REPLY), RiInitRpl(0)];

pub fn started(first: FirstEvent, receives: ReceiveSource) -> Run {
    let mut run = Run::new(Setup {
        first,
        receives,
        ..Setup::DEFAULT
    });
    run.play(&[Start]);
    run
}

pub fn connecting() -> Run {
    started(FirstEvent::Connect, Rq)
}

pub fn connected(receives: ReceiveSource) -> Run {
    let mut run = started(FirstEvent::Connect, receives);
    run.play(CONNECT);
    run
}

fn result(run: &Run) -> Option<iwarp::Result> {
    run.world
        .transcript
        .result
        .as_ref()
        .map(|(result, _)| *result)
}
