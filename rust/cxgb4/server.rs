// SPDX-License-Identifier: GPL-2.0

//! The adapter's listeners: their stids, and CPL_PASS_OPEN_REQ and CPL_CLOSE_LISTSRV_REQ, which
//! cxgb4 builds.
//!
//! Creating, starting and stopping a listener need process context.

use crate::{
    adapter::Adapter,
    clip::Clip, //
};
use abstractions::{
    compat::errors::ENOBUFS,
    net::{
        address::Family,
        be32, //
    }, //
};
use core::net::SocketAddr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// How far a request to start or stop a [`Server`] has got.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The listener is a filter, whose reply cxgb4 handles itself.
    Done,
    /// The adapter will answer with CPL_PASS_OPEN_RPL or CPL_CLOSE_LISTSRV_RPL.
    AwaitingAnswer,
}

/// A listener's stid, and its address. Stop the listener before dropping this.
///
/// Where the firmware makes passive connections, an IPv4 listener is a filter that passes SYNs to
/// the host as plain frames.
///
/// # Invariants
///
/// `id` was allocated from the adapter's table for the family of `address`, from the range of
/// filters exactly if `is_filter`, and has not been freed.
pub struct Server {
    adapter: Arc<Adapter>,
    id: u32,
    address: SocketAddr,
    is_filter: bool,
    queue: u32,
    _clip: Option<Clip>,
}

/// Converts what cxgb4 returns, which is positive if the queue dropped the request.
fn request_result(code: c_int, progress: Progress) -> Result<Progress> {
    to_result(code)?;
    (code == 0).then_some(progress).ok_or(ENOBUFS)
}

impl Server {
    /// Takes an id for a listener on `address`, whose messages go to the first ingress queue.
    ///
    /// It keeps `clip`, which must be entered if the address needs one. It fails with `ENOSPC` if
    /// no id is free.
    pub fn new(adapter: &Arc<Adapter>, clip: Option<Clip>, address: SocketAddr) -> Result<Self> {
        let queue = *adapter.info().rxq_ids.first().ok_or(ENODEV)?;
        let lld = adapter.lld()?;
        let is_filter = adapter.info().listens_by_filter(&address);
        let allocate = if is_filter {
            sys::cxgb4_alloc_sftid
        } else {
            sys::cxgb4_alloc_stid
        };
        // SAFETY: `lld` keeps the table valid. cxgb4 only stores the data.
        let id = unsafe {
            allocate(
                lld.tids,
                Family::of(&address).as_raw().into(),
                lld.tids.cast(),
            )
        };
        // INVARIANT: Anything but -1 is an id.
        Ok(Self {
            id: id.try_into().map_err(|_| ENOSPC)?,
            adapter: adapter.clone(),
            address,
            is_filter,
            queue: queue.into(),
            _clip: clip,
        })
    }

    /// Returns the stid.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Tells whether the listener is a filter. Those take their ids from a range of their own.
    pub fn is_filter(&self) -> bool {
        self.is_filter
    }

    /// Has the adapter listen. `EBUSY` means that the filter's last change is still under way.
    pub fn start(&mut self) -> Result<Progress> {
        let lld = self.adapter.lld()?;
        let device = lld.first_port();
        let id = self.id;
        let queue = self.queue;
        let port = self.address.port().to_be();
        match self.address {
            SocketAddr::V4(address) if self.is_filter => {
                let ip = be32(address.ip());
                // SAFETY: `lld` keeps the port valid. The id is a filter's by the invariant, and
                // `&mut self` makes us that filter's only user.
                let code = unsafe {
                    sys::cxgb4_create_server_filter(device, id, ip, port, 0, queue, 0, 0)
                };
                request_result(code, Progress::Done)
            }
            SocketAddr::V4(address) => {
                let ip = be32(address.ip());
                // SAFETY: `lld` keeps the port valid, and the queue is one that cxgb4 gave us.
                let code = unsafe { sys::cxgb4_create_server(device, id, ip, port, 0, queue) };
                request_result(code, Progress::AwaitingAnswer)
            }
            SocketAddr::V6(address) => {
                let ip: [u64; 2] = zerocopy::transmute!(address.ip().octets());
                let ip = ip.as_ptr().cast();
                // SAFETY: As above, and `ip` points to the 16 aligned bytes of an `in6_addr`.
                let code = unsafe { sys::cxgb4_create_server6(device, id, ip, port, queue) };
                request_result(code, Progress::AwaitingAnswer)
            }
        }
    }

    /// Has the adapter stop listening. `EBUSY` is as for [`Server::start`].
    pub fn stop(&mut self) -> Result<Progress> {
        let lld = self.adapter.lld()?;
        let device = lld.first_port();
        let ipv6 = self.address.is_ipv6();
        if self.is_filter {
            // SAFETY: `lld` keeps the port valid. The id is a filter's by the invariant, and `&mut
            // self` makes us that filter's only user.
            let code =
                unsafe { sys::cxgb4_remove_server_filter(device, self.id, self.queue, ipv6) };
            request_result(code, Progress::Done)
        } else {
            // SAFETY: `lld` keeps the port valid.
            let code = unsafe { sys::cxgb4_remove_server(device, self.id, self.queue, ipv6) };
            request_result(code, Progress::AwaitingAnswer)
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(lld) = self.adapter.lld() {
            let family = Family::of(&self.address).as_raw();
            // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant.
            unsafe { sys::cxgb4_free_stid(lld.tids, self.id, family.into()) }
        }
    }
}
