// SPDX-License-Identifier: GPL-2.0

//! The Ethernet ports.

use smoltcp::wire::EthernetFrame;

use super::Adapter;
use super::mailbox::{ALLOC, INVALID, Reply, WRITE, put16, put32};
use crate::bytes::{Builder, Fields, bit, bits, put};
use crate::cpl;
use crate::net::packet::{self, Headers, Syn};
use crate::net::switch::Link;
use crate::profile::FUNCTION;
use crate::rules::{Result, require, violation};
use crate::sge::{Delivery, Role};

const PORT_COMMAND: u8 = 0x1b;
const GET_PORT_INFO: u16 = 0x0a;
/// The id of port 0's virtual interface.
const FIRST_INTERFACE: u16 = ((FUNCTION as u16) << 8) | 0x81;

#[derive(Clone, Default)]
pub struct Port {
    enabled: bool,
    /// The ingress queue for its frames.
    queue: u32,
    mac_filters: u16,
}

impl Adapter {
    pub(super) fn port_mask(&self) -> u32 {
        (1 << self.ports.len()) - 1
    }

    fn port_of_interface(&self, command: &[u8]) -> Reply<u8> {
        let index = (command.be16(2) & 0xfff).wrapping_sub(FIRST_INTERFACE);
        let exists = usize::from(index) < self.ports.len();
        exists.then_some(index as u8).ok_or(INVALID)
    }

    pub(super) fn interface_command(&mut self, command: &mut [u8]) -> Reply {
        const RSS_SIZE: u16 = 64;
        if bit(command.be32(4), ALLOC) {
            let port = command[16] >> 4;
            put(
                command,
                10,
                self.switch.macs.get(usize::from(port)).ok_or(INVALID)?,
            );
            put16(command, 8, FIRST_INTERFACE + u16::from(port));
            put16(command, 24, RSS_SIZE);
        }
        Ok(())
    }

    /// Hands out filter indices. Only the source address is kept: all multicast is received.
    pub(super) fn mac_command(&mut self, command: &mut [u8]) -> Reply {
        const VALID: u16 = 0x8000;
        const INDEX: u16 = 0x3ff;
        const FIRST_REQUEST_FOR_INDEX: u16 = 0x3fe;
        const ALSO_SOURCE: u32 = 3;
        let port = usize::from(self.port_of_interface(command)?);
        let exact = bits(command.be32(4), 23, 3) == 0;
        for at in (8..command.len()).step_by(8).filter(|_| exact) {
            let entry = command.be16(at);
            if entry & VALID == 0 {
                break;
            }
            if bits(entry, 10, 2) == ALSO_SOURCE {
                self.switch.macs[port] = command.array(at + 2);
            }
            if entry & INDEX >= FIRST_REQUEST_FOR_INDEX {
                self.ports[port].mac_filters = self.ports[port].mac_filters % 32 + 1;
                put16(
                    command,
                    at,
                    VALID | (port as u16 * 32 + self.ports[port].mac_filters),
                );
            }
        }
        Ok(())
    }

    pub(super) fn rss_command(&mut self, command: &[u8]) -> Reply {
        if bit(command.be32(0), WRITE) {
            let port = usize::from(self.port_of_interface(command)?);
            self.ports[port].queue = bits(command.be32(12), 16, 10);
        }
        Ok(())
    }

    /// FW_VI_ENABLE_CMD. The firmware then posts the port's link state to its event queue.
    pub(super) fn enable_command(&mut self, command: &[u8]) -> Reply {
        const BLINK: u32 = 29;
        let port = self.port_of_interface(command)?;
        if !bit(command.be32(4), BLINK) {
            self.ports[usize::from(port)].enabled = bit(command.be32(4), 31);
            self.report_link(port);
        }
        Ok(())
    }

    /// Takes a port's link down or up, as when its cable is pulled or put back.
    pub(super) fn set_link(&mut self, port: u8, up: bool) {
        if self.switch.has_link(port) != up {
            self.switch.set_link(port, up);
            self.report_link(port);
        }
    }

    fn report_link(&mut self, port: u8) {
        let mut queues = self.sge.ingress.iter();
        if let Some((&id, _)) = queues.find(|(_, queue)| queue.role == Role::Events) {
            let event = cpl::command_event(&self.port_info(port));
            self.sge.post(id, event);
        }
    }

