// SPDX-License-Identifier: GPL-2.0

//! The way to a peer: its route, its next hop, and the adapter's queues for that port.

use super::tables::Endpoints;
use crate::device::Device;
use abstractions::net::{self, NetDevice};
use core::net::SocketAddr;
use cxgb4::{params, Clip, L2Entry, Port, Queue, Request, Reusable};
use iwarp::syn::Syn;
use kernel::prelude::*;
use rdma::iwarp::FourTuple;
use t4::{cpl::open::Options, request::WorkRequest};

const TIMESTAMP_OPTION_LEN: u16 = 12;

/// The length of a segment's IP and TCP headers.
pub(super) fn header_len(route: &FourTuple, timestamps: bool) -> u16 {
    let plain: u16 = if route.peer.is_ipv6() { 60 } else { 40 };
    plain.saturating_add(if timestamps { TIMESTAMP_OPTION_LEN } else { 0 })
}

/// The first hop to a peer, and the queues that serve its port.
pub(super) struct NextHop {
    pub(super) entry: L2Entry<Endpoints>,
    /// The index of the device that the route leaves by.
    pub(super) egress: u32,
    pub(super) port: Port,
    pub(super) rx_queue: u16,
    tx_queue: u16,
    mtu: u16,
}

impl NextHop {
    /// Finds the hop for `ends`, whose frames get the VLAN priority that goes with `priority_tos`.
    ///
    /// A connection within the host loops back in the port that has the address `owner`.
    pub(super) fn find(
        device: &Device,
        ends: &FourTuple,
        tos: u8,
        priority_tos: u8,
        owner: &SocketAddr,
    ) -> Result<Self> {
        let route = net::Route::find(&ends.local, &ends.peer, tos)?;
        let egress = route.device()?;
        let (physical, mtu) = if egress.is_loopback() {
            let physical = NetDevice::owning(owner.ip(), net::scope(owner))?.physical()?;
            let mtu = physical.mtu();
            (physical, mtu)
        } else {
            (egress.physical()?, route.mtu())
        };
        // Before the neighbour, which a look-up creates.
        let port = device.adapter.port_of(&physical)?;
        let neighbour = route.next_hop()?;

        // Each channel has an equal share of the queues, of which its port uses the first.
        let info = device.adapter.info();
        let first_of = |queues: usize| {
            let share = queues.checked_div(info.nchan.into()).ok_or(ENODEV)?;
            share.checked_mul(port.index().into()).ok_or(ENODEV)
        };
        let rx_queue = info.rxq_ids.get(first_of(info.rxq_ids.len())?);
        Ok(Self {
            entry: device.cm.next_hops.get(&neighbour, port, priority_tos)?,
            egress: egress.index(),
            port,
            rx_queue: *rx_queue.ok_or(ENODEV)?,
            tx_queue: first_of(info.ntxq.into())?.try_into()?,
            mtu: mtu.try_into().unwrap_or(u16::MAX),
        })
    }

    pub(super) fn control_queue(&self) -> Queue {
        Queue::Control(self.port.index().into())
    }

    pub(super) fn transmit_queue(&self) -> Queue {
        Queue::Offload(self.tx_queue)
    }
}

/// Whether a connection can do without a request.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// It can be aborted instead.
    Ordinary,
    /// It cannot end without it, even if there is no memory.
    Vital,
}

/// A connection's buffers for requests.
///
/// The first mostly serves for all. If cxgb4 still has that, the other two are for an abort, and
/// for the acknowledgement of an abort that crosses it.
pub(super) struct Buffers([Reusable<{ WorkRequest::MAX_LEN }>; 3]);

impl Buffers {
    fn new() -> Result<Self> {
        let new = || Reusable::new(GFP_KERNEL);
        Ok(Self([new()?, new()?, new()?]))
    }

    /// Returns a buffer that holds `request`.
    pub(super) fn fill(&mut self, need: Need, request: &WorkRequest) -> Result<Request> {
        let lent = match (need, &mut self.0) {
            (Need::Ordinary, [first, ..]) => first.lend(),
            (Need::Vital, all) => all.iter_mut().find_map(Reusable::lend),
        };
        let Some(mut buffer) = lent else {
            return Request::from_bytes(request.as_bytes(), GFP_KERNEL);
        };
        buffer.push(request.as_bytes())?;
        Ok(buffer)
    }
}

/// All that a connection needs besides its id.
pub(super) struct Path {
    pub(super) hop: NextHop,
    pub(super) buffers: Buffers,
    pub(super) receive_window: u32,
    _clip: Option<Clip>,
}

impl Path {
    pub(super) fn new(device: &Device, ends: &FourTuple, tos: u8) -> Result<Self> {
        Ok(Self {
            hop: NextHop::find(device, ends, tos, tos, &ends.peer)?,
            buffers: Buffers::new()?,
            receive_window: params::RCV_WIN.get(),
            _clip: Clip::new(&device.adapter, &ends.local.ip())?,
        })
    }

    /// The options for opening on this path, or for answering `syn`, which limits them.
    pub(super) fn options(
        &self,
        device: &Device,
        ends: &FourTuple,
        tos: u8,
        syn: Option<&Syn>,
    ) -> Options {
        let offered = |option: fn(&Syn) -> bool| syn.is_none_or(option);
        let timestamps =
            params::ENABLE_TCP_TIMESTAMPS.enabled() && offered(|syn| syn.options.timestamps);
        let headers = header_len(ends, timestamps);
        let mtu = match syn.map(|syn| syn.options.mss) {
            None | Some(0) => self.hop.mtu,
            Some(mss) => self.hop.mtu.min(mss.saturating_add(headers)),
        };
        Options {
            mtu_index: device.adapter.mtu_index(mtu, headers),
            l2t_index: self.hop.entry.index(),
            channel: self.hop.port.channel,
            source_mac: self.hop.port.source_mac,
            rx_queue: self.hop.rx_queue,
            tos,
            receive_window: self.receive_window,
            no_congestion: params::NOCONG.enabled(),
            ecn: params::ENABLE_ECN.enabled() && offered(|syn| syn.ecn),
            timestamps,
            sack: params::ENABLE_TCP_SACK.enabled() && offered(|syn| syn.options.sack),
            window_scaling: params::ENABLE_TCP_WINDOW_SCALING.enabled(),
        }
    }
}
