// SPDX-License-Identifier: GPL-2.0

//! Finds the path to a peer: its route, its L2T entry, the adapter's queues for its port, and the
//! TCP options that follow. Nothing here sleeps, because a SYN needs its path in the softirq.

use super::{
    obstacle::Obstacle,
    Cm,
    Endpoints, //
};
use crate::hw::Hw;
use abstractions::{
    compat::errors::EHOSTUNREACH,
    net::{
        self,
        namespace::{
            Anchor,
            Namespace, //
        },
        DeviceId,
        Neighbour,
        NetDevice,
        Route, //
    }, //
};
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use cxgb4::params;
use iwarp::{
    syn::Syn,
    Pool, //
};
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

/// Tells whether a client has chosen the device that it is bound to, and `route` leaves by another.
#[inline(never)]
fn misses_chosen_device(
    namespace: &Namespace,
    anchor: &Anchor,
    route: &Route<'_>,
    peer: &SocketAddr,
) -> bool {
    const ANY4: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);
    const ANY6: SocketAddr = SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 0);

    let is_bound = |device: &NetDevice| device.index() == anchor.device;
    if route
        .device()
        .is_ok_and(|it| is_bound(&it) || it.loops_back())
    {
        return false;
    }
    // The core also binds a client that has named no address, to the device of the route for the
    // peer's address alone. If that is the device, a rule on the source, the ports or the TOS has
    // chosen the other one.
    let anywhere = if peer.is_ipv4() { &ANY4 } else { &ANY6 };
    let mut peer = *peer;
    peer.set_port(0);
    let plain = Route::find(namespace, anchor.domain.vrf, anywhere, &peer, 0);
    !plain.is_ok_and(|plain| plain.device().is_ok_and(|it| is_bound(&it)))
}

/// The first hop to a peer, and the queues that serve its port.
pub(super) struct NextHop {
    pub(super) entry: cxgb4::L2Entry<Endpoints>,
    /// The device that the route leaves by, and its port. A connection within the host has none.
    links: Option<[DeviceId; 2]>,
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
        anchor: &Anchor,
        ends: &FourTuple,
        tos: u8,
        priority_tos: u8,
        owner: &SocketAddr,
    ) -> Result<Self, Obstacle> {
        let namespace = anchor.domain.namespace.get();
        let namespace = namespace.map_err(|_| Obstacle::NoRoute)?;
        let find = |device| Route::find(&namespace, device, &ends.local, &ends.peer, tos);
        // The bound device comes second. A look-up for it would miss the host's own addresses on
        // other devices, and would take an unreachable peer to be on the link.
        let mut route = find(anchor.domain.vrf)?;
        if anchor.device != 0 && misses_chosen_device(&namespace, anchor, &route, &ends.peer) {
            route = find(anchor.device)?;
        }
        Self::on_route(cm, &namespace, &route, priority_tos, owner)
    }

    // The look-up of a route goes deep into the softirq's stack, so this frame is not on it then.
    #[inline(never)]
    fn on_route(
        cm: &Cm,
        namespace: &Namespace,
        route: &Route<'_>,
        priority_tos: u8,
        owner: &SocketAddr,
    ) -> Result<Self, Obstacle> {
        let egress = route.device()?;
        let loops_back = egress.loops_back();
        let (physical, mtu) = if loops_back {
            let physical = namespace.owner(owner.ip(), net::scope(owner))?.physical()?;
            let mtu = physical.mtu();
            (physical, mtu)
        } else {
            (egress.physical()?, route.mtu())
        };
        // Check the port first, because looking up a neighbour creates one.
        let port = match cm.hw.adapter.port_of(&physical) {
            Err(error) if error == EHOSTUNREACH => {
                let chosen = if loops_back { &physical } else { &egress };
                return Err(Obstacle::ForeignRoute(chosen.name()));
            }
            port => port?,
        };
        let neighbour = if loops_back {
            // cxgb4 loops frames back only for a neighbour on a loopback device, which a VRF's is
            // not. And it shares that L2T entry between all namespaces.
            Neighbour::loopback(route.peer())?
        } else {
            route.next_hop()?
        };

        // Each channel has an equal share of the queues, of which its port uses the first.
        let info = cm.hw.adapter.info();
        let first_of = |queues: usize| {
            let share = queues.checked_div(info.nchan.into()).ok_or(ENODEV)?;
            share.checked_mul(port.index.into()).ok_or(ENODEV)
        };
        let rx_queue = info.rxq_ids.get(first_of(info.rxq_ids.len())?);
        let entry = match cm.next_hops.get(&neighbour, port, priority_tos) {
            Err(error) if error == ENOMEM => {
                cm.hw.stats.refusals.l2t.bump();
                return Err(Obstacle::NoRoom(Pool::L2t));
            }
            entry => entry?,
        };
        Ok(Self {
            entry,
            links: (!loops_back).then(|| [egress.id(), physical.id()]),
            port,
            rx_queue: *rx_queue.ok_or(ENODEV)?,
            tx_queue: first_of(info.ntxq.into())?
                .try_into()
                .map_err(Error::from)?,
            mtu: mtu.try_into().unwrap_or(u16::MAX),
        })
    }

    /// Returns the index of the port whose link the connection needs. One within the host has none.
    pub(super) fn wire_port(&self) -> Option<u8> {
        self.links.map(|_| self.port.index)
    }

    pub(super) fn leaves_by(&self, link: DeviceId) -> bool {
        self.links.is_some_and(|links| links.contains(&link))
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
    pub(super) fn new(
        cm: &Cm,
        anchor: &Anchor,
        ends: &FourTuple,
        tos: u8,
    ) -> Result<Self, Obstacle> {
        Ok(Self {
            hop: NextHop::find(cm, anchor, ends, tos, tos, &ends.peer)?,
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
