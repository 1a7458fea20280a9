// SPDX-License-Identifier: GPL-2.0

//! A driver's dealings with a process: its commands, its memory and its mappings. All of them need
//! process context.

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
