// SPDX-License-Identifier: GPL-2.0

//! The state of one adapter, and where each of its messages goes.

use crate::{
    cm, doorbell::Flow, event, firmware::Firmware, mr::Regions, resource::Resources, stats::Stats,
    verbs,
};
use abstractions::{ratelimited, workqueue::Handle};
use cxgb4::{trace, Adapter, Chip, Ingress};
use iwarp::endpoint::Detail;
use kernel::{fmt, prelude::*, sync::Arc};
use t4::{firmware::Notice, names, Generation};

/// An adapter that is up, as all parts of the driver share it.
pub(crate) struct Device {
    pub(crate) adapter: Arc<Adapter>,
    /// For work that must not sleep on the firmware, or on other work.
    pub(crate) work: Handle,
    pub(crate) stats: Arc<Stats>,
    pub(crate) resources: Resources,
    pub(crate) firmware: Arc<Firmware>,
    pub(crate) cm: cm::Tables,
    pub(crate) regions: Regions,
    pub(crate) doorbells: Pin<KBox<Flow>>,
    pub(crate) verbs: verbs::Tables,
}

impl Device {
    pub(crate) fn new(adapter: Arc<Adapter>, work: &Handle) -> Result<Arc<Self>> {
        let stats = Arc::new(Stats::default(), GFP_KERNEL)?;
        let device = Self {
            resources: Resources::new(adapter.info())?,
            firmware: Firmware::new(stats.clone(), work.clone())?,
            regions: Regions::new(work)?,
            doorbells: Flow::new()?,
            verbs: verbs::Tables::new(adapter.info(), work)?,
            cm: cm::Tables::new(&adapter, work)?,
            work: work.clone(),
            stats,
            adapter,
        };
        Ok(Arc::new(device, GFP_KERNEL)?)
    }

    /// Returns the chip, as the message formats know it.
    pub(crate) fn generation(&self) -> Generation {
        match self.adapter.info().chip {
            Chip::T4 => Generation::T4,
            Chip::T5 => Generation::T5,
            Chip::T6 => Generation::T6,
        }
    }

    /// Counts and logs something from the adapter that is dropped.
    #[cold]
    pub(crate) fn stray(&self, what: fmt::Arguments<'_>) {
        self.stats.stray.bump();
        ratelimited!(
            pr_notice,
            "{}: dropped a stray {what}\n",
            self.adapter.name()
        );
    }

    /// Passes on an entry of an ingress queue, in softirq context.
    pub(crate) fn receive(self: &Arc<Self>, ingress: &Ingress<'_>) -> Result {
        let message = match ingress {
            Ingress::Notification(cq) => {
                event::cq_notification(self, *cq);
                return Ok(());
            }
            Ingress::Message(message) => message,
        };
        if message.opcode() != Notice::OPCODE {
            return cm::receive(self, message);
        }
        match Notice::parse(&message.start()) {
            Some(Notice::Reply { cookie, status }) => {
                let describe = || (c"WR_RPL", 0, names::detail(Detail::Retval(status)));
                trace::message(&self.adapter, describe);
                if !self.firmware.reply(cookie, status) {
                    self.stray(fmt!("reply of the firmware, with cookie {cookie:#x}"));
                }
            }
            Some(Notice::Error(cqe)) => event::async_error(self, cqe),
            None => return cm::receive(self, message),
        }
        Ok(())
    }
}
