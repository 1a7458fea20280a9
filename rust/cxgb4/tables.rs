// SPDX-License-Identifier: GPL-2.0

//! How full the tables are that cxgb4 shares between its ULDs. Reading them does not sleep.

use crate::adapter::Adapter;
use kernel::error::Result;

/// The size of a table, and how much of it is in use.
#[derive(Clone, Copy)]
pub struct Occupancy {
    /// The number of entries.
    pub total: u32,
    /// The number of those that are taken.
    pub used: u32,
}

impl From<sys::c4_table> for Occupancy {
    fn from(sys::c4_table { total, used }: sys::c4_table) -> Self {
        Self { total, used }
    }
}

/// The use that all ULDs together make of the adapter's tables.
pub struct Tables {
    /// The ids of active opens.
    pub atids: Occupancy,
    /// The ids of connections. cxgb4 counts two for one over IPv6.
    pub tids: Occupancy,
    /// The ids of servers, of which one for IPv6 takes two.
    pub stids: Occupancy,
    /// The ids of the servers that are filters.
    pub sftids: Occupancy,
    /// The local IPv6 addresses.
    pub clip: Occupancy,
    /// The size of the L2 table. Only [`L2Table::used`](crate::L2Table::used) tells of its use.
    pub l2t_total: u32,
}

impl Adapter {
    /// Returns how full the tables are now.
    pub fn tables(&self) -> Result<Tables> {
        let lld = self.lld()?;
        // SAFETY: `lld` keeps the table, and the adapter that it is part of, valid.
        let tables = unsafe { sys::tables(lld.tids) };
        Ok(Tables {
            atids: tables.atids.into(),
            tids: tables.tids.into(),
            stids: tables.stids.into(),
            sftids: tables.sftids.into(),
            clip: tables.clip.into(),
            l2t_total: tables.l2t_total,
        })
    }
}
