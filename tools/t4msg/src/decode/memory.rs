// SPDX-License-Identifier: GPL-2.0

//! Writes to adapter memory: TPT entries and PBLs.

use super::header;
use crate::{Message, Profile};

const MEM_WRITE: u8 = 3;
const IMMEDIATE: u64 = 0x81;
const TPT_ENTRY_BYTES: usize = 32;

/// `FW_ULPTX_WR`, followed by any data that the adapter fetched for it.
pub(super) fn write(profile: &Profile, m: &mut Message<'_>) {
    header(m.named("ULPTX"), "_:20");
    m.take("cookie:64");
    if m.rest().first() != Some(&MEM_WRITE) {
        return;
    }
    m.take("cmd:8 flags:9 fid:11 _:4 cmd_len16:32 dlen:32 lock:1 unit:31 source:8");
    if m.taken("source") == IMMEDIATE {
        m.take("_:24 length:32");
    } else {
        m.take("_:8 nsge:16 length:32 dma:64");
    }
    let address = u32::try_from(m.taken("unit") * 32).unwrap_or(u32::MAX);
    if profile.stags.contains(&address) {
        let entry = m.rest().iter().take(TPT_ENTRY_BYTES);
        if entry.copied().all(|byte| byte == 0) {
            m.named("TPT_CLEAR");
        } else {
            tpt_entry(m.named("TPT_WRITE"));
        }
    } else if profile.pbls.contains(&address) {
        let length = m.taken("length");
        pages(m.named("PBL_WRITE"), length / 8);
    }
}

pub(super) fn tpt_entry(m: &mut Message<'_>) {
    m.take(
        "valid:1 stag_key:8 state:1 stag_type:2 pdid:20 perm:4 reminvdis:1 va_based:1 mwbinden:1
        page_shift:5 qpid:20 _:1 nosnoop:1 _:1 pbl:29 len_lo:32 va:64 pstag:32 len_hi:32",
    );
}

pub(crate) fn page_size(entry: &Message<'_>) -> u64 {
    4096 << entry.taken("page_shift")
}

/// The number of pages that a TPT entry covers. The DMA MR has no end, and no PBL.
pub(crate) fn page_count(entry: &Message<'_>) -> u64 {
    let page = page_size(entry);
    let length = (entry.taken("len_hi") << 32) | entry.taken("len_lo");
    match length {
        0 | u64::MAX => 0,
        _ => length
            .saturating_add(entry.taken("va") % page)
            .div_ceil(page),
    }
}

/// A PBL, in which an address of zero is padding.
pub(super) fn pages(m: &mut Message<'_>, count: u64) {
    for _ in 0..count {
        match m.rest().get(..8) {
            None => break,
            Some([0, 0, 0, 0, 0, 0, 0, 0]) => m.take("_:64"),
            Some(_) => m.take("page:64"),
        };
    }
}
