// SPDX-License-Identifier: GPL-2.0

//! What a driver has to do with a process: its commands, its memory and its mappings.

pub(crate) mod mmap;
mod udata;
mod umem;

pub use self::{
    mmap::Mapping,
    udata::{
        Udata,
        User, //
    },
    umem::Umem, //
};
