// SPDX-License-Identifier: GPL-2.0

//! What iw_cm asks of the device.

use super::{cause, resources::Qp, scope, Endpoint, Listener};
use crate::device::Device;
use iwarp::endpoint::{Event, Milestone, Outcome};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    iwarp::{Accepting, Connect, Listening, Parameters, Provider},
    DriverDetails,
};

impl Provider for Device {
    fn connect(this: &Arc<Self>, call: Connect<'_>, parameters: &Parameters<'_>) -> Result {
        let mut ends = call.route()?;
        if ends.peer.ip().is_unspecified() {
            // The wildcard stands for this host, and the adapter needs an address of its own.
            let port = this.adapter.net_device(0)?;
            let own = port.address(ends.peer.is_ipv6()).ok_or(EADDRNOTAVAIL)?;
            ends.local.set_ip(own);
            ends.peer.set_ip(own);
            scope::set(&mut ends, port.index());
        }
        Endpoint::new(this, ends, call.tos(), None, GFP_KERNEL)?.connect(call, parameters)
    }

    fn accept(this: &Arc<Self>, cookie: u64, id: Accepting, parameters: &Parameters<'_>) {
        let Some(endpoint) = this.cm.endpoints.find(cookie.into()) else {
            return id.fail(ECONNRESET);
        };
        let _ = endpoint.handle(Event::Accept {
            id,
            qp: Qp::bind(&endpoint, parameters.qpn).map_err(cause),
            ird: parameters.ird,
            ord: parameters.ord,
            private: parameters.private,
        });
    }

    fn reject(this: &Arc<Self>, cookie: u64, private: &[u8]) -> Result {
        let endpoint = this.cm.endpoints.find(cookie.into()).ok_or(ECONNRESET)?;
        if endpoint.handle(Event::Reject(private)) == Outcome::Stray {
            return Err(ECONNRESET);
        }
        match endpoint.view().summary.error {
            Some(iwarp::Error::Invalid) => Err(EINVAL),
            _ => Ok(()),
        }
    }

    fn listen(this: &Arc<Self>, id: Listening, backlog: u32) -> Result<u64> {
        Listener::start(this, id, backlog).map(u64::from)
    }

    fn stop_listening(this: &Arc<Self>, cookie: u64) -> Result {
        // Removal may have got there first.
        let listener = this.cm.listener(cookie.into());
        listener.map_or(Ok(()), |listener| listener.stop_and_wait())
    }

    fn describe(&self, cookie: u64, details: &mut DriverDetails) -> Result {
        if let Some(listener) = self.cm.listener(cookie.into()) {
            details.u32(c"state", listener.phase() as u32)?;
            details.u64_hex(c"flags", 0)?;
            details.u64_hex(c"history", Milestone::CmIdRefed.mask().into())?;
            details.u32(c"stid", listener.stid)?;
            return details.u32(c"backlog", listener.backlog);
        }
        let Some(endpoint) = self.cm.endpoints.find(cookie.into()) else {
            return Ok(());
        };
        let view = endpoint.view();
        details.u32(c"state", view.summary.phase as u32)?;
        details.u64_hex(c"flags", view.summary.flags.into())?;
        details.u64_hex(c"history", view.summary.history.into())?;
        details.u32(c"hwtid", view.hwtid)?;
        details.u32(c"ord", view.summary.depths.ord.into())?;
        details.u32(c"ird", view.summary.depths.ird.into())?;
        details.u32(c"emss", view.mss.into())?;
        if endpoint.syn.is_none() {
            details.u32(c"atid", view.atid)?;
        }
        Ok(())
    }
}
