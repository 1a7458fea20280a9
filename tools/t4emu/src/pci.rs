// SPDX-License-Identifier: GPL-2.0

//! PCI configuration space, with the vital product data.

use crate::bytes::{Builder, Fields, put};
use crate::chip::Traits;
use crate::profile::Sizes;

pub const CONFIG_SIZE: usize = 4096;
pub const VECTORS: u32 = 64;

/// The sizes of the 64-bit BARs, by index: registers, doorbells and the MSI-X table.
pub fn bars(sizes: &Sizes) -> [(usize, u64); 3] {
    [(0, 512 << 10), (2, sizes.doorbell_bar), (4, 8 << 10)]
}

const VENDOR_CHELSIO: u16 = 0x1425;
const BAR0: usize = 0x10;
const EXPRESS: usize = 0x70;
const MSIX: usize = 0xb0;
const VPD: usize = 0xd0;
const VPD_FLAG: u16 = 0x8000;
/// The image appears at 0, and again here.
const VPD_SIZE: usize = 0x400;

pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
    vpd: Vec<u8>,
}

impl ConfigSpace {
    pub fn new(chip: &Traits, sizes: &Sizes, station: u8) -> Self {
        let mut space = Self {
            bytes: vec![0; CONFIG_SIZE],
            writable: vec![0; CONFIG_SIZE],
            vpd: vpd_image(chip, station),
        };
        let ids = (u32::from(chip.device_id) << 16) | u32::from(VENDOR_CHELSIO);
        space.define(0x00, ids, 0);
        // The command register, and a status that says there are capabilities.
        space.define(0x04, 0x0010_0000, 0x0547);
        // The class of Ethernet controllers.
        space.define(0x08, 0x0200_0000, 0);
        for (index, size) in bars(sizes) {
            const MEMORY_64: u32 = 4;
            space.define(BAR0 + 4 * index, MEMORY_64, !(size as u32 - 1));
            space.define(BAR0 + 4 * index + 4, 0, !0);
        }
        space.define(0x2c, VENDOR_CHELSIO.into(), 0);
        space.define(0x34, EXPRESS as u32, 0);

        // A version 2 endpoint, with eight lanes at 5 GT/s.
        space.define(EXPRESS, 0x0002_0010 | ((MSIX as u32) << 8), 0);
        space.define(EXPRESS + 0x08, 0x2810, 0x7fff);
        space.define(EXPRESS + 0x0c, 0x82, 0);
        space.define(EXPRESS + 0x10, 0x0082_0000, 0xff);
        space.define(EXPRESS + 0x28, 0, 0xffff);

        // The table is at the start of BAR4, and the pending bits a page further.
        space.define(
            MSIX,
            ((VECTORS - 1) << 16) | ((VPD as u32) << 8) | 0x11,
            0xc000_0000,
        );
        space.define(MSIX + 4, 4, 0);
        space.define(MSIX + 8, 0x1004, 0);

        space.define(VPD, 0x03, 0xffff_0000);
        space
    }

    fn define(&mut self, at: usize, value: u32, writable: u32) {
        put(&mut self.bytes, at, &value.to_le_bytes());
        put(&mut self.writable, at, &writable.to_le_bytes());
    }

    pub fn dword(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes.array(at))
    }

    pub fn is_bus_master(&self) -> bool {
        const BUS_MASTER: u32 = 1 << 2;
        self.dword(0x04) & BUS_MASTER != 0
    }

    pub fn read(&self, at: usize, data: &mut [u8]) {
        for (offset, byte) in data.iter_mut().enumerate() {
            *byte = self.bytes.byte(at + offset);
        }
    }

    pub fn write(&mut self, at: usize, data: &[u8]) {
        for (at, byte) in (at..CONFIG_SIZE).zip(data) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
        }
        if (at..at + data.len()).contains(&(VPD + 3)) {
            self.access_vpd();
        }
    }

    /// Completes a VPD access at once, and toggles the flag to say so. Writes are ignored.
    fn access_vpd(&mut self) {
        let address = u16::from_le_bytes(self.bytes.array(VPD + 2));
        let data: [u8; 4] = self.vpd.array(usize::from(address) % VPD_SIZE);
        put(
            &mut self.bytes,
            VPD + 2,
            &(address ^ VPD_FLAG).to_le_bytes(),
        );
        put(&mut self.bytes, VPD + 4, &data);
    }
}

fn vpd_image(chip: &Traits, station: u8) -> Vec<u8> {
    const ID_STRING: u8 = 0x82;
    const READ_ONLY: u8 = 0x90;
    const END: u8 = 0x78;

    let name = format!("Emulated {}", chip.name);
    let keywords = [
        ("PN", "t4emu".to_owned()),
        ("SN", format!("EMU{station:03}")),
        ("NA", format!("020743{station:02X}0000")),
        ("RV", "\0".to_owned()),
    ];
    let fields = keywords
        .iter()
        .fold(Builder::new(), |fields, (key, value)| {
            fields
                .bytes(key.as_bytes())
                .byte(value.len() as u8)
                .bytes(value.as_bytes())
        });
    let resource = |image: Builder, tag, body: &[u8]| {
        image
            .byte(tag)
            .bytes(&(body.len() as u16).to_le_bytes())
            .bytes(body)
    };
    let image = resource(Builder::new(), ID_STRING, name.as_bytes());
    let mut image = resource(image, READ_ONLY, &fields.finish()).finish();

    // The value of RV makes the bytes up to it add up to zero.
    image.pop();
    image.push(
        image
            .iter()
            .fold(0, |sum: u8, byte| sum.wrapping_sub(*byte)),
    );
    image.push(END);
    image
}
