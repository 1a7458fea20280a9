// SPDX-License-Identifier: GPL-2.0

//! What all parts of the driver share of one adapter: its limits, its pools of ids and memory, its
//! outstanding firmware requests, its doorbell state and its counters.
//!
//! [`Hw`] has no lock of its own. Each of its parts that changes has one, or is atomic.

pub(crate) mod context;
pub(crate) mod cookie;
pub(crate) mod domain;
pub(crate) mod doorbells;
pub(crate) mod firmware;
pub(crate) mod fw_queue;
pub(crate) mod leftovers;
pub(crate) mod limits;
pub(crate) mod releases;
pub(crate) mod resource;
pub(crate) mod ring;
pub(crate) mod ring_log;
pub(crate) mod stats;
pub(crate) mod wr_log;

use abstractions::{
    pages::SharedPage,
    workqueue, //
};
use cxgb4::{
    params,
    Adapter, //
};
use doorbells::Doorbells;
use firmware::Firmware;
use kernel::{
    fmt,
    prelude::*,
    sync::Arc, //
};
use leftovers::Leftovers;
use limits::Limits;
use releases::Releases;
use resource::Resources;
use stats::{
    Counter,
    Stats, //
};
use t4::{
    abi,
    Chip, //
};
use wr_log::WrLog;

/// The slots in which a queue keeps the driver's record of each WQE or completion.
pub(crate) type Slots<T> = KVVec<Option<T>>;

/// Allocates `size` empty slots. It may sleep.
pub(crate) fn empty_slots<T>(size: usize) -> Result<Slots<T>> {
    let mut slots = KVVec::with_capacity(size, GFP_KERNEL)?;
    for _ in 0..size {
        slots.push_within_capacity(None)?;
    }
    Ok(slots)
}

/// An adapter that is up.
#[pin_data]
pub(crate) struct Hw {
    pub(crate) adapter: Arc<Adapter>,
    /// The device's workqueue. Its items must not sleep for the firmware, or for other items.
    pub(crate) work: workqueue::Handle,
    pub(crate) limits: Limits,
    pub(crate) resources: Resources,
    pub(crate) firmware: Arc<Firmware>,
    pub(crate) releases: Releases,
    /// How many regions are being written to the adapter now.
    pub(crate) registering: Counter,
    pub(crate) leftovers: Arc<Leftovers>,
    pub(crate) stats: Arc<Stats>,
    /// The [`abi::T4DevStatusPage`] that users map.
    pub(crate) status: Arc<SharedPage>,
    /// Present if the parameter `c4iw_wr_log` was set when the adapter came up.
    pub(crate) wr_log: Option<Pin<KBox<WrLog>>>,
    #[pin]
    pub(crate) doorbells: Doorbells,
}

impl Hw {
    pub(crate) fn new(
        adapter: &Arc<Adapter>,
        work: &workqueue::Handle,
        releases: Releases,
    ) -> Result<Arc<Self>> {
        let info = adapter.info();
        let status = SharedPage::zeroed()?;
        let limits = Limits::new(adapter)?;
        let content = abi::T4DevStatusPage {
            write_cmpl_supported: info.write_cmpl_support.into(),
            qp_start: info.qp.start.into(),
            qp_size: info.qp.size.into(),
            cq_start: info.cq.start.into(),
            cq_size: info.cq.size.into(),
            ..Default::default()
        };
        status.write(0, content).ok_or(EINVAL)?;

        let stats = Arc::new(Stats::default(), GFP_KERNEL)?;
        let hw = try_pin_init!(Self {
            adapter: adapter.clone(),
            resources: Resources::new(adapter, limits.qid_mask.checked_add(1).ok_or(EINVAL)?)?,
            limits,
            firmware: Firmware::new(adapter.name(), stats.clone(), work.clone())?,
            releases,
            registering: Counter::default(),
            leftovers: Leftovers::new(info.natids)?,
            work: work.clone(),
            stats,
            status,
            wr_log: params::C4IW_WR_LOG.enabled().then(WrLog::new).transpose()?,
            doorbells <- Doorbells::new(),
        });
        Arc::pin_init(hw, GFP_KERNEL)
    }

    pub(crate) fn chip(&self) -> Chip {
        match self.adapter.info().chip {
            cxgb4::Chip::T4 => Chip::T4,
            cxgb4::Chip::T5 => Chip::T5,
            cxgb4::Chip::T6 => Chip::T6,
        }
    }

    /// Counts and logs a message or CQE that the driver drops, because nothing expects it.
    #[cold]
    pub(crate) fn stray(&self, what: fmt::Arguments<'_>) {
        self.stats.stray.bump();
        log_ratelimited!(dev_notice, self.adapter, "dropped a stray {what}");
    }

    /// Tells whether a verb asks for more than the limit `name` allows, and if so logs that.
    pub(crate) fn exceeds(&self, name: &str, wanted: impl Into<u64>, most: impl Into<u64>) -> bool {
        let wanted = wanted.into();
        let most = most.into();
        if wanted > most {
            self.log_refusal(name, wanted, most);
        }
        wanted > most
    }

    /// Tells whether `ird` or `ord` exceeds `max_qp_rd_atom`, and if so logs that.
    pub(crate) fn exceeds_depth(&self, ird: u32, ord: u32) -> bool {
        self.exceeds("max_qp_rd_atom", ird.max(ord), self.limits.max_read_depth())
    }

    /// Logs that a verb is refused, because it asks for `wanted` where the limit `name` is `most`.
    #[cold]
    pub(crate) fn log_refusal(&self, name: &str, wanted: u64, most: u64) {
        log_ratelimited!(
            dev_notice,
            self.adapter,
            "refused a request for {wanted}: {name} is {most}"
        );
    }
}
