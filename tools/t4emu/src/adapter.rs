// SPDX-License-Identifier: GPL-2.0

//! The device: what it does when the guest reads and writes it.

mod doorbell;
mod mailbox;
mod meters;
mod nic;
mod outbox;
mod params;
mod registers;
mod requests;

use std::time::Instant;

use self::doorbell::Doorbells;
use self::meters::Meters;
use self::nic::Port;
pub(crate) use self::outbox::Letter;
use self::outbox::Outbox;
use self::registers::Registers;
use crate::chaos::Chaos;
use crate::chip::Traits;
use crate::log::Log;
use crate::net::Network;
use crate::net::switch::Switch;
use crate::offload::Tables;
use crate::pci::ConfigSpace;
use crate::profile::Config;
use crate::rdma::Rdma;
use crate::script::Script;
use crate::sge::Sge;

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
    pub(crate) chip: &'static Traits,
    pub(crate) log: Log,
    pub(crate) sge: Sge,
    pub(crate) switch: Switch,
    pub(crate) tables: Tables,
    pub(crate) rdma: Rdma,
    pub(crate) script: Script,
    pub(crate) meters: Meters,
    pub(crate) outbox: Outbox,
    pub(crate) chaos: Option<Chaos>,
    pci: ConfigSpace,
    registers: Registers,
    doorbells: Doorbells,
    ports: Vec<Port>,
    /// Something has happened that may have left the networks with work.
    stirred: bool,
}

impl Adapter {
    pub fn new(config: Config, log: Log, wire: Option<Box<dyn Network>>) -> Self {
        let chip = config.chip.traits();
        Self {
            config,
            chip,
            sge: Sge::new(log.clone(), config.profile),
            log,
            switch: Switch::new(&config, wire),
            tables: Tables::new(&config),
            rdma: Rdma::new(&config),
            script: Script::default(),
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

    /// A reset of the PCI function.
    pub fn reset(&mut self) {
        self.registers = Registers::new(&self.config);
        self.restart_firmware();
    }

    /// Forgets all that a driver has set up.
    fn restart_firmware(&mut self) {
        for stream in std::mem::replace(&mut self.tables, Tables::new(&self.config)).streams() {
            self.switch.release(stream, true);
        }
        self.switch.macs = Switch::factory_macs(&self.config);
        self.sge.egress.clear();
        self.sge.ingress.clear();
        self.sge.packing.wraps = false;
        self.sge.memory.card.fill(0);
        self.rdma = Rdma::new(&self.config);
        self.outbox = Outbox::default();
        self.chaos = None;
        self.doorbells = Doorbells::default();
        self.ports.fill(Port::default());
        self.registers.enable_sge();
        self.update_dma();
    }

    /// DMA needs a bus master and an enabled SGE. No QP survives a time without it.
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

    /// A write by the guest. All that follows from it is done when this returns.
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
            self.take_event(link, event);
            self.run_triggers();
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
