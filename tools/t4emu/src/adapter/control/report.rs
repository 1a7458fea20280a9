// SPDX-License-Identifier: GPL-2.0

//! Commands that report the adapter's state and change nothing.

use super::{Output, parse};
use crate::adapter::Adapter;
use crate::script::{Ask, Tell};
use crate::sge::{Kind, Role};
use crate::tables::Stop;

impl Adapter {
    pub(super) fn count(&mut self, what: &str) -> Output {
        let count = match what {
            "bytes" => self.rdma.placed,
            "mmio" => self.meters.reads + self.meters.writes,
            "mmio-reads" => self.meters.reads,
            "messages" => self.meters.messages,
            "replies" => self.meters.replies,
            "mappings" => self.sge.memory.host.mappings() as u64,
            "dropped" => self.dropped_doorbells(),
            _ => self.script.tally(parse::name(Ask::NAMES, what)?).seen,
        };
        Ok(vec![count.to_string()])
    }

    pub(super) fn time(&self) -> Output {
        let (busy, wall) = self.meters.times().ok_or("/proc/self/stat is unreadable")?;
        Ok(vec![
            format!("busy {}", busy.as_millis()),
            format!("wall {}", wall.as_millis()),
        ])
    }

    /// The queue is numbered as the driver numbers it: from 0, among those of its kind.
    pub(super) fn last_queue(&mut self, kind: &str) -> Output {
        let id = self.script.tally(parse::name(Ask::NAMES, kind)?).last_queue;
        let found = id.and_then(|id| Some((id, self.sge.egress.get(&id)?.kind)));
        let (id, kind) = found.ok_or_else(|| format!("no queue has carried {kind}"))?;
        let index = self
            .sge
            .egress
            .range(..id)
            .filter(|(_, queue)| queue.kind == kind)
            .count();
        Ok(vec![format!(
            "{} {index}",
            if kind == Kind::Control {
                "ctrl"
            } else {
                "ofld"
            }
        )])
    }

    pub(super) fn pending(&mut self, kind: &str) -> Output {
        Ok(vec![
            self.script
                .tally(parse::name(Ask::NAMES, kind)?)
                .pending
                .len()
                .to_string(),
        ])
    }

    pub(super) fn held(&self, kind: &str) -> Output {
        let tell = parse::name(Tell::NAMES, kind)?;
        let stops = self.tables.stops.iter().filter(|stop| stop.is_held());
        let messages = self.script.held.iter().map(|held| held.tell);
        let held = messages.chain(stops.map(Stop::tell));
        Ok(vec![held.filter(|held| *held == tell).count().to_string()])
    }

    pub(super) fn connections(&self) -> Vec<String> {
        let connections = self.tables.connections.iter();
        let rows = connections
            .filter(|(_, it)| !self.is_orphan(it))
            .map(|(tid, connection)| {
                let side = if connection.active {
                    "active"
                } else {
                    "passive"
                };
                let state = connection.state_name();
                let tuple = connection.tuple;
                let qp = connection
                    .running_qp()
                    .map_or(String::new(), |qp| format!(" qp {}", qp.id()));
                format!(
                    "tid {tid} {side} {state} {} {}{qp}",
                    tuple.local, tuple.peer
                )
            });
        rows.collect()
    }

    pub(super) fn listeners(&self) -> Vec<String> {
        let listeners = self.tables.listeners.iter();
        listeners
            .map(|(stid, listener)| format!("listener {stid} {}", listener.address))
            .collect()
    }

    pub(super) fn leaks(&self) -> Vec<String> {
        let qps = self
            .tables
            .connections
            .values()
            .filter_map(|connection| connection.running_qp());
        let cqs = self
            .sge
            .ingress
            .iter()
            .filter(|(_, queue)| queue.role == Role::Completion);
        let mut rows = [self.connections(), self.listeners()].concat();
        rows.extend(qps.map(|qp| format!("qp {}", qp.id())));
        rows.extend(cqs.map(|(id, _)| format!("cq {id}")));
        rows.extend(
            self.rdma
                .shared_queues
                .keys()
                .map(|index| format!("srq {index}")),
        );
        rows.extend(
            self.rdma
                .stags
                .iter()
                .map(|index| format!("stag {:#x}", index << 8)),
        );
        rows
    }
}
