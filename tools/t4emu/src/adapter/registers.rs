// SPDX-License-Identifier: GPL-2.0

//! BAR0. A register that is not named here reads as what was last written, or zero.

use std::collections::HashMap;

use super::Adapter;
use crate::bytes::{Fields, bit, bits};
use crate::profile::{Config, EGRESS_CONTEXTS, FIRMWARE_VERSION, FUNCTION, MTUS};
use crate::rules::Result;

const SGE_CONTROL: usize = 0x1008;
const SGE_HOST_PAGE_SIZE: usize = 0x100c;
const SGE_EGRESS_QUEUES_PER_PAGE: usize = 0x1010;
const SGE_INT_CAUSE1: usize = 0x1024;
pub const SGE_INT_CAUSE3: usize = 0x103c;
const SGE_FL_BUFFER_SIZE0: usize = 0x1044;
const SGE_DBQ_CTXT_BADDR: usize = 0x1084;
const SGE_TIMESTAMP_LO: usize = 0x1098;
const SGE_TIMESTAMP_HI: usize = 0x109c;
const SGE_DBFIFO_STATUS: usize = 0x10a4;
pub const SGE_DROPPED_DOORBELL: usize = 0x10ac;
const SGE_INGRESS_QUEUES_PER_PAGE: usize = 0x10f4;
const PCIE_MEM_ACCESS_OFFSET0: usize = 0x306c;
const MA_EDRAM0_BAR: usize = 0x77c0;
const MA_EDRAM1_BAR: usize = 0x77c4;
const MA_EXT_MEMORY_BAR: usize = 0x77c8;
const MA_TARGET_MEM_ENABLE: usize = 0x77d8;
const TP_MTU_TABLE: usize = 0x7de4;
const MPS_CMN_CTL: usize = 0x9000;
const SF_DATA: usize = 0x193f8;
const SF_OP: usize = 0x193fc;
const PL_WHOAMI: usize = 0x19400;
const PL_INT_CAUSE: usize = 0x1940c;
const PL_INT_ENABLE: usize = 0x19410;
const LE_DB_CONFIG: usize = 0x19c04;
const LE_DB_ACTIVE_TABLE_START_INDEX: usize = 0x19c10;
const KERNEL_DOORBELL: usize = 0x1b000;
const KERNEL_GTS: usize = 0x1b004;
const MEMORY_WINDOW: usize = 0x1b800;
const MEMORY_WINDOW_END: usize = 0x1c000;
const MAILBOX_DATA: usize = 0x1f240;
const MAILBOX_CONTROL: usize = 0x1f280;

const OWNER_FIRMWARE: u32 = 1;
const OWNER_DRIVER: u32 = 2;
const MESSAGE_VALID: u32 = 8;

/// In SGE_CONTROL.
const GLOBAL_ENABLE: u32 = 1;
/// In SGE_CONTROL: a status page has 128 bytes, and not 64.
const EGRSTATUSPAGESIZE: u32 = 17;
/// In PL_INT_CAUSE.
const SGE_INTERRUPT: u32 = 1 << 26;
/// The MSI-X vector for errors and other interrupts that come from no queue.
const SLOW_VECTOR: u32 = 0;
const EGRESS_CONTEXT_SIZE: usize = 24;

/// Repeats `value` in a register that has four bits for each PCI function.
fn for_each_function(value: u32) -> u32 {
    value * 0x1111_1111
}

pub struct Registers {
    values: HashMap<usize, u32>,
    /// The serial flash's last command, and the address that it has reached.
    flash: (u8, u32),
}

impl Registers {
    pub fn new(config: &Config) -> Self {
        let chip = config.chip.traits();
        let status_page = u32::from(config.status_page == 128) << EGRSTATUSPAGESIZE;
        let external_mib = (config.sizes.card_memory() >> 20) - 2;
        let values = HashMap::from([
            (PL_WHOAMI, FUNCTION << chip.function_shift),
            (PL_INT_ENABLE, SGE_INTERRUPT),
            // CPLs apart from their frames, two bytes before each frame, 64-byte padding.
            (SGE_CONTROL, 0x4_0810 | status_page | GLOBAL_ENABLE),
            (
                SGE_HOST_PAGE_SIZE,
                for_each_function((config.page_size >> 10).ilog2()),
            ),
            (SGE_FL_BUFFER_SIZE0, config.page_size as u32),
            (SGE_FL_BUFFER_SIZE0 + 8, 2048),
            (SGE_FL_BUFFER_SIZE0 + 12, 9216),
            (SGE_DBQ_CTXT_BADDR, EGRESS_CONTEXTS.start),
            // The three memories, as a base and a size in MiB.
            (MA_EDRAM0_BAR, 1),
            (MA_EDRAM1_BAR, (1 << 16) | 1),
            (MA_EXT_MEMORY_BAR, (2 << 16) | external_mib),
            (MA_TARGET_MEM_ENABLE, 0b111),
            (MPS_CMN_CTL, config.profile.ports.ilog2()),
            (LE_DB_ACTIVE_TABLE_START_INDEX, config.profile.tid_base),
            // IPv6 addresses are looked up through the CLIP table.
            (LE_DB_CONFIG, 1 << 17),
            (MAILBOX_CONTROL, OWNER_DRIVER),
        ]);
        let mut registers = Self {
            values,
            flash: (0, 0),
        };
        registers.set_queues_per_page(config.usual_queues_per_page_log());
        registers
    }

    pub fn set_queues_per_page(&mut self, log: u32) {
        self.set(SGE_EGRESS_QUEUES_PER_PAGE, for_each_function(log));
        self.set(SGE_INGRESS_QUEUES_PER_PAGE, for_each_function(log));
    }

