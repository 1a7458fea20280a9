// SPDX-License-Identifier: GPL-2.0

//! `stags`: the memory regions, as the adapter holds them.

use crate::{
    device::Device,
    mr, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};

pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    let index = device.regions.next_index(from.try_into().ok()?)?;
    let stag = index << 8;
    let region = mr::read_tpte(&device.hw, stag).ok()?;
    seq_print!(
        out,
        "stag: idx {stag:#x} valid {} key {:#x} state {} pdid {} \
         perm {:#x} ps {} len {:#x} va {:#x}\n",
        u8::from(region.valid),
        region.stagkey,
        u8::from(region.stagstate),
        region.pdid,
        region.perm,
        region.ps,
        region.len,
        region.va
    );
    Some(index.into())
}
