// SPDX-License-Identifier: GPL-2.0

//! Finds the path to a peer: its route, its L2T entry, the adapter's queues for its port, and the
//! TCP options that follow. Nothing here sleeps, because a SYN needs its path in the softirq.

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
use kernel::prelude::*;
use rdma::iwarp::FourTuple;
use t4::cpl::ConnectionOptions;

/// The length of a segment's IP and TCP headers.
pub(super) fn header_len(ends: &FourTuple, timestamps: bool) -> u16 {
    match ends.peer {
        SocketAddr::V4(_) if timestamps => 52,
        SocketAddr::V4(_) => 40,
        SocketAddr::V6(_) if timestamps => 72,
        SocketAddr::V6(_) => 60,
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
        // Check the port first, because looking up a neighbour creates one.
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

/// The next hop and the receive window of a connection.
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

    /// Returns the TCP options for an active open on this path, or for the answer to `syn`. An
    /// answer has timestamps, SACK and ECN only if the SYN offers them, and keeps to its MSS.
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
