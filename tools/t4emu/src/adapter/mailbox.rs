// SPDX-License-Identifier: GPL-2.0

//! The firmware's mailbox commands. A reply overwrites its command.

use std::net::Ipv6Addr;

use super::Adapter;
use crate::bytes::{Fields, bit, bits, put};
use crate::cpl::retval;
use crate::profile::FUNCTION;
use crate::rules::{Violation, violation};
use crate::sge::{Ingress, Kind, Location, Role, Target};

const LDST: u8 = 0x01;
const RESET: u8 = 0x03;
const HELLO: u8 = 0x04;
const BYE: u8 = 0x05;
const INITIALIZE: u8 = 0x06;
const CAPS_CONFIG: u8 = 0x07;
const PARAMS: u8 = 0x08;
const PFVF: u8 = 0x09;
const IQ: u8 = 0x10;
const EQ_ETH: u8 = 0x12;
const EQ_CTRL: u8 = 0x13;
const VI: u8 = 0x14;
const VI_MAC: u8 = 0x15;
const VI_RXMODE: u8 = 0x16;
const VI_ENABLE: u8 = 0x17;
const PORT: u8 = 0x1b;
const RSS_IND_TBL: u8 = 0x20;
const EQ_OFLD: u8 = 0x21;
const RSS_VI_CONFIG: u8 = 0x23;
const DEVLOG: u8 = 0x25;
const CLIP_ENTRY: u8 = 0x28;
const PTP: u8 = 0x3e;

/// In a command's first word.
pub const WRITE: u32 = 21;
/// In its second.
pub const ALLOC: u32 = 31;
const FREE: u32 = 30;

/// Why a command has failed.
pub enum Refusal {
    Retval(u8),
    Broken(Violation),
}

impl From<Violation> for Refusal {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}

pub type Reply<T = ()> = Result<T, Refusal>;

pub const INVALID: Refusal = Refusal::Retval(retval::EINVAL);
const EXHAUSTED: Refusal = Refusal::Retval(retval::ENOMEM);

pub fn put16(command: &mut [u8], at: usize, value: u16) {
    put(command, at, &value.to_be_bytes());
}

pub fn put32(command: &mut [u8], at: usize, value: u32) {
    put(command, at, &value.to_be_bytes());
}

impl Adapter {
    pub(super) fn run_command(&mut self, command: &mut [u8]) {
        self.stirred = true;
        command[6] = match self.dispatch_command(command) {
            Ok(()) => retval::SUCCESS,
            Err(Refusal::Retval(retval)) => retval,
            Err(Refusal::Broken(violation)) => {
                self.log.complain(&violation);
                retval::EINVAL
            }
        };
    }

    fn dispatch_command(&mut self, command: &mut [u8]) -> Reply {
        match command[0] {
            HELLO => {
                const INITIALISED: u32 = 1 << 30;
                self.restart_firmware();
                // cxgb4 refuses more queues than a page has segments, but looks only before HELLO.
                let log = self.config.queues_per_page_log();
                self.registers.set_queues_per_page(log);
                put32(command, 8, INITIALISED | (FUNCTION << 24));
            }
            BYE => {
                let log = self.config.usual_queues_per_page_log();
                self.registers.set_queues_per_page(log);
            }
            RESET => self.restart_firmware(),
            LDST => self.load(command),
            CAPS_CONFIG => {
                // NIC, TCP offload, and both kinds of RDMA.
                put16(command, 24, 1);
                put16(command, 26, 1);
                put16(command, 28, if self.config.rdma { 3 } else { 0 });
            }
            PFVF => {
                // Interrupt queues; ports and egress queues; interfaces and MAC filters; and
                // Ethernet and control queues.
                put32(command, 8, 64 << 20);
                put32(command, 12, (self.port_mask() << 20) | 128);
                put32(command, 16, (4 << 16) | 64);
                put32(command, 20, 32);
            }
            PARAMS => self.params(command)?,
            IQ => self.ingress_command(command)?,
            EQ_ETH => self.egress_command(command, Kind::Ethernet)?,
            EQ_CTRL => self.egress_command(command, Kind::Control)?,
            EQ_OFLD => self.egress_command(command, Kind::Offload)?,
            VI => self.interface_command(command)?,
            VI_MAC => self.mac_command(command)?,
            VI_ENABLE => self.enable_command(command)?,
            RSS_VI_CONFIG => self.rss_command(command)?,
            PORT => self.port_command(command)?,
            CLIP_ENTRY => self.clip_command(command)?,
            INITIALIZE | VI_RXMODE | RSS_IND_TBL | DEVLOG | PTP => {}
            other => {
                self.log
                    .note(&format!("mailbox command {other:#x} is not emulated"));
                return Err(Refusal::Retval(retval::ENOSYS));
            }
        }
        Ok(())
    }

