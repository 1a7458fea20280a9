// SPDX-License-Identifier: GPL-2.0

//! The way to a peer: its route, its next hop, and the adapter's queues for that port.

use super::{
    Cm,
    Endpoints, //
};
use crate::hw::Hw;
use abstractions::net::{
    self,
    NetDevice, //
};
use core::net::SocketAddr;
use cxgb4::params;
use iwarp::syn::Syn;
use kernel::{
    alloc::Flags,
    prelude::*, //
};
use rdma::iwarp::FourTuple;
use t4::{
    cpl::ConnectionOptions,
    WorkRequest, //
};

/// The length of a segment's IP and TCP headers.
pub(super) fn header_len(ends: &FourTuple, timestamps: bool) -> u16 {
    match (ends.peer.is_ipv6(), timestamps) {
        (false, false) => 40,
        (false, true) => 52,
        (true, false) => 60,
        (true, true) => 72,
    }
}

/// The first hop to a peer, and the queues that serve its port.
pub(super) struct NextHop {
    pub(super) entry: cxgb4::L2Entry<Endpoints>,
    /// The index of the device that the route leaves by.
    pub(super) egress: u32,
    pub(super) port: cxgb4::Port,
    pub(super) rx_queue: u16,
    tx_queue: u16,
    mtu: u16,
}

impl NextHop {
    /// Finds the hop for `ends`, whose frames get the VLAN priority that goes with `priority_tos`.
    ///
    /// A connection within the host loops back in the port that has the address `owner`.
    pub(super) fn find(
        cm: &Cm,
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
        let port = cm.hw.adapter.port_of(&physical)?;
        let neighbour = route.next_hop()?;

        // Each channel has an equal share of the queues, of which its port uses the first.
        let info = cm.hw.adapter.info();
        let first_of = |queues: usize| {
            let share = queues.checked_div(info.nchan.into()).ok_or(ENODEV)?;
            share.checked_mul(port.index.into()).ok_or(ENODEV)
        };
        let rx_queue = info.rxq_ids.get(first_of(info.rxq_ids.len())?);
        Ok(Self {
            entry: cm.next_hops.get(&neighbour, port, priority_tos)?,
            egress: egress.index(),
            port,
            rx_queue: *rx_queue.ok_or(ENODEV)?,
            tx_queue: first_of(info.ntxq.into())?.try_into()?,
            mtu: mtu.try_into().unwrap_or(u16::MAX),
        })
    }

    pub(super) fn control_queue(&self) -> cxgb4::Queue {
        cxgb4::Queue::Control(self.port.index.into())
    }

    pub(super) fn transmit_queue(&self) -> cxgb4::Queue {
        cxgb4::Queue::Offload(self.tx_queue)
    }
}

/// Whether a request may take one of the buffers that a connection keeps in reserve.
#[derive(Clone, Copy)]
pub(super) enum Reserve {
    /// No: if there is no memory for the request, the connection can be aborted instead.
    Keep,
    /// Yes: the connection cannot end without the request.
    Use,
}

/// A connection's buffers for requests.
///
/// The first mostly serves for all. If cxgb4 still has that, the other two are for an abort, and
/// for the acknowledgement of an abort that crosses it.
pub(super) struct Buffers([cxgb4::Reusable; 3]);

impl Buffers {
    pub(super) fn new(flags: Flags) -> Result<Self> {
        let new = || cxgb4::Reusable::new(WorkRequest::MAX_LEN, flags);
        Ok(Self([new()?, new()?, new()?]))
    }

    /// Returns a buffer that holds `request`.
    pub(super) fn fill(
        &mut self,
        reserve: Reserve,
        request: &WorkRequest,
    ) -> Result<cxgb4::Request> {
        let lent = match (reserve, &mut self.0) {
            (Reserve::Keep, [first, ..]) => first.lend(),
            (Reserve::Use, all) => all.iter_mut().find_map(cxgb4::Reusable::lend),
        };
        let Some(mut buffer) = lent else {
            return cxgb4::Request::from_bytes(request.as_bytes(), GFP_ATOMIC);
        };
        buffer.push(request.as_bytes())?;
        Ok(buffer)
    }
}

/// All that a connection needs besides its id.
pub(super) struct Path {
    pub(super) hop: NextHop,
    pub(super) receive_window: u32,
}

impl Path {
    pub(super) fn new(cm: &Cm, ends: &FourTuple, tos: u8) -> Result<Self> {
        Ok(Self {
            hop: NextHop::find(cm, ends, tos, tos, &ends.peer)?,
            receive_window: params::RCV_WIN.get(),
        })
    }

    /// The options for opening on this path, or for answering `syn`, which limits them.
    pub(super) fn options(
        &self,
        hw: &Hw,
        ends: &FourTuple,
        tos: u8,
        syn: Option<&Syn>,
    ) -> ConnectionOptions {
        let offered = |option: fn(&Syn) -> bool| syn.is_none_or(option);
        let timestamps =
            params::ENABLE_TCP_TIMESTAMPS.enabled() && offered(|syn| syn.options.timestamps);
        let headers = header_len(ends, timestamps);
        let stated = syn.map(|syn| syn.options.mss).filter(|mss| *mss != 0);
        let peers = stated.and_then(|mss| mss.checked_add(headers));
        let mtu = peers.map_or(self.hop.mtu, |mtu| mtu.min(self.hop.mtu));
        ConnectionOptions {
            mss_idx: hw.adapter.mtu_index(mtu, headers),
            l2t_idx: self.hop.entry.index,
            tx_chan: self.hop.port.channel,
            smac_sel: self.hop.port.source_mac,
            rss_queue: self.hop.rx_queue,
            tos,
            rcv_win: self.receive_window,
            no_cong: params::NOCONG.enabled(),
            cctrl_ecn: params::ENABLE_ECN.enabled() && offered(|syn| syn.ecn),
            tstamps_en: timestamps,
            sack_en: params::ENABLE_TCP_SACK.enabled() && offered(|syn| syn.options.sack),
            wnd_scale_en: params::ENABLE_TCP_WINDOW_SCALING.enabled(),
        }
    }
}
