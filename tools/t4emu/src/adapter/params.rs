// SPDX-License-Identifier: GPL-2.0

//! The firmware's parameters. One that is not here is refused, as older firmware does.

use std::ops::Range;

use super::Adapter;
use super::mailbox::{INVALID, Reply, WRITE, put32};
use crate::bytes::{Fields, bit};
use crate::chip::Capability;
use crate::profile;

// The first byte of a key.
const DEVICE: u8 = 1;
const FUNCTION: u8 = 2;
const QUEUE: u8 = 4;

/// The chip's temperature in °C, its core's voltage in mV, and the highest temperature allowed.
/// Linux takes a temperature of 0 for a broken sensor, and then keeps asking.
const SENSORS: [u32; 3] = [55, 900, 125];

/// Reported as first = 1 and last = 0, from which the driver computes a size of 0.
const EMPTY: Range<u32> = 1..1;

impl Adapter {
    pub(super) fn params(&mut self, command: &mut [u8]) -> Reply {
        // The length field always claims seven parameters.
        for at in (8..command.len()).step_by(8) {
            let class = command[at];
            let name = command[at + 1];
            match class {
                0 => break,
                _ if bit(command.be32(0), WRITE) => {
                    self.set_param(class, name, command.be16(at + 2), command.be32(at + 4))?;
                }
                DEVICE => {
                    let value = self.device_param(name, command[at + 2]);
                    put32(command, at + 4, value.ok_or(INVALID)?);
                }
                FUNCTION => put32(command, at + 4, self.function_param(name).ok_or(INVALID)?),
                _ => return Err(INVALID),
            }
        }
        Ok(())
    }

    fn set_param(&mut self, class: u8, name: u8, queue: u16, value: u32) -> Reply {
        const CONTROL_REPLY_QUEUE: u8 = 0x11;
        const MAY_WRAP: u8 = 0x31;
        if (class, name) == (FUNCTION, MAY_WRAP) {
            self.sge.packing.wraps = self.config.profile.wraps && value != 0;
        }
        if (class, name) == (QUEUE, CONTROL_REPLY_QUEUE) {
            self.sge
                .egress
                .get_mut(&queue.into())
                .ok_or(INVALID)?
                .replies = value;
        }
        Ok(())
    }

    fn device_param(&self, name: u8, detail: u8) -> Option<u32> {
        const CORE_CLOCK: u8 = 0x00;
        const PORT_MASK: u8 = 0x01;
        const TID_COUNT: u8 = 0x02;
        const FLOW_CREDITS: u8 = 0x03;
        const DIAGNOSTICS: u8 = 0x11;
        const READS_PER_QP: u8 = 0x13;
        const READS_PER_ADAPTER: u8 = 0x14;
        const DSGL: u8 = 0x17;
        const TPTE_REQUEST: u8 = 0x1c;
        const WRITE_IMMEDIATE: u8 = 0x21;
        const WRITE_COMPLETION: u8 = 0x24;
        let has = |capability| u32::from(self.config.capabilities.contains(&capability));
        Some(match name {
            CORE_CLOCK => profile::CORE_CLOCK_KHZ,
            PORT_MASK => self.port_mask(),
            TID_COUNT => self.tables.tids.len() as u32,
            FLOW_CREDITS => profile::FLOW_CREDITS,
            DIAGNOSTICS => *SENSORS.get(usize::from(detail))?,
            READS_PER_QP => profile::READS_PER_QP,
            READS_PER_ADAPTER => self.config.sizes.reads,
            DSGL => has(Capability::Dsgl),
            TPTE_REQUEST => has(Capability::TpteRequest),
            WRITE_IMMEDIATE => has(Capability::WriteImmediate),
            WRITE_COMPLETION => has(Capability::WriteCompletion),
            _ => return None,
        })
    }

    /// The first or the last member of a range.
    fn function_param(&self, name: u8) -> Option<u32> {
        let on_chip = if self.has_on_chip_queues() {
            profile::ON_CHIP_MEMORY
        } else {
            EMPTY
        };
        let config = &self.config;
        let sizes = self.config.sizes;
        let high_priority = Some(config.high_priority_filters()).filter(|it| !it.is_empty());
        let has_srqs = config.capabilities.contains(&Capability::Srq);
        let ranges = [
            (0x03, 0x04, Some(0..config.profile.clip_entries)),
            (0x05, 0x06, Some(config.filters())),
            (0x07, 0x08, Some(config.servers())),
            // Direct data placement for plain TCP.
            (0x09, 0x0a, Some(EMPTY)),
            (0x0d, 0x0e, Some(sizes.stag_memory.clone())),
            (0x1f, 0x10, Some(sizes.rq_memory.clone())),
            (0x11, 0x12, Some(sizes.pbl_memory.clone())),
            (0x13, 0x14, Some(0..self.config.l2t_entries)),
            (0x15, 0x16, Some(sizes.rdma_queues.clone())),
            (0x17, 0x18, Some(sizes.rdma_queues.clone())),
            (
                0x19,
                0x1a,
                has_srqs.then_some(0..config.profile.shared_queues),
            ),
            (0x26, 0x27, Some(on_chip)),
            (0x29, 0x2a, Some(profile::NIC_QUEUES)),
            (0x2b, 0x2c, Some(profile::NIC_QUEUES)),
            (
                0x2d,
                0x2e,
                self.config.fw_offload.then_some(config.active_filters()),
            ),
            (0x32, 0x33, high_priority.or(Some(EMPTY))),
        ];
        let (first, _, range) = ranges
            .into_iter()
            .find(|(first, last, _)| [*first, *last].contains(&name))?;
        range.map(|range| {
            if name == first {
                range.start
            } else {
                range.end - 1
            }
        })
    }
}
