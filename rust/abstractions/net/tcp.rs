// SPDX-License-Identifier: GPL-2.0

//! The sockets on which the host's own TCP listens, in all namespaces.
//!
//! Listing them needs process context, and briefly takes the lock of the port's bind bucket.

use super::namespace::NamespaceId;
use core::net::{
    IpAddr,
    Ipv6Addr, //
};
use kernel::{
    prelude::*,
    task::Task, //
};

/// A description of a listening socket. It does not keep the socket, which may have closed since.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TcpListener(sys::c4_tcp_listener);

impl TcpListener {
    /// Describes each socket that listens on `port`. Connections, and sockets that are only bound,
    /// are left out.
    pub fn all_on(port: u16) -> Result<KVVec<Self>> {
        let mut found = KVVec::<Self>::new();
        loop {
            // SAFETY: The helper writes no more entries than the vector has, and `Self` has the
            // layout of one.
            let count = unsafe { sys::tcp_listeners(port, found.as_mut_ptr().cast(), found.len()) };
            if count <= found.len() {
                found.truncate(count);
                return Ok(found);
            }
            // The spare room ends the loop even while more sockets begin to listen.
            let blank = Self(sys::c4_tcp_listener::default());
            found = KVVec::from_elem(blank, count.saturating_mul(2), GFP_KERNEL)?;
        }
    }

    /// The address that the socket is bound to. One that is mapped from IPv4 is given as IPv4.
    pub fn address(&self) -> IpAddr {
        Ipv6Addr::from(self.0.address).to_canonical()
    }

    /// Whether the socket accepts IPv4 clients.
    pub fn hears_ipv4(&self) -> bool {
        match self.address() {
            IpAddr::V4(_) => true,
            IpAddr::V6(address) => address.is_unspecified() && !self.0.ipv6_only,
        }
    }

    /// The namespace that the socket is in.
    pub fn namespace(&self) -> NamespaceId {
        NamespaceId(self.0.netns)
    }

    /// The index of the device that the socket is bound to, if there is one.
    pub fn device(&self) -> Option<u32> {
        (self.0.device != 0).then_some(self.0.device)
    }

    /// The socket's owner, as the initial user namespace numbers users.
    pub fn uid(&self) -> u32 {
        self.0.uid
    }

    /// Whether the socket's owner is the user that `task` runs as.
    pub fn has_user_of(&self, task: &Task) -> bool {
        // SAFETY: The reference keeps the task, and a task has credentials until it is freed.
        self.0.uid == unsafe { sys::task_socket_uid(task.as_ptr()) }
    }

    /// Whether `task` has this socket open, or another of the same `SO_REUSEPORT` group.
    pub fn is_open_in(&self, task: &Task) -> bool {
        // SAFETY: The reference keeps the task. The helper takes the task's lock to keep its table
        // of descriptors, and only reads the description.
        unsafe { sys::task_has_tcp_listener(task.as_ptr(), &self.0) }
    }
}
