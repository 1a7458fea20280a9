// SPDX-License-Identifier: GPL-2.0

//! Commands that inject aborts, errors, CPLs and frames.

use std::net::SocketAddr;

use super::parse::{self, Parsed};
use super::{DONE, Output};
use crate::adapter::Adapter;
use crate::chip::DoorbellLoss;
use crate::cpl;
use crate::net::packet::Syn;
use crate::net::switch::Link;
use crate::net::{Route, Tuple};
use crate::rdma::cqe::{Cqe, opcode};
use crate::rdma::{Context, Qp};
use crate::rules;
use crate::sge::{Delivery, Role};
use crate::tables::Connection;

/// The sender of made-up SYNs.
const STRANGER: [u8; 6] = [0x02, 0, 0, 0, 0, 0xfe];

impl Adapter {
    /// The TIDs of the connections that `which` names, among those that are `fit`.
    pub(super) fn select(
        &self,
        which: &str,
        fit: impl Fn(&Connection) -> bool,
    ) -> Parsed<Vec<u32>> {
        let number = parse::number::<u32>(which.strip_prefix("qp:").unwrap_or(which)).ok();
        let chosen = |tid: u32, connection: &Connection| match which {
            "all" => connection.is_established(),
            "active" => connection.is_established() && connection.active,
            "passive" => connection.is_established() && !connection.active,
            _ if which.starts_with("qp:") => connection
                .running_qp()
                .is_some_and(|qp| Some(qp.id()) == number),
            _ => Some(tid) == number,
        };
        let connections = self.tables.connections.iter();
        let connections =
            connections.filter(|(tid, connection)| chosen(**tid, connection) && fit(connection));
        let tids: Vec<u32> = connections.map(|(tid, _)| *tid).collect();
        if tids.is_empty() {
            Err(format!(
                "{which} names no connection in a state that this command needs"
            ))
        } else {
            Ok(tids)
        }
    }

    fn for_each_connection(
        &mut self,
        tids: Vec<u32>,
        action: impl Fn(&mut Self, u32) -> rules::Result,
    ) -> Output {
        tids.into_iter()
            .try_for_each(|tid| action(self, tid))
            .map_err(|error| error.to_string())?;
        DONE
    }

    pub(super) fn for_each_qp<T>(
        &mut self,
        which: &str,
        action: impl Fn(&mut Qp, &mut Context<'_>) -> T,
    ) -> Parsed<Vec<T>> {
        let tids = self.select(which, |connection| connection.running_qp().is_some())?;
        Ok(tids
            .into_iter()
            .filter_map(|tid| self.offload().with_qp(tid, &action))
            .collect())
    }

    pub(super) fn inject_abort(&mut self, which: &str, status: &str) -> Output {
        let tids = self.select(which, |_| true)?;
        let status = parse::cpl_status(status)?;
        self.for_each_connection(tids, |adapter, tid| adapter.offload().abort(tid, status))
    }

    pub(super) fn inject_close(&mut self, which: &str) -> Output {
        let tids = self.select(which, Connection::is_established)?;
        self.for_each_connection(tids, |adapter, tid| adapter.offload().take_peer_close(tid))
    }

    pub(super) fn inject_data(&mut self, which: &str, hex: &str) -> Output {
        let tids = self.select(which, Connection::is_established)?;
        let bytes = parse::hex(hex)?;
        self.for_each_connection(tids, |adapter, tid| {
            adapter.offload().take_data(tid, &bytes)
        })
    }

    pub(super) fn inject_terminate(&mut self, which: &str, hex: &str) -> Output {
        let message = parse::hex(hex)?;
        self.for_each_qp(which, |qp, cx| qp.take_terminate(cx, &message))?;
        DONE
    }

    pub(super) fn inject_error(&mut self, which: &str, status: &str, detail: &[&str]) -> Output {
        let cqe = parse::error(status, detail)?;
        self.for_each_qp(which, |qp, cx| qp.raise(cx, cqe))?;
        DONE
    }

    pub(super) fn inject_cqe(&mut self, qpid: &str, status: &str, detail: &[&str]) -> Output {
        let cqe = parse::error(status, detail)?.encode(parse::number(qpid)?);
        self.sge.post(self.rdma_queue()?, cpl::async_error(&cqe));
        DONE
    }

    pub(super) fn corrupt(&mut self, offset: &str) -> Output {
        self.rdma.corrupt_after = Some(parse::number(offset)?);
        DONE
    }

    /// Overruns the CQ with TERMINATE CQEs, because a poll skips those and completes no WQE.
    pub(super) fn inject_overrun(&mut self, which: &str) -> Output {
        let overrun = |qp: &mut Qp, cx: &mut Context<'_>| {
            cx.sge.overrun(
                qp.receive_cq(),
                &Cqe::inbound(opcode::TERMINATE).encode(qp.id()),
            )
        };
        let results = self.for_each_qp(which, overrun)?.into_iter();
        results
            .collect::<rules::Result>()
            .map_err(|error| error.to_string())?;
        DONE
    }

