// SPDX-License-Identifier: GPL-2.0

//! The `chaos` commands.

use std::time::Instant;

use super::{DONE, Output, parse};
use crate::adapter::Adapter;
use crate::chaos::{Chaos, Fault, Settings, Shot, Volley};
use crate::tables::Connection;

const NO_CHAOS: &str = "there has been no chaos since the last reset";

impl Adapter {
    pub(super) fn begin_chaos(&mut self, seed: &str, options: &[&str]) -> Output {
        let mut settings = Settings {
            seed: parse::number(seed)?,
            one_in: 32,
            bulk: 0,
            rate: 10_000,
        };
        for option in options {
            match option.split_once('=') {
                Some(("one-in", value)) => settings.one_in = parse::number(value)?,
                Some(("bulk", value)) => settings.bulk = parse::number(value)?,
                Some(("rate", value)) => settings.rate = parse::number(value)?,
                _ => return Err(format!("{option} is no option of chaos")),
            }
        }
        if settings.one_in == 0 || settings.rate == 0 {
            return Err("one-in and rate cannot be 0".into());
        }
        if self.chaos.is_some() {
            return Err("the last chaos has not been reset".into());
        }
        let misnumbered = self.rdma.misnumbered;
        self.chaos = Some(Chaos::new(
            settings,
            &self.sge,
            &mut self.tables,
            misnumbered,
        ));
        DONE
    }

    pub(super) fn aim(&mut self, shot: &str, id: &str, count: &str) -> Output {
        let volley = Volley {
            shot: parse::name(Shot::NAMES, shot)?,
            id: parse::number(id)?,
            left: parse::number(count)?,
            queue: self.rdma_queue()?,
            chip: self.chip,
            next: Instant::now(),
        };
        if !self.chaos.as_mut().ok_or(NO_CHAOS)?.aim(volley) {
            return Err("the chaos is off, or the last volley is unfinished".into());
        }
        DONE
    }

    pub(super) fn aiming(&self) -> Output {
        let chaos = self.chaos.as_ref().ok_or(NO_CHAOS)?;
        Ok(vec![chaos.aiming(&self.sge).to_string()])
    }

    pub(super) fn calm_down(&mut self) -> Output {
        self.chaos
            .as_mut()
            .ok_or(NO_CHAOS)?
            .calm_down(&mut self.sge);
        DONE
    }

    pub(super) fn chaos_counts(&self) -> Output {
        let chaos = self.chaos.as_ref().ok_or(NO_CHAOS)?;
        let count = |fault: Fault| {
            let in_place = self.rdma.misnumbered - chaos.misnumbered_before;
            let in_place = if fault == Fault::WrongIndex {
                in_place
            } else {
                0
            };
            chaos.faults.get(&fault).unwrap_or(&0) + in_place
        };
        let mut rows: Vec<_> = Fault::NAMES
            .iter()
            .map(|(name, it)| (*name, count(*it)))
            .collect();
        rows.extend([
            ("total", rows.iter().map(|(_, count)| count).sum()),
            ("left", chaos.left()),
            ("hits", chaos.hits),
            ("excused", chaos.excused),
            ("orphans", self.orphans().len() as u64),
        ]);
        Ok(rows
            .iter()
            .map(|(name, count)| format!("{name} {count}"))
            .collect())
    }

    /// Whether the driver may never have learnt of a connection, having believed a forged answer
    /// to its open. Once a request has named the TID, the driver knows it and must release it.
    pub(super) fn is_orphan(&self, connection: &Connection) -> bool {
        let answers_an_open = connection.active || self.config.fw_offload;
        self.chaos.is_some() && answers_an_open && !connection.known
    }

    pub(super) fn orphans(&self) -> Vec<u32> {
        let connections = self.tables.connections.iter();
        let orphans = connections.filter(|(_, connection)| self.is_orphan(connection));
        orphans.map(|(tid, _)| *tid).collect()
    }

    /// Ends the chaos, frees the TIDs that the driver never learnt of, and enforces every rule
    /// again.
    pub(super) fn end_chaos(&mut self) {
        let orphans = self.orphans();
        if let Some(mut chaos) = self.chaos.take() {
            chaos.calm_down(&mut self.sge);
        }
        orphans
            .into_iter()
            .for_each(|tid| self.offload().write_off(tid));
        self.tables.reserved.clear();
    }
}
