// SPDX-License-Identifier: GPL-2.0

//! What must hold of the parser for any input. The property tests and the fuzzer share it.

use t4::cpl::{self, Cpl, OfldConnectionWrRpl};
use t4::cqe::terminate_cause;
use t4::Chip;

pub const CHIPS: [Chip; 3] = [Chip::T4, Chip::T5, Chip::T6];

/// Parses `input` as a CPL of each chip, and as an ingress queue entry with a `CPL_RX_PKT`.
pub fn cpl(input: &[u8]) {
    for chip in CHIPS {
        let Some(parsed) = Cpl::parse(chip, input) else {
            continue;
        };
        assert!(input.len() >= 8, "no CPL is so short");
        assert!(cpl::opcode::name(input[0]).is_some());
        let tid_in_ot = u32::from_be_bytes([0, input[1], input[2], input[3]]);
        match parsed {
            Cpl::ActEstablish { atid, tid, .. } | Cpl::ActOpenRpl { atid, tid, .. } => {
                assert!(atid < 1 << 14);
                assert_eq!(tid, tid_in_ot);
            }
            Cpl::PassAcceptReq { tid, interface, .. } => {
                assert_eq!(tid, tid_in_ot);
                assert!(interface.port < 4);
                assert!(interface.vlan.is_none_or(|id| (1..0xfff).contains(&id)));
            }
            Cpl::Fw6Cqe(cqe) => assert!(terminate_cause(&cqe).layer_etype <= 0x20),
            Cpl::Fw6OfldConnectionWrRpl(OfldConnectionWrRpl::PassiveRefused { retval, .. }) => {
                assert_ne!(retval, 0);
            }
            Cpl::Fw6WrRpl { .. } | Cpl::Fw6OfldConnectionWrRpl(_) => {}
            Cpl::RxPkt { .. } => panic!("CPL_RX_PKT was parsed without its RSS header"),
            _ => assert_eq!(parsed.id(), tid_in_ot),
        }
        let is_fw6_msg = input[0] == cpl::opcode::CPL_FW6_MSG;
        assert_eq!(Cpl::parse_fw6_msg(input), is_fw6_msg.then_some(parsed));
    }

    if let Some((rsshdr, rest)) = input.split_at_checked(8) {
        let is_filtered_syn = rest.len() >= 16 && rsshdr[1] & 0x0c == 0x0c && rest[9] & 0x20 != 0;
        let stid = u32::from_be_bytes(rsshdr[4..].try_into().unwrap());
        let expected = is_filtered_syn.then_some(Cpl::RxPkt { stid });
        assert_eq!(Cpl::parse_rx_pkt(rsshdr, rest), expected);
    }
}
