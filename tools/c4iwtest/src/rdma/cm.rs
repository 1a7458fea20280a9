// SPDX-License-Identifier: GPL-2.0

//! The connection manager.

use super::{Owned, await_readable, done, made, sys, text};
use anyhow::{Result, bail, ensure};
use socket2::SockAddr;
use std::{
    io,
    net::{IpAddr, SocketAddr},
    ptr,
    rc::Rc,
    slice,
    time::{Duration, Instant},
};

/// How many reads each end may have on their way.
const READ_DEPTH: u8 = 4;

pub struct Channel {
    raw: *mut sys::rdma_event_channel,
    pub(super) patience: Duration,
}

impl Channel {
    pub fn new(patience: Duration) -> Result<Rc<Self>> {
        // SAFETY: It takes nothing.
        let raw = made("rdma_create_event_channel", unsafe {
            sys::rdma_create_event_channel()
        })?;
        Ok(Rc::new(Self { raw, patience }))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: Each id of the channel has kept it alive.
        unsafe { sys::rdma_destroy_event_channel(self.raw) };
    }
}

pub struct Event {
    /// Its private data.
    pub data: Vec<u8>,
    /// The id that a connect request brings.
    new: Option<Id>,
}

pub struct Device {
    pub name: String,
    pub vendor: u32,
    pub part: u32,
    pub firmware: String,
}

/// An `rdma_cm_id`, with a channel of its own so that it gets no other's events.
pub struct Id {
    raw: Owned<sys::rdma_cm_id>,
    pub(super) channel: Rc<Channel>,
}

fn name(kind: sys::rdma_cm_event_type) -> String {
    // SAFETY: It returns a static string for any number.
    unsafe { text(sys::rdma_event_str(kind)) }.replace("RDMA_CM_EVENT_", "")
}

fn parameters(data: &[u8]) -> Result<sys::rdma_conn_param> {
    Ok(sys::rdma_conn_param {
        private_data: if data.is_empty() {
            ptr::null()
        } else {
            data.as_ptr().cast()
        },
        private_data_len: data.len().try_into()?,
        responder_resources: READ_DEPTH,
        initiator_depth: READ_DEPTH,
        ..Default::default()
    })
}

impl Id {
    fn adopt(raw: *mut sys::rdma_cm_id, channel: Rc<Channel>) -> Self {
        Self {
            raw: Owned(raw, sys::rdma_destroy_id),
            channel,
        }
    }

    pub(super) fn raw(&self) -> *mut sys::rdma_cm_id {
        self.raw.0
    }

    pub fn new(patience: Duration) -> Result<Self> {
        let channel = Channel::new(patience)?;
        let mut raw = ptr::null_mut();
        // SAFETY: The channel is alive, and the id keeps it so.
        done("rdma_create_id", unsafe {
            sys::rdma_create_id(channel.raw, &mut raw, ptr::null_mut(), sys::RDMA_PS_TCP)
        })?;
        Ok(Self::adopt(raw, channel))
    }

    /// The next event, which must be of this kind.
    pub fn expect(&self, kind: sys::rdma_cm_event_type) -> Result<Event> {
        let channel = &self.channel;
        let mut raw = ptr::null_mut();
        let what = format!("the event {}", name(kind));
        // SAFETY: The channel is alive. An event and its data are valid until it is acknowledged,
        // and the id of a connect request is ours from then on.
        let (found, status, event) = unsafe {
            await_readable((*channel.raw).fd, Instant::now() + channel.patience, &what)?;
            done(
                "rdma_get_cm_event",
                sys::rdma_get_cm_event(channel.raw, &mut raw),
            )?;
            let sys::rdma_cm_event {
                id,
                event,
                status,
                param,
                ..
            } = *raw;
            let data = match param.conn.private_data.cast::<u8>() {
                data if data.is_null() => Vec::new(),
                data => slice::from_raw_parts(data, param.conn.private_data_len.into()).to_vec(),
            };
            sys::rdma_ack_cm_event(raw);
            let is_request = event == sys::RDMA_CM_EVENT_CONNECT_REQUEST;
            let new = is_request.then(|| Self::adopt(id, channel.clone()));
            (event, status, Event { data, new })
        };
        match status {
            _ if found == kind => Ok(event),
            0 => bail!("expected {what}, and got {}", name(found)),
            _ => {
                let error = io::Error::from_raw_os_error(-status);
                bail!("expected {what}, and got {}: {error}", name(found))
            }
        }
    }

