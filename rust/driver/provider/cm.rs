// SPDX-License-Identifier: GPL-2.0

//! iw_cm's calls, each passed on to an endpoint or a listener. They come in a task, and may sleep.

mod host_port;

use crate::{
    cm::{
        Endpoint,
        Listener, //
    },
    device::Device, //
};
use abstractions::compat::errors::ECONNRESET;
use host_port::Admission;
use iwarp::endpoint::HistoryBit;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    iwarp::{
        Accepting,
        Connect,
        Listening,
        Parameters,
        Provider, //
    },
    DriverDetails, //
};

/// The cookie of a listener that [`host_port`] has left out of this adapter. It matches no endpoint
/// and no listener.
const LEFT_OUT: u64 = 0;

impl Provider for Device {
    fn connect(this: &Arc<Self>, call: Connect<'_>, parameters: &Parameters<'_>) -> Result {
        Endpoint::connect(&this.cm, call, parameters)
    }

    fn accept(this: &Arc<Self>, cookie: u64, id: Accepting, parameters: &Parameters<'_>) {
        match this.cm.endpoints.find(cookie.into()) {
            Some(endpoint) => endpoint.accept(id, parameters),
            None => id.fail(ECONNRESET),
        }
    }

    fn reject(this: &Arc<Self>, cookie: u64, private: &[u8]) -> Result {
        let endpoint = this.cm.endpoints.find(cookie.into());
        endpoint.ok_or(ECONNRESET)?.reject(private)
    }

    fn listen(this: &Arc<Self>, mut id: Listening, backlog: u32) -> Result<u64> {
        match host_port::admit(&this.hw.adapter, &id)? {
            Admission::Listen => {}
            Admission::Ipv6Only => id.dual_stack = false,
            Admission::LeaveOut => return Ok(LEFT_OUT),
        }
        let listener = Listener::new(id, backlog)?;
        this.cm.listen(&listener).map(u64::from)
    }

    fn stop_listening(this: &Arc<Self>, cookie: u64) -> Result {
        this.cm.stop_listening(cookie.into())
    }

    fn describe(&self, cookie: u64, details: &mut DriverDetails) -> Result {
        if let Some((listener, server)) = self.cm.listener(cookie.into()) {
            details.u32(c"state", listener.phase() as u32)?;
            details.u64_hex(c"flags", 0)?;
            details.u64_hex(c"history", HistoryBit::CmIdRefed.mask().into())?;
            details.u32(c"stid", server.stid)?;
            return details.u32(c"backlog", listener.backlog);
        }
        let Some(endpoint) = self.cm.endpoints.find(cookie.into()) else {
            return Ok(());
        };
        let view = endpoint.view();
        details.u32(c"state", view.summary.phase as u32)?;
        details.u64_hex(c"flags", view.summary.flags.into())?;
        details.u64_hex(c"history", view.summary.history.into())?;
        details.u32(c"hwtid", view.info.hwtid)?;
        details.u32(c"ord", view.summary.depths.ord.into())?;
        details.u32(c"ird", view.summary.depths.ird.into())?;
        details.u32(c"emss", view.info.emss.into())?;
        if endpoint.syn.is_none() {
            details.u32(c"atid", view.info.atid)?;
        }
        Ok(())
    }
}