    /// Reads one of the firmware's address spaces. The others hold zeros.
    fn load(&self, command: &mut [u8]) {
        const TP_MIB: u8 = 0x12;
        const PCI_CONFIG: u8 = 0x29;
        match command[3] {
            TP_MIB => put32(command, 12, self.counter(command.be32(8))),
            PCI_CONFIG => {
                let at = usize::from(command[10]);
                put32(command, 16, self.pci.dword(at));
            }
            _ => {}
        }
    }

    fn counter(&self, index: u32) -> u32 {
        const PER_IP_VERSION: u32 = 0x20;
        let version = (index / PER_IP_VERSION) as usize;
        let Some(counters) = self.switch.counters.get(version) else {
            return 0;
        };
        let retransmissions = self.sge.choices.retransmissions[version];
        match index % PER_IP_VERSION {
            0x0c => counters.resets as u32,
            0x10 => (counters.received >> 32) as u32,
            0x11 => counters.received as u32,
            0x12 => (counters.sent >> 32) as u32,
            0x13 => counters.sent as u32,
            0x14 => (retransmissions >> 32) as u32,
            0x15 => retransmissions as u32,
            _ => 0,
        }
    }

    fn ingress_command(&mut self, command: &mut [u8]) -> Reply {
        const OFFLOAD_TYPE: u32 = 2;
        if bit(command.be32(4), FREE) {
            self.free_ingress(command.be16(10).into());
        }
        if !bit(command.be32(4), ALLOC) {
            return Ok(());
        }

        let flags = command.be32(16);
        let role = match bits(command.be32(32), 24, 2) {
            _ if bit(flags, 28) => Role::Events,
            OFFLOAD_TYPE => Role::Offload,
            _ => Role::Nic,
        };
        let index = bits(flags, 0, 12);
        let target = if bit(flags, 15) {
            Target::Queue(index)
        } else {
            Target::Vector(index)
        };
        let size_code = bits(command.be16(20), 0, 2);
        let size = command.be16(22);
        let queue = Ingress::new(role, command.be64(24), size, size_code, target)?;
        let id = self.sge.add_ingress(queue).ok_or(EXHAUSTED)?;
        put16(command, 8, id as u16);
        put16(command, 10, id as u16);

        if command.be16(38) != 0 {
            let base = Location::Host(command.be64(40));
            let list = self
                .sge
                .new_egress(Kind::FreeList(id), base, command.be16(38), id)?;
            let list = self.sge.add_egress(list).ok_or(EXHAUSTED)?;
            self.sge.ingress_mut(id)?.free_list = Some(list);
            put16(command, 12, list as u16);
        }
        Ok(())
    }

    fn free_ingress(&mut self, id: u32) {
        let Some(queue) = self.sge.ingress.remove(&id) else {
            return;
        };
        if let Some(list) = queue.free_list {
            self.sge.egress.remove(&list);
        }
        self.script.held.retain(|held| held.queue != id);
    }

    fn egress_command(&mut self, command: &mut [u8], kind: Kind) -> Reply {
        if bit(command.be32(4), FREE) {
            let id = bits(command.be32(8), 0, 20);
            self.sge
                .egress
                .remove(&id)
                .ok_or_else(|| violation!(Queue, "{id} is freed twice"))?;
        }
        if bit(command.be32(4), ALLOC) {
            let base = Location::Host(command.be64(24));
            let size = command.be16(22);
            let updates = command.be16(18).into();
            let mut queue = self.sge.new_egress(kind, base, size, updates)?;
            queue.replies = bits(command.be32(8), 20, 12);
            let id = self.sge.add_egress(queue).ok_or(EXHAUSTED)?;
            put32(command, 8, id);
            put32(command, 12, id);
        }
        Ok(())
    }

    fn clip_command(&mut self, command: &[u8]) -> Reply {
        let address = Ipv6Addr::from(command.array(8));
        let clip = &mut self.tables.clip;
        if !bit(command.be32(4), ALLOC) {
            return clip.remove(&address).then_some(()).ok_or(INVALID);
        }
        if clip.len() == self.config.profile.clip_entries as usize {
            return Err(EXHAUSTED);
        }
        clip.insert(address);
        Ok(())
    }
}
