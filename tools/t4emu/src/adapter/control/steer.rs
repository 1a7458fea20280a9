// SPDX-License-Identifier: GPL-2.0

//! Commands that change how the adapter answers.

use std::collections::HashSet;
use std::num::NonZero;

use super::parse::{self, Parsed};
use super::{DONE, Output, choose};
use crate::adapter::Adapter;
use crate::net::switch::Link;
use crate::profile::Share;
use crate::rdma::Stall;
use crate::rules::Rule;
use crate::script::{Ask, Held, Request, Tell};
use crate::sge::Kind;
use crate::tables::{Connection, Stop};

impl Adapter {
    pub(super) fn queue_answers(&mut self, kind: &str, words: &[&str]) -> Output {
        let ask = parse::name(Ask::NAMES, kind)?;
        let answers: Parsed<Vec<_>> = words.iter().map(|word| parse::answer(ask, word)).collect();
        self.script.tally(ask).answers.extend(answers?);
        DONE
    }

    /// Answers a pending request. Its connection may have changed while it waited, so a rule that
    /// it now breaks is an error of the command, and not of the driver.
    pub(super) fn answer_late(&mut self, kind: &str, word: &str) -> Output {
        let ask = parse::name(Ask::NAMES, kind)?;
        let answer = parse::answer(ask, word)?;
        let request = self.take_pending(kind)?;
        self.answer(request, answer)
            .map_err(|violation| violation.to_string())?;
        DONE
    }

    pub(super) fn forget(&mut self, kind: &str) -> Output {
        self.take_pending(kind)?;
        DONE
    }

    fn take_pending(&mut self, kind: &str) -> Parsed<Request> {
        let request = self
            .script
            .tally(parse::name(Ask::NAMES, kind)?)
            .pending
            .pop_front();
        request.ok_or_else(|| format!("no {kind} request is pending"))
    }

    pub(super) fn hold(&mut self, kind: &str, count: &str) -> Output {
        self.script
            .holds
            .insert(parse::name(Tell::NAMES, kind)?, parse::number(count)?);
        DONE
    }

    pub(super) fn release(&mut self, kind: Option<&str>, deliver: bool) -> Output {
        let kind = kind
            .map(|kind| parse::name(Tell::NAMES, kind))
            .transpose()?;
        let stays = |tell: Tell| kind.is_some_and(|kind| kind != tell);
        self.script.holds.retain(|tell, _| stays(*tell));
        let held = std::mem::take(&mut self.script.held).into_iter();
        let released: Vec<Held>;
        (self.script.held, released) = held.partition(|held| stays(held.tell));
        for held in released.into_iter().filter(|_| deliver) {
            self.sge.deliver(held.queue, held.delivery);
        }
        self.offload()
            .confirm_now(|stop| stop.is_held() && !stays(stop.tell()), deliver);
        DONE
    }

    pub(super) fn stall(&mut self, queues: &str, state: &str) -> Output {
        let script = &mut self.script;
        let control = parse::name(&[("ctrl", true), ("ofld", false)], queues)?;
        let flag = if control {
            &mut script.stall_control
        } else {
            &mut script.stall_offload
        };
        *flag = parse::switch(state)?;
        self.resume_queues()
    }

    pub(super) fn stall_qp(&mut self, part: &str, qpid: &str, state: &str) -> Output {
        let part = parse::name(&[("sq", Stall::Sends), ("reads", Stall::Reads)], part)?;
        let on = parse::switch(state)?;
        self.for_each_qp(&format!("qp:{qpid}"), |qp, cx| qp.stall(cx, part, on))?;
        DONE
    }

    pub(super) fn stall_delivery(&mut self, which: &str, state: &str) -> Output {
        let on = parse::switch(state)?;
        let on_loopback = |connection: &Connection| {
            let stream = connection.stream;
            stream.is_some_and(|stream| stream.link == Link::Loopback)
        };
        for tid in self.select(which, on_loopback)? {
            if let Some(stream) = self.tables.connections[&tid].stream {
                self.switch.pipe.stall(stream.id, on);
            }
        }
        DONE
    }

