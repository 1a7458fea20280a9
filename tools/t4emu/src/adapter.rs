// SPDX-License-Identifier: GPL-2.0

//! The device: what it does when the guest reads and writes it.

mod control;
mod doorbell;
mod mailbox;
mod nic;
mod params;
mod registers;
mod requests;

use std::time::Instant;

use self::doorbell::Doorbells;
use self::nic::Port;
use self::registers::Registers;
use crate::chaos::Chaos;
use crate::chip::Traits;
use crate::choices::Choices;
use crate::log::Log;
use crate::meters::Meters;
use crate::net::switch::Switch;
use crate::net::{Event, Network};
use crate::offload::{Offload, Outbox};
use crate::pci::ConfigSpace;
use crate::profile::Config;
use crate::rdma::Rdma;
use crate::script::Script;
use crate::sge::Sge;
use crate::tables::Tables;

/// A part of the device that the guest can address.
#[derive(Clone, Copy, Debug)]
pub enum Region {
    Config,
    /// BAR0.
    Registers,
    /// BAR2.
    Doorbells,
    Other,
}

impl Region {
    fn is_mmio(self) -> bool {
        matches!(self, Self::Registers | Self::Doorbells)
    }
}

/// One PCI function of the adapter, with its firmware.
pub struct Adapter {
    pub(crate) config: Config,
    chip: &'static Traits,
    pub(crate) log: Log,
    pub(crate) sge: Sge,
    pub(crate) switch: Switch,
    pub(crate) tables: Tables,
    rdma: Rdma,
    script: Script,
    /// The choices of the command line.
    preset_choices: Choices,
    meters: Meters,
    outbox: Outbox,
    chaos: Option<Chaos>,
    pci: ConfigSpace,
    registers: Registers,
    doorbells: Doorbells,
    ports: Vec<Port>,
    /// A doorbell or a mailbox command may have queued frames or data, so `settle` must run.
    stirred: bool,
}

impl Adapter {
    pub fn new(config: Config, log: Log, wire: Option<Box<dyn Network>>) -> Self {
        let chip = config.chip.traits();
        Self {
            config,
            chip,
            sge: Sge::new(log.clone(), &config),
            log,
            switch: Switch::new(&config, wire),
            tables: Tables::new(&config),
            rdma: Rdma::new(&config),
            script: Script::default(),
            preset_choices: Choices::default(),
            meters: Meters::new(),
            outbox: Outbox::default(),
            chaos: None,
            pci: ConfigSpace::new(chip, config.sizes, config.station),
            registers: Registers::new(&config),
            doorbells: Doorbells::default(),
            ports: vec![Port::default(); config.profile.ports.into()],
            stirred: false,
        }
    }

    pub(crate) fn offload(&mut self) -> Offload<'_> {
        Offload {
            config: &self.config,
            chip: self.chip,
            log: &self.log,
            sge: &mut self.sge,
            switch: &mut self.switch,
            tables: &mut self.tables,
            rdma: &mut self.rdma,
            script: &mut self.script,
            meters: &mut self.meters,
            outbox: &mut self.outbox,
            chaos: &mut self.chaos,
        }
    }

    /// A reset of the PCI function.
    pub fn reset(&mut self) {
        self.registers = Registers::new(&self.config);
        self.restart_firmware();
    }

    /// Drops every queue, connection and table entry that the driver has set up.
    fn restart_firmware(&mut self) {
        for stream in std::mem::replace(&mut self.tables, Tables::new(&self.config)).streams() {
            self.switch.release(stream, true);
        }
        self.switch.macs = Switch::factory_macs(&self.config);
        self.sge.egress.clear();
        self.sge.ingress.clear();
        self.sge.packing.wraps = false;
        self.sge.memory.clear_card();
        self.rdma = Rdma::new(&self.config);
        self.outbox = Outbox::default();
        self.chaos = None;
        self.doorbells = Doorbells::default();
        self.ports.fill(Port::default());
        self.registers.enable_sge();
        self.update_dma();
    }

    /// DMA needs a bus master and an enabled SGE. Losing either stops every QP for good.
    fn update_dma(&mut self) {
        self.sge.halted = !(self.pci.is_bus_master() && self.registers.sge_is_enabled());
        if self.sge.halted {
            let connections = self.tables.connections.values_mut();
            for qp in connections.filter_map(|connection| connection.qp.as_mut()) {
                qp.stop(&mut self.sge);
            }
        }
    }

    /// A read by the guest.
    pub fn read(&mut self, region: Region, offset: usize, data: &mut [u8]) {
        self.meters.reads += u64::from(region.is_mmio());
        match region {
            Region::Config => self.pci.read(offset, data),
            Region::Registers => {
                for (at, part) in (offset..).step_by(4).zip(data.chunks_mut(4)) {
                    let word = self.read_register(at & !3) >> (at % 4 * 8);
                    part.copy_from_slice(&word.to_le_bytes()[..part.len()]);
                }
            }
            Region::Doorbells => self.read_bar2(offset, data),
            Region::Other => data.fill(0),
        }
    }

    /// A write by the guest. The requests that it starts have been handled when this returns.
    pub fn write(&mut self, region: Region, offset: usize, data: &[u8]) {
        self.meters.writes += u64::from(region.is_mmio());
        match region {
            Region::Config => {
                self.pci.write(offset, data);
                self.update_dma();
            }
            Region::Registers => {
                for (at, word) in (offset..).step_by(4).zip(data.chunks_exact(4)) {
                    let word = u32::from_le_bytes(word.try_into().expect("it has four bytes"));
                    let result = self.write_register(at, word);
                    self.log.check(result);
                }
            }
            Region::Doorbells => {
                let result = self.write_bar2(offset, data);
                self.log.check(result);
            }
            Region::Other => {}
        }
        if std::mem::take(&mut self.stirred) {
            self.settle();
        }
    }

    /// Sends the messages that are due, and handles everything that the networks have to report.
    pub fn settle(&mut self) {
        self.send_due(Instant::now());
        while let Some((link, event)) = self.switch.poll() {
            match event {
                Event::Frame { port, frame } => self.receive_frame(link, port, frame),
                event => self.offload().take_event(event),
            }
            self.run_triggers();
        }
    }

    pub(crate) fn send_due(&mut self, now: Instant) {
        // Data that is due before a stop lands before it, however late this call is.
        while let Some(due) = self.tables.deadline().filter(|due| *due <= now) {
            self.land(Some(due));
            self.offload().confirm_due(due);
        }
        self.offload().send_due(now);
    }

    /// Handles the stream events that `t4ctl set place-delay` has delayed: those due by `now`, or
    /// with `None` all of them.
    fn land(&mut self, now: Option<Instant>) {
        while let Some(due) = now.or(self.tables.in_flight.deadline()) {
            let Some(event) = self.tables.in_flight.take_due(due) else {
                break;
            };
            if let Some(tid) = self.tables.tid_of(&event) {
                let result = self.tables.get(tid).map(|it| it.in_flight.pop_front());
                let result = result.and_then(|_| self.offload().take_stream_event(tid, event));
                self.log.check(result);
                self.run_triggers();
            }
        }
    }

    /// When [`Self::settle`] must next be called.
    pub fn deadline(&mut self) -> Option<Instant> {
        let chaos = self.chaos.as_ref().and_then(Chaos::deadline);
        let deadlines = [
            self.switch.deadline(),
            self.outbox.deadline(),
            self.tables.deadline(),
            chaos,
        ];
        deadlines.into_iter().flatten().min()
    }
}