    pub fn bind(&self, address: SocketAddr) -> Result<()> {
        let address = SockAddr::from(address);
        // SAFETY: The id is alive, and the address is only read.
        done("rdma_bind_addr", unsafe {
            sys::rdma_bind_addr(self.raw(), address.as_ptr() as _)
        })
    }

    /// The device that the id is bound to.
    pub fn device(&self) -> Result<Device> {
        let mut attributes = sys::ibv_device_attr::default();
        // SAFETY: The id is alive, and with it its context. The library ends both strings.
        unsafe {
            let context = (*self.raw()).verbs;
            ensure!(!context.is_null(), "no RDMA device has it");
            done(
                "ibv_query_device",
                sys::ibv_query_device(context, &mut attributes),
            )?;
            Ok(Device {
                name: text(sys::ibv_get_device_name((*context).device)),
                vendor: attributes.vendor_id,
                part: attributes.vendor_part_id,
                firmware: text(attributes.fw_ver.as_ptr()),
            })
        }
    }

    pub fn listen(&self, backlog: u16) -> Result<()> {
        // SAFETY: The id is alive.
        done("rdma_listen", unsafe {
            sys::rdma_listen(self.raw(), backlog.into())
        })
    }

    fn peer(&self) -> Option<IpAddr> {
        // SAFETY: The id is alive, and the family tells which member of the union holds.
        unsafe {
            let address = &(*self.raw()).route.addr.__bindgen_anon_2;
            match address.dst_addr.sa_family.into() {
                libc::AF_INET => Some(address.dst_sin.sin_addr.s_addr.to_ne_bytes().into()),
                libc::AF_INET6 => Some(address.dst_sin6.sin6_addr.__in6_u.__u6_addr8.into()),
                _ => None,
            }
        }
    }

    /// The id and the private data of a listener's next request, which must come from `peer`.
    pub fn request(&self, peer: IpAddr) -> Result<(Self, Vec<u8>)> {
        let Event { data, new } = self.expect(sys::RDMA_CM_EVENT_CONNECT_REQUEST)?;
        let Some(mut id) = new else {
            bail!("a connect request has no id")
        };
        match id.peer() {
            Some(found) if found == peer => {}
            Some(found) => bail!("a connection came from {found}, and not from {peer}"),
            None => bail!("a connect request has no address"),
        }
        let channel = Channel::new(self.channel.patience)?;
        // SAFETY: Both are alive, and the id's only event has been acknowledged.
        done("rdma_migrate_id", unsafe {
            sys::rdma_migrate_id(id.raw(), channel.raw)
        })?;
        id.channel = channel;
        Ok((id, data))
    }

    pub fn resolve(&self, from: IpAddr, to: SocketAddr) -> Result<()> {
        let from = SockAddr::from(SocketAddr::new(from, 0));
        let to = SockAddr::from(to);
        // Let librdmacm time out before we do, since its error says more.
        let milliseconds = (self.channel.patience / 2).as_millis().try_into()?;
        // SAFETY: The id is alive, and the addresses are only read.
        done("rdma_resolve_addr", unsafe {
            sys::rdma_resolve_addr(
                self.raw(),
                from.as_ptr() as _,
                to.as_ptr() as _,
                milliseconds,
            )
        })?;
        self.expect(sys::RDMA_CM_EVENT_ADDR_RESOLVED)?;
        // SAFETY: The id is alive.
        done("rdma_resolve_route", unsafe {
            sys::rdma_resolve_route(self.raw(), milliseconds)
        })?;
        self.expect(sys::RDMA_CM_EVENT_ROUTE_RESOLVED).map(drop)
    }

    pub fn connect(&self, data: &[u8]) -> Result<()> {
        // SAFETY: The id is alive, and the data outlives the call.
        done("rdma_connect", unsafe {
            sys::rdma_connect(self.raw(), &mut parameters(data)?)
        })
    }

    pub fn accept(&self, data: &[u8]) -> Result<()> {
        // SAFETY: The id is alive, and the data outlives the call.
        done("rdma_accept", unsafe {
            sys::rdma_accept(self.raw(), &mut parameters(data)?)
        })
    }

    pub fn reject(&self, data: &[u8]) -> Result<()> {
        let length = data.len().try_into()?;
        // SAFETY: The id is alive, and the data outlives the call.
        done("rdma_reject", unsafe {
            sys::rdma_reject(self.raw(), data.as_ptr().cast(), length)
        })
    }

    pub fn disconnect(&self) -> Result<()> {
        // SAFETY: The id is alive.
        done("rdma_disconnect", unsafe {
            sys::rdma_disconnect(self.raw())
        })
    }
}