    pub fn get(&self, at: usize) -> u32 {
        self.values.get(&at).copied().unwrap_or(0)
    }

    pub fn set(&mut self, at: usize, value: u32) {
        self.values.insert(at, value);
    }

    pub fn sge_is_enabled(&self) -> bool {
        self.get(SGE_CONTROL) & GLOBAL_ENABLE != 0
    }

    pub fn enable_sge(&mut self) {
        self.set(SGE_CONTROL, self.get(SGE_CONTROL) | GLOBAL_ENABLE);
    }

    /// The flash holds nothing but the firmware's version.
    fn operate_flash(&mut self, operation: u32) {
        const READ_ID: u8 = 0x9f;
        const READ_DATA: u8 = 0x0b;
        const FLASH_ID: u32 = 0x15_0201;
        const VERSION_ADDRESS: u32 = 0x8_0004;

        let writes = bit(operation, 0);
        let whole_word = bits(operation, 1, 2) == 3;
        let data = self.get(SF_DATA);
        match self.flash {
            _ if writes => self.flash = (data as u8, data.swap_bytes() & 0xff_ffff),
            (READ_ID, _) => self.set(SF_DATA, FLASH_ID),
            (READ_DATA, address) if whole_word => {
                self.set(
                    SF_DATA,
                    if address == VERSION_ADDRESS {
                        FIRMWARE_VERSION
                    } else {
                        0
                    },
                );
                self.flash.1 += 4;
            }
            _ => {}
        }
    }

    /// The mailbox holds big-endian 64-bit words as little-endian registers, so each word has
    /// its halves swapped.
    fn mailbox_words() -> impl Iterator<Item = usize> {
        (0..16).map(|index| MAILBOX_DATA + (index ^ 1) * 4)
    }
}

impl Adapter {
    pub(super) fn read_register(&mut self, at: usize) -> u32 {
        match at {
            SGE_TIMESTAMP_LO => self.sge.timestamp() as u32,
            SGE_TIMESTAMP_HI => (self.sge.timestamp() >> 32) as u32,
            SGE_DBFIFO_STATUS => self.doorbells.fifo_count(),
            MEMORY_WINDOW..MEMORY_WINDOW_END => {
                let size = MEMORY_WINDOW_END - MEMORY_WINDOW;
                let base = self.registers.get(PCIE_MEM_ACCESS_OFFSET0) as usize / size * size;
                u32::from_le_bytes(self.read_card(base + at - MEMORY_WINDOW))
            }
            _ => self.registers.get(at),
        }
    }

    fn read_card(&self, address: usize) -> [u8; 4] {
        if !EGRESS_CONTEXTS.contains(&(address as u32)) {
            return self.sge.memory.card.array(address);
        }
        // Of an egress queue's context, only the word with cidx and pidx is emulated.
        let offset = address - EGRESS_CONTEXTS.start as usize;
        let queue = self
            .sge
            .egress
            .get(&((offset / EGRESS_CONTEXT_SIZE) as u32));
        let indices = queue.map_or(0, |queue| {
            (u64::from(queue.cidx()) << 25) | (u64::from(queue.pidx()) << 9)
        });
        [[0; 8], indices.to_be_bytes()]
            .concat()
            .array(offset % EGRESS_CONTEXT_SIZE)
    }

    pub(super) fn write_register(&mut self, at: usize, value: u32) -> Result {
        let registers = &mut self.registers;
        match at {
            KERNEL_DOORBELL => return self.write_kernel_doorbell(at, value),
            KERNEL_GTS => return self.write_kernel_gts(at, value),
            MAILBOX_CONTROL if value & 3 == OWNER_FIRMWARE => self.run_mailbox(),
            MAILBOX_CONTROL => registers.set(at, OWNER_DRIVER),
            SGE_CONTROL => {
                registers.set(at, value);
                self.update_dma();
            }
            SF_OP => registers.operate_flash(value),
            TP_MTU_TABLE => registers.set(at, MTUS[value as usize % MTUS.len()].into()),
            SGE_INT_CAUSE1 | SGE_INT_CAUSE3 => registers.set(at, registers.get(at) & !value),
            PL_INT_CAUSE => {
                registers.set(at, registers.get(at) & !value);
                // Interrupt again if a cause was set while the driver's handler ran.
                self.raise_sge_interrupt(SGE_INT_CAUSE3, 0);
            }
            _ => registers.set(at, value),
        }
        Ok(())
    }

    fn run_mailbox(&mut self) {
        let words = Registers::mailbox_words().map(|at| self.registers.get(at));
        let mut command: Vec<u8> = words.flat_map(u32::to_be_bytes).collect();
        self.run_command(&mut command);
        for (at, word) in Registers::mailbox_words().zip(command.chunks(4)) {
            self.registers.set(at, word.be32(0));
        }
        self.registers
            .set(MAILBOX_CONTROL, MESSAGE_VALID | OWNER_DRIVER);
    }

    /// Adds `causes` to one of the SGE's cause registers, and interrupts if it holds any.
    pub(super) fn raise_sge_interrupt(&mut self, register: usize, causes: u32) {
        let causes = self.registers.get(register) | causes;
        if causes != 0 {
            self.registers.set(register, causes);
            self.registers.set(PL_INT_CAUSE, SGE_INTERRUPT);
            self.sge.vectors.raise(SLOW_VECTOR);
        }
    }

    /// Reports a parity error, which cxgb4 treats as fatal. DMA goes on until the driver stops it.
    pub(crate) fn fail_fatally(&mut self) {
        self.raise_sge_interrupt(SGE_INT_CAUSE1, 1);
    }
}
