// SPDX-License-Identifier: GPL-2.0

//! The causes that a Terminate message can give, at each of iWARP's three layers.

const RDMAP: u8 = 0;
const DDP: u8 = 1;
const LLP: u8 = 2;

/// The cause that a Terminate message gives. It displays by name and by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Terminate {
    /// The layer in the high four bits, and the type of error in the low four.
    pub layer_etype: u8,
    /// The error code.
    pub ecode: u8,
}

impl Terminate {
    /// RDMAP's "local catastrophic error", which also stands for a message without a cause.
    pub const UNSPECIFIED: Self = Self {
        layer_etype: 0,
        ecode: 0,
    };
    /// The peer would issue more reads than we can serve.
    pub const INSUFFICIENT_IRD: Self = Self::mpa(0x06);
    /// The peer does not take our ready-to-receive message.
    pub const NO_MATCHING_RTR: Self = Self::mpa(0x07);

    /// The LLP has one type of error, 0, which is MPA's.
    const fn mpa(ecode: u8) -> Self {
        Self {
            layer_etype: LLP << 4,
            ecode,
        }
    }
}

fn type_name(layer: u8, etype: u8) -> &'static str {
    match (layer, etype) {
        (RDMAP, 0) => "RDMAP local",
        (RDMAP, 1) => "RDMAP remote protection",
        (RDMAP, 2) => "RDMAP remote operation",
        (DDP, 0) => "DDP local",
        (DDP, 1) => "DDP tagged buffer",
        (DDP, 2) => "DDP untagged buffer",
        (LLP, _) => "MPA",
        _ => "unknown",
    }
}

fn code_name(layer: u8, etype: u8, code: u8) -> &'static str {
    match (layer, etype, code) {
        (RDMAP | DDP, 0, _) | (LLP, _, 0x05) => "catastrophic",
        (RDMAP | DDP, 1, 0x00) => "invalid STag",
        (RDMAP | DDP, 1, 0x01) => "out of bounds",
        (RDMAP, 1, 0x02) => "access denied",
        (RDMAP, 1, 0x03) | (DDP, 1, 0x02) => "STag of another stream",
        (RDMAP, 1, 0x04) | (DDP, 1, 0x03) => "offset wraps",
        (RDMAP, 2, 0x05) | (DDP, 1, 0x04) | (DDP, 2, 0x06) => "invalid version",
        (RDMAP, 2, 0x06) => "unexpected opcode",
        (RDMAP, 2, 0x07) => "catastrophic for the stream",
        (RDMAP, 2, 0x08) => "catastrophic for the device",
        (RDMAP, 1 | 2, 0x09) => "STag cannot be invalidated",
        (RDMAP, 1 | 2, 0xff) => "unspecified",
        (DDP, 2, 0x01) => "invalid queue number",
        (DDP, 2, 0x02) => "no buffer",
        (DDP, 2, 0x03) => "sequence number out of range",
        (DDP, 2, 0x04) => "invalid message offset",
        (DDP, 2, 0x05) => "message too long",
        (LLP, _, 0x01) => "connection lost",
        (LLP, _, 0x02) => "bad CRC",
        (LLP, _, 0x03) => "marker and length disagree",
        (LLP, _, 0x04) => "invalid request or reply",
        (LLP, _, 0x06) => "insufficient IRD",
        (LLP, _, 0x07) => "no matching ready-to-receive type",
        _ => "unknown",
    }
}

impl core::fmt::Display for Terminate {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let layer = self.layer_etype >> 4;
        let etype = self.layer_etype & 0xf;
        let code = self.ecode;
        write!(
            f,
            "{} error: {} (layer {layer}, type {etype}, code {code:#04x})",
            type_name(layer, etype),
            code_name(layer, etype, code)
        )
    }
}
