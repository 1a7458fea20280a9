// SPDX-License-Identifier: GPL-2.0

//! Owns the parts of one adapter's driver, and passes each message from the adapter to its part.
//!
//! Messages arrive in cxgb4's softirq, with no lock of ours held.

use crate::{
    cm::{
        self,
        Cm, //
    },
    cq::Cqs,
    hw::{
        cookie,
        releases::Releases,
        Hw, //
    },
    mr::Regions,
    qp, //
};
use abstractions::{
    stack::in_own_frame,
    workqueue,
    xarray::XArray, //
};
use cxgb4::{
    trace,
    Adapter, //
};
use iwarp::endpoint::Detail;
use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc, //
    }, //
};
use t4::{
    cpl::{
        opcode::CPL_FW6_MSG,
        Cpl, //
    },
    names, //
};

/// An adapter that is up.
pub(crate) struct Device {
    pub(crate) hw: Arc<Hw>,
    pub(crate) regions: Regions,
    pub(crate) cqs: Cqs,
    pub(crate) qps: qp::Qps,
    pub(crate) cm: Arc<Cm>,
    /// Set once the RDMA core has finished registering the device.
    pub(crate) registered: Atomic<bool>,
}

impl Device {
    pub(crate) fn new(
        adapter: &Arc<Adapter>,
        work: &workqueue::Handle,
        releases: Releases,
    ) -> Result<Arc<Self>> {
        let hw = Hw::new(adapter, work, releases)?;
        let qps = XArray::new()?;
        let device = Self {
            regions: Regions::new()?,
            cqs: Cqs::new(adapter.info().cq)?,
            cm: Cm::new(&hw, &qps)?,
            qps,
            hw,
            registered: Atomic::new(false),
        };
        Ok(Arc::new(device, GFP_KERNEL)?)
    }

    /// Dispatches a CQ notification or a CPL. A `CPL_FW6_MSG` goes by its type: `FW6_TYPE_WR_RPL`
    /// to [`Self::fw6_wr_rpl`], `FW6_TYPE_CQE` to [`qp::async_error()`], and any other, like all
    /// other CPLs, to [`cm::receive()`].
    pub(crate) fn receive(&self, ingress: &cxgb4::Ingress<'_>) -> Result {
        let message = match ingress {
            cxgb4::Ingress::Notification(cq) => {
                if !self.cqs.notify(*cq) {
                    self.hw.stray(fmt!("notification of CQ {cq}"));
                }
                return Ok(());
            }
            cxgb4::Ingress::Message(message) => message,
        };
        if message.opcode() != CPL_FW6_MSG {
            return cm::receive(&self.cm, message);
        }
        match Cpl::parse_fw6_msg(&message.start()) {
            Some(Cpl::Fw6WrRpl { cookie, retval }) => self.fw6_wr_rpl(cookie, retval),
            Some(Cpl::Fw6Cqe(cqe)) => qp::async_error(&self.hw, &self.qps, &cqe),
            _ => return cm::receive(&self.cm, message),
        }
        Ok(())
    }

    /// Handles a `FW6_TYPE_WR_RPL`. Its cookie tells whether it answers a verb's `FW_RI_RES_WR` or
    /// `FW_ULPTX_WR`, or an endpoint's `FW_RI_INIT_WR`.
    #[inline(never)]
    fn fw6_wr_rpl(&self, raw: u64, status: u8) {
        let describe = || trace::MessageSummary {
            name: c"WR_RPL",
            id: 0,
            status: names::detail(Detail::Retval(status)),
        };
        trace::message(&self.hw.adapter, describe);
        let cookie = cookie::Cookie::from(raw);
        let due = if cookie.is(cookie::CookieKind::FwRequest) {
            if status != 0 {
                let name = names::detail(Detail::Retval(status));
                log_ratelimited!(
                    dev_warn,
                    self.hw.adapter,
                    "the firmware refused a queue or a region: return value {status} ({name})"
                );
            }
            self.hw.firmware.reply(cookie, status)
        } else {
            cm::fw_ri_wr_rpl(&self.cm, cookie, status)
        };
        if !due {
            in_own_frame(|| {
                self.hw
                    .stray(fmt!("reply of the firmware, with cookie {raw:#x}"))
            });
        }
    }
}