    /// Makes each QP take a buffer from its SRQ, and prints that buffer's RQT index.
    pub(super) fn cache_buffers(&mut self, which: &str) -> Output {
        let cache = |qp: &mut Qp, cx: &mut Context<'_>| {
            qp.cache_buffer(cx).then(|| qp.cached_buffer().to_string())
        };
        let indices: Option<Vec<_>> = self.for_each_qp(which, cache)?.into_iter().collect();
        indices.ok_or_else(|| "the QP has no posted receive buffer to take".into())
    }

    pub(super) fn upset_doorbells(&mut self, action: &[&str]) -> Output {
        use DoorbellLoss::{Fifo, Latched};
        match (action, self.chip.doorbell_loss) {
            (["full"], Fifo) => self.fill_doorbell_fifo(true),
            (["empty"], Fifo) => self.fill_doorbell_fifo(false),
            (["drop"], Fifo | Latched) => self.drop_doorbells(1),
            (["drop", count], Fifo) => self.drop_doorbells(parse::number(count)?),
            _ => {
                return Err(format!(
                    "the doorbells of {} cannot do that",
                    self.chip.name
                ));
            }
        }
        DONE
    }

    pub(super) fn rdma_queue(&self) -> Parsed<u32> {
        self.sge
            .first_with_buffers(Role::Offload)
            .ok_or_else(|| "no RDMA driver is attached".into())
    }

    pub(super) fn inject_message(&mut self, count: &str, words: &[&str]) -> Output {
        let (entry, buffer) = match *words {
            [entry] => (parse::hex(entry)?, None),
            [entry, buffer] => (parse::hex(entry)?, Some(parse::hex(buffer)?)),
            _ => return Err("send takes an entry, and perhaps a buffer".into()),
        };
        let queue = self.rdma_queue()?;
        let count = parse::number::<u32>(count)?;
        let delivery = Delivery::forged(&entry, buffer.as_deref());
        if let Delivery::Frame { frame, .. } = &delivery {
            if let Some(syn) = Syn::parse(frame) {
                self.offload().remember_syn(Link::Wire, syn);
            }
        }
        (0..count).for_each(|_| self.sge.deliver(queue, delivery.clone()));
        DONE
    }

    pub(super) fn inject_frames(&mut self, count: &str, words: &[&str]) -> Output {
        let frames = words
            .iter()
            .map(|word| parse::hex(word))
            .collect::<Parsed<Vec<_>>>()?;
        for _ in 0..parse::number::<u32>(count)? {
            frames
                .iter()
                .for_each(|frame| self.receive_frame(Link::Wire, 0, frame.clone()));
        }
        DONE
    }

    /// Each SYN comes from the next port, and its sender never completes the handshake.
    pub(super) fn inject_syns(&mut self, from: &str, to: &str, options: &[&str]) -> Output {
        let address = |word: &str| {
            word.parse::<SocketAddr>()
                .map_err(|error| format!("{word}: {error}"))
        };
        let mut tuple = Tuple {
            local: address(from)?,
            peer: address(to)?,
        };
        if tuple.local.is_ipv4() != tuple.peer.is_ipv4() {
            return Err("the addresses are of different families".into());
        }
        let mut route = Route {
            port: 0,
            source: STRANGER,
            next_hop: STRANGER,
            vlan: None,
            tos: 0,
            mtu: 1500,
        };
        let mut count = 1u32;
        let mut ip_options = Vec::new();
        for option in options {
            match option.split_once('=') {
                Some(("count", value)) => count = parse::number(value)?,
                Some(("port", value)) => route.port = parse::number(value)?,
                Some(("vlan", value)) => route.vlan = Some(parse::number(value)?),
                Some(("tos", value)) => route.tos = parse::number(value)?,
                Some(("ip-options", value)) => ip_options = parse::hex(value)?,
                _ => return Err(format!("{option} is no option of syn")),
            }
        }
        if ip_options.len() % 4 != 0 || ip_options.len() > 40 {
            return Err("IP options are up to ten words of four bytes".into());
        }
        route.next_hop = *self
            .switch
            .macs
            .get(usize::from(route.port))
            .ok_or("there is no such port")?;

        for sequence in 0..count {
            let frame = Syn::build(
                tuple,
                &route,
                0x1234_0000u32.wrapping_add(sequence),
                &ip_options,
            );
            self.receive_frame(Link::Nowhere, route.port, frame);
            tuple
                .local
                .set_port(tuple.local.port().checked_add(1).unwrap_or(1));
        }
        DONE
    }
}
