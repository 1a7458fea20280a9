// SPDX-License-Identifier: GPL-2.0

//! The WQEs of send and receive queues.

use super::memory;
use crate::Message;

const IMMEDIATE: u8 = 0x81;
const DSGL: u8 = 0x82;
const ISGL: u8 = 0x83;
const WITH_IMMEDIATE: u64 = 0x40;

pub(super) fn entry(m: &mut Message<'_>) {
    m.take("op:8 flags:8 wrid_low:8 wrid_high:8 _:24 len16:8");
    match m.taken("op") {
        0x14 => {
            let immediate = match m.taken("flags") & WITH_IMMEDIATE {
                0 => "unset:64",
                _ => "imm_data:32 unset:32",
            };
            data(
                m.named("WRITE")
                    .take(immediate)
                    .take("plen:32 rkey:32 address:64"),
            );
        }
        0x15 => data(m.named("SEND").take("_:28 sendop:4 rkey:32 plen:32 _:96")),
        0x16 => {
            m.named("READ");
            m.take("_:64 lkey:32 address:64 plen:32 rkey:32 address:64");
        }
        0x17 => data(m.named("RECV")),
        0x19 => fast_register(m.named("FAST_REG")),
        0x1a => {
            m.named("LOCAL_INV").take("_:32 lkey:32");
        }
        0x20 => {
            memory::tpt_entry(m.named("FAST_REG_TPTE").take("_:32 lkey:32"));
            memory::pages(m, memory::page_count(m).clamp(1, 2));
            m.take("spare_page:64");
        }
        0x21 => write_and_send(m.named("WRITE_CMPL")),
        _ => {}
    }
}

fn data(m: &mut Message<'_>) {
    match m.rest().first() {
        Some(&IMMEDIATE) => {
            m.take("source:8 _:24 length:32");
            m.take_bytes("data", m.taken("length"));
            if m.taken("length") == 0 {
                m.take("empty_pad:64");
            }
        }
        Some(&ISGL) => {
            m.take("source:8 _:8 nsge:16 _:32");
            for _ in 0..m.taken("nsge") {
                m.take("lkey:32 length:32 address:64");
            }
        }
        _ => {}
    }
}

fn fast_register(m: &mut Message<'_>) {
    m.take("bind:8 page_shift:8 va_based:8 perm:8 lkey:32 length:64 address:64");
    match m.rest().first() {
        Some(&IMMEDIATE) => {
            m.take("source:8 _:24 length:32");
            memory::pages(m, m.taken("length") / 8);
            m.take_rest("unset");
        }
        Some(&DSGL) => {
            m.take("source:8 _:8 nsge:16 length:32 dma:64");
        }
        _ => {}
    }
}

fn write_and_send(m: &mut Message<'_>) {
    m.take("_:8 send_flags:8 send_wrid:16 rkey:32 plen:32 rkey:32 address:64");
    if m.rest().first() == Some(&IMMEDIATE) {
        m.take("source:8 _:48 length:8 data:128");
    } else {
        m.take("source:8 _:8 nsge:16 _:32 lkey:32 length:32 address:64");
    }
    data(m.take("_:64"));
}