    pub(super) fn port_command(&mut self, command: &mut [u8]) -> Reply {
        let port = Some(command[3] & 0xf)
            .filter(|port| *port < self.config.profile.ports)
            .ok_or(INVALID)?;
        if command.be16(4) == GET_PORT_INFO {
            put(command, 0, &self.port_info(port));
        }
        Ok(())
    }

    fn port_info(&self, port: u8) -> Vec<u8> {
        // The link does not wait for its interface to be enabled. If it rose at that moment, cxgb4
        // could overwrite the link event with the state that it had read just before.
        const LINK_UP: u32 = 1 << 31;
        const NO_RX_SIGNAL: u32 = 6 << 28;
        const NO_DCBX: u32 = 1 << 27;
        const SFP_WITH_COPPER: u32 = (9 << 13) | (4 << 8);
        const TEN_GIGABITS: u32 = 0x4;
        const ANY_PAUSE: u32 = 0x100f_0000;

        let (status, speed) = if self.switch.has_link(port) {
            (LINK_UP, TEN_GIGABITS)
        } else {
            (NO_RX_SIGNAL, 0)
        };
        let info = Builder::new()
            .bytes(&[PORT_COMMAND, 0, 0, port])
            .be16(GET_PORT_INFO)
            .be16(2);
        let mut info = info
            .be32(status | NO_DCBX | SFP_WITH_COPPER)
            .pad_to(32)
            .finish();
        put32(&mut info, 16, speed);
        put32(&mut info, 20, TEN_GIGABITS | ANY_PAUSE);
        put32(&mut info, 24, TEN_GIGABITS | ANY_PAUSE);
        info
    }

    /// Carries out FW_ETH_TX_PKT_WR.
    pub(super) fn transmit_frame(&mut self, request: &[u8]) -> Result {
        const TRANSMIT: u8 = 0x08;
        const SEGMENTATION: u8 = 0xed;
        require!(
            request[0] == TRANSMIT,
            Malformed,
            "an Ethernet queue holds opcode {:#x}",
            request[0]
        );
        let mss = (request.byte(16) == SEGMENTATION).then(|| usize::from(request.be16(22)));
        let at = if mss.is_some() { 32 } else { 16 };
        let port = request.byte(at + 1) & 0xf;
        let len = usize::from(request.be16(at + 6));
        let flags = request.be64(at + 8);
        let data = request.tail(at + 16);

        // The immediate length counts from the end of the request's own header.
        let mut frame = if usize::from(request[3]) > at {
            data.get(..len)
                .ok_or_else(|| violation!(Malformed, "a frame is cut short"))?
                .to_vec()
        } else if mss.is_some() {
            self.sge
                .memory
                .host
                .gather(data, bits(request.be32(28), 0, 28) as usize)?
        } else {
            self.sge.memory.host.gather(data, len)?
        };
        if bit(flags, 60) {
            packet::tag(&mut frame, bits(flags, 44, 16) as u16);
        }

        let wants_checksum = !bit(flags, 63);
        let frames = match (Headers::parse(&frame), mss) {
            (Some(headers), Some(mss)) => headers.segment(&frame, mss),
            (Some(headers), None) if wants_checksum => {
                headers.finish(&mut frame);
                vec![frame]
            }
            _ => vec![frame],
        };
        for frame in frames {
            let (link, port) = self.switch.path(port, frame.array(0));
            self.switch.network(link).transmit(port, &frame);
        }
        Ok(())
    }

    /// Takes a frame that has arrived on a port.
    pub(crate) fn receive_frame(&mut self, link: Link, port: u8, frame: Vec<u8>) {
        let Some(&Port { enabled, queue, .. }) = self.ports.get(usize::from(port)) else {
            return;
        };
        if link != Link::Loopback && !self.switch.has_link(port) {
            return;
        }
        let Ok(destination) = EthernetFrame::new_checked(&frame).map(|it| it.dst_addr()) else {
            return;
        };
        let ours = destination.0 == self.switch.macs[usize::from(port)];
        if !ours && !destination.is_multicast() {
            return;
        }
        if ours && Syn::parse(&frame).is_some_and(|syn| self.offload().take_syn(link, port, syn)) {
            return;
        }
        if enabled {
            let cpl = cpl::rx_pkt(port, frame.len());
            self.sge.deliver_frame(
                queue,
                Delivery::Frame {
                    cpl,
                    frame,
                    filter: None,
                },
            );
        }
    }
}
