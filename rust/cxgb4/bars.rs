// SPDX-License-Identifier: GPL-2.0

//! Finds the adapter's BARs, and maps the kernel's doorbells. Both need process context.

use crate::info::Chip;
use abstractions::pages::Bar;
use core::ptr::NonNull;
use kernel::{
    pci,
    prelude::*, //
};

/// The adapter's register BAR and doorbell BAR.
///
/// # Invariants
///
/// `mapped` is this value's own mapping of all of `doorbells`, if it is `Some`.
pub(super) struct Bars {
    pub(super) registers: Bar,
    pub(super) doorbells: Bar,
    pub(super) mapped: Option<NonNull<u8>>,
}

impl Bars {
    /// # Safety
    ///
    /// `pdev` is an adapter that cxgb4 is bound to.
    pub(super) unsafe fn new(pdev: *mut sys::pci_dev, chip: Chip) -> Result<Self> {
        // SAFETY: The device is valid, and a `pci::Device` is a transparent wrapper of one.
        let device = unsafe { &*pdev.cast::<pci::Device>() };
        let registers = Bar::new(device, 0)?;
        let doorbells = Bar::new(device, 2)?;
        // On T4 only users ring doorbells in BAR2.
        let mapped = if chip == Chip::T4 {
            None
        } else {
            let start = doorbells.start();
            let len = doorbells.size();
            // SAFETY: The range is a memory BAR, which cxgb4 too maps with write combining.
            let mapped = unsafe { sys::ioremap_wc(start, len.try_into()?) };
            Some(NonNull::new(mapped).ok_or(ENOMEM)?.cast())
        };
        // INVARIANT: `mapped` is the mapping that was made above.
        Ok(Self {
            registers,
            doorbells,
            mapped,
        })
    }

    pub(super) fn doorbells_len(&self) -> u64 {
        self.doorbells.size()
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        if let Some(mapped) = self.mapped {
            // SAFETY: The mapping is ours, and each `Doorbell` in it keeps us alive.
            unsafe { sys::iounmap(mapped.as_ptr().cast()) }
        }
    }
}
