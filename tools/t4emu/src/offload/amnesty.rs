// SPDX-License-Identifier: GPL-2.0

//! Forgives the rules that a driver breaks because it has believed a forged message.

use super::Offload;
use super::active::FirmwareOpen;
use crate::chaos::Chaos;
use crate::cpl::{self, SYN_RECEIVED, SYN_SENT, retval, status};
use crate::rules::{Result, Rule};
use crate::script::{Ask, Request, Tell};
use crate::sge::Role;

/// Whether a wrong idea of a connection's state can make such a request break that rule.
fn follows_from_lies(ask: Ask, rule: Rule) -> bool {
    match rule {
        Rule::Tid | Rule::State | Rule::Flowc | Rule::Sequence | Rule::Atid => true,
        Rule::Listener => matches!(ask, Ask::Listen | Ask::Unlisten),
        Rule::Credits => ask == Ask::RxAck,
        Rule::Malformed | Rule::Queue | Rule::Dma | Rule::L2t | Rule::Clip => false,
    }
}

impl Offload<'_> {
    /// Returns the `result` of a request, less any violation that a forgery can explain.
    pub fn excuse(&mut self, request: &Request, result: Result) -> Result {
        let ask = request.ask;
        let id = request.id();
        let spares = |chaos: &Chaos| ask.names_tid() && chaos.spares(id);
        let Some(chaos) = self.chaos.as_mut().filter(|chaos| !spares(chaos)) else {
            return result;
        };
        let forgiven = matches!(&result, Err(broken) if follows_from_lies(ask, broken.rule));
        chaos.excused += u64::from(forgiven);
        if ask == Ask::TidRelease {
            chaos.forget(id);
            // The driver may not have heard of an abort, and then will never reply to it.
            self.write_off(id);
        }
        if forgiven {
            self.refuse(request)
        } else {
            result
        }
    }

    /// Answers a forgiven request, if the driver must keep an id until it is answered.
    fn refuse(&mut self, request: &Request) -> Result {
        let id = request.id();
        let cookie = request.cookie();
        let (tell, message) = match request.ask {
            Ask::ActOpen => (
                Tell::ActOpenRpl,
                cpl::act_open_rpl(0, id, status::TCAM_MISS),
            ),
            Ask::FwActive | Ask::FwPassive => {
                let id = FirmwareOpen::parse(&request.bytes)?.id;
                let state = if request.ask == Ask::FwActive {
                    SYN_SENT
                } else {
                    SYN_RECEIVED
                };
                (
                    Tell::FwOpenRpl,
                    cpl::firmware_open_reply(cookie, id, state, retval::EINVAL),
                )
            }
            Ask::Listen => (
                Tell::PassOpenRpl,
                cpl::pass_open_rpl(id, status::CONN_EXIST),
            ),
            Ask::Unlisten => (Tell::UnlistenRpl, cpl::close_listsrv_rpl(id, status::NONE)),
            Ask::Abort => (Tell::AbortRpl, cpl::abort_rpl(id, 0)),
            _ => return Ok(()),
        };
        if let Some(queue) = self.sge.first_with_buffers(Role::Offload) {
            self.tell(tell, None, queue, message);
        }
        Ok(())
    }
}