    pub(super) fn change_link(&mut self, port: &str, state: &str) -> Output {
        let port = parse::number::<u8>(port)?;
        let up = parse::name(&[("up", true), ("down", false)], state)?;
        if port >= self.config.profile.ports {
            return Err(format!("there is no port {port}"));
        }
        self.set_link(port, up);
        DONE
    }

    /// Offload queues go first: the release of a TID must not overtake its last requests.
    fn resume_queues(&mut self) -> Output {
        for kind in [Kind::Offload, Kind::Control] {
            let queues = self
                .sge
                .egress
                .iter()
                .filter(|(_, queue)| queue.kind == kind);
            for id in queues.map(|(id, _)| *id).collect::<Vec<_>>() {
                let result = self.serve_queue(id);
                self.log.check(result);
            }
        }
        DONE
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Output {
        if self.choose(name, value)? {
            return DONE;
        }
        match name {
            "split" if value == "off" => self.script.split = None,
            "split" => {
                let size = NonZero::new(parse::number(value)?).ok_or("split cannot be 0 bytes")?;
                self.script.split = Some(size.get());
            }
            "srq-index" => self.script.hide_cached_buffer = !parse::switch(value)?,
            "rdma" => self.config.rdma = parse::switch(value)?,
            "fw-offload" => self.config.fw_offload = parse::switch(value)?,
            "l2t" => {
                self.config.l2t_entries =
                    parse::number::<u32>(value)?.clamp(2, self.config.profile.l2t_entries)
            }
            "tids" => {
                self.config.tids = parse::number::<u32>(value)?.clamp(4, self.config.sizes.tids)
            }
            "syn-timeout" => self.script.syn_timeout = Some(parse::milliseconds(value)?),
            "buffered-replies" => {
                let shares = [
                    ("on", Share::All),
                    ("some", Share::Some),
                    ("off", Share::None),
                ];
                self.sge.packing.buffered_replies = parse::name(&shares, value)?;
            }
            "trace" => self.log.trace_messages(parse::switch(value)?),
            "trace-doorbells" => self.log.trace_doorbells(parse::switch(value)?),
            "delay" => self.script.delay = parse::milliseconds(value)?,
            "confirm-delay" => self.script.confirm_delay = parse::milliseconds(value)?,
            "place-delay" => self.script.place_delay = parse::milliseconds(value)?,
            _ => {
                let names = "split srq-index delay confirm-delay place-delay trace \
                     trace-doorbells syn-timeout buffered-replies rdma fw-offload l2t tids";
                return Err(format!("{name} is none of: {names} {}", choose::NAMES));
            }
        }
        DONE
    }

    pub(super) fn tolerate(&mut self, words: &[&str]) -> Output {
        let rules: Parsed<_> = words
            .iter()
            .map(|word| parse::name(&Rule::NAMES, word))
            .collect();
        self.log.tolerate(rules?);
        DONE
    }

    pub(super) fn defer(&mut self, bytes: &str, command: &[&str]) -> Output {
        let due = self.rdma.placed.saturating_add(parse::number(bytes)?);
        self.script.triggers.push((due, command.join(" ")));
        DONE
    }

    pub(super) fn reset_script(&mut self) -> Output {
        self.script.clear();
        self.sge.choices = self.preset_choices;
        self.rdma.corrupt_after = None;
        self.land(None);
        self.switch.pipe.end_stalls();
        for port in 0..self.config.profile.ports {
            self.set_link(port, true);
        }
        self.offload().confirm_now(Stop::is_held, false);
        self.offload().confirm_now(|_| true, true);
        self.end_chaos();
        self.log.trace_messages(true);
        self.sge.packing.buffered_replies = self.config.profile.buffered_replies;
        self.drop_doorbells(0);
        self.fill_doorbell_fifo(false);
        self.resume_queues()?;
        self.log.tolerate(HashSet::new());
        DONE
    }
}
