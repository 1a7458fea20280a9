// SPDX-License-Identifier: GPL-2.0

//! One offloaded TCP connection.
//!
//! Each has a smoltcp interface of its own, as each has its own addresses, MTU and next hop.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::wire::{HardwareAddress, IpCidr};

use super::frame::{self, Segment};
use crate::net::{Event, Route, StreamId, Tuple};

const BUFFER_BYTES: usize = 256 * 1024;
/// How long the peer may leave a SYN, data or a FIN without any answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);
/// smoltcp retransmits after as little as 10 ms, sooner than an emulated guest can answer. Its
/// clock runs slower by this factor.
const CLOCK_DIVISOR: u32 = 8;
const MINIMUM_MTU: u16 = 576;

/// The frames that a stream has produced for the wire, and its events for the adapter.
#[derive(Default)]
pub(super) struct Output {
    pub(super) frames: Vec<Vec<u8>>,
    pub(super) events: Vec<Event>,
}

/// Which of the events that happen only once have been reported.
#[derive(Default)]
struct Reported {
    established: bool,
    peer_closed: bool,
    close_acked: bool,
    end: bool,
}

pub(super) struct Stream {
    id: StreamId,
    tuple: Tuple,
    route: Route,
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    /// The bytes that the socket has no room for yet.
    waiting: VecDeque<u8>,
    closing: bool,
    reported: Reported,
    started: Instant,
    /// Since when an answer has been due.
    unanswered_since: Option<Instant>,
    deadline: Option<Instant>,
}

impl Stream {
    pub(super) fn connect(id: StreamId, tuple: Tuple, route: Route) -> Self {
        let mut stream = Self::closed(id, tuple, route, BUFFER_BYTES);
        let socket = stream.sockets.get_mut::<Socket>(stream.handle);
        // With an impossible address the socket stays closed, which is reported as a reset.
        let _ = socket.connect(stream.interface.context(), tuple.peer, tuple.local);
        stream
    }

    pub(super) fn listen(id: StreamId, tuple: Tuple, route: Route) -> Self {
        let mut stream = Self::closed(id, tuple, route, BUFFER_BYTES);
        // As in `connect`.
        let _ = stream.socket().listen(tuple.local);
        stream
    }

    fn closed(id: StreamId, tuple: Tuple, route: Route, buffer_bytes: usize) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = fastrand::u64(..);
        let zero = smoltcp::time::Instant::ZERO;
        let mut interface = Interface::new(config, &mut Link::new(&route, None), zero);
        let local = tuple.local.ip();
        if !local.is_multicast() && local != std::net::Ipv4Addr::BROADCAST {
            let host = IpCidr::new(local.into(), if local.is_ipv4() { 32 } else { 128 });
            interface.update_ip_addrs(|addresses| addresses.extend([host]));
        }

        let buffer = || SocketBuffer::new(vec![0; buffer_bytes]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        let mut sockets = SocketSet::new(Vec::new());
        Self {
            id,
            tuple,
            route,
            interface,
            handle: sockets.add(socket),
            sockets,
            waiting: VecDeque::new(),
            closing: false,
            reported: Reported::default(),
            started: Instant::now(),
            unanswered_since: None,
            deadline: None,
        }
    }

    pub(super) fn tuple(&self) -> Tuple {
        self.tuple
    }

    pub(super) fn port(&self) -> u8 {
        self.route.port
    }

    /// Takes over what an L2 entry holds: the next hop and the VLAN tag.
    pub(super) fn reroute(&mut self, route: Route) {
        self.route.next_hop = route.next_hop;
        self.route.vlan = route.vlan;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether a segment with this stream's tuple, arriving on `port`, is for it.
    pub(super) fn takes(&self, segment: &Segment<'_>, port: u8) -> bool {
        !self.reported.end && self.route.port == port && segment.is_on_vlan(self.route.vlan)
    }

    pub(super) fn backlog(&self) -> usize {
        self.waiting.len() + self.sockets.get::<Socket>(self.handle).send_queue()
    }

    pub(super) fn queue(&mut self, bytes: &[u8]) {
        self.waiting.extend(bytes);
    }

    pub(super) fn close(&mut self) {
        self.closing = true;
    }

    /// Takes in a segment, then runs.
    pub(super) fn receive(&mut self, segment: &Segment<'_>, now: Instant) -> Output {
        let backlog = self.backlog();
        let state = self.socket().state();
        let mut output = Output::default();
        self.exchange(Some(segment.packet), now, &mut output);
        self.unanswered_since = None;
        if (state, self.socket().state()) == (State::LastAck, State::Closed) && !segment.reset {
            self.reported.end = true;
            output.events.push(Event::CloseAcked(self.id));
        }
        self.step(now, &mut output);
        if self.backlog() < backlog && !self.reported.end {
            output.events.push(Event::Drained(self.id));
        }
        output
    }

    /// Sends and reports whatever is due.
    pub(super) fn run(&mut self, now: Instant) -> Output {
        let mut output = Output::default();
        self.step(now, &mut output);
        output
    }

    /// Returns the stream's last frames.
    pub(super) fn finish(&mut self, reset: bool, now: Instant) -> Output {
        let mut output = Output::default();
        if reset && !self.reported.end {
            self.feed_socket();
            self.exchange(None, now, &mut output);
            self.socket().abort();
            self.exchange(None, now, &mut output);
        }
        self.deadline = None;
        output
    }

    fn step(&mut self, now: Instant, output: &mut Output) {
        if !self.reported.end {
            self.report(&mut output.events);
        }
        if !self.reported.end {
            self.feed_socket();
            self.exchange(None, now, output);
            self.set_deadline(now, &mut output.events);
        }
        if self.reported.end {
            self.deadline = None;
        }
    }

    fn report(&mut self, events: &mut Vec<Event>) {
        use State::{
            CloseWait, Closed, Closing, FinWait2, LastAck, Listen, SynReceived, SynSent, TimeWait,
        };
        let id = self.id;
        let state = self.socket().state();
        let mut data = vec![0; self.socket().recv_queue()];
        let received = self.socket().recv_slice(&mut data).unwrap_or(0);

        let reported = &mut self.reported;
        let first = |flag: &mut bool, now: bool| now && !std::mem::replace(flag, true);
        let open = !matches!(state, Closed | Listen | SynSent | SynReceived);
        let peer_closed = matches!(state, CloseWait | LastAck | Closing | TimeWait);
        let close_acked = matches!(state, FinWait2 | TimeWait);
        let happened = [
            first(&mut reported.established, open).then_some(Event::Established(id)),
            (received > 0).then_some(Event::Data(id, data)),
            first(&mut reported.peer_closed, peer_closed).then_some(Event::PeerClosed(id)),
            first(&mut reported.close_acked, close_acked).then_some(Event::CloseAcked(id)),
        ];
        events.extend(happened.into_iter().flatten());
        // A reset during a passive open leaves the socket listening.
        if matches!(state, Closed | Listen) {
            reported.end = true;
            if !(reported.peer_closed && reported.close_acked) {
                events.push(Event::Reset(id));
            }
        }
    }

    fn feed_socket(&mut self) {
        let socket = self.sockets.get_mut::<Socket>(self.handle);
        while let Ok(taken @ 1..) = socket.send_slice(self.waiting.as_slices().0) {
            self.waiting.drain(..taken);
        }
        if self.closing && self.waiting.is_empty() && self.reported.established {
            socket.close();
        }
    }

    fn set_deadline(&mut self, now: Instant, events: &mut Vec<Event>) {
        let answer_due = !self.reported.established
            || self.backlog() > 0
            || self.closing && !self.reported.close_acked;
        self.unanswered_since = answer_due.then(|| self.unanswered_since.unwrap_or(now));
        let give_up = self.unanswered_since.map(|since| since + PATIENCE);
        if give_up.is_some_and(|at| at <= now) {
            self.reported.end = true;
            events.push(Event::TimedOut(self.id));
        }
        let delay = self.interface.poll_delay(self.clock(now), &self.sockets);
        let soonest = Duration::from_millis(1);
        let timer = delay.map(|delay| now + Duration::from(delay).max(soonest) * CLOCK_DIVISOR);
        self.deadline = timer.into_iter().chain(give_up).min();
    }

    /// Gives smoltcp `packet`, or else lets it send all that it can.
    fn exchange(&mut self, packet: Option<&[u8]>, now: Instant, output: &mut Output) {
        let now = self.clock(now);
        let mut link = Link::new(&self.route, packet);
        let interface = &mut self.interface;
        let sockets = &mut self.sockets;
        if packet.is_some() {
            interface.poll_ingress_single(now, &mut link, sockets);
        } else {
            while interface.poll_egress(now, &mut link, sockets) != PollResult::None {}
        }
        let wrap = |packet| frame::wrap(&self.route, self.tuple.local.is_ipv6(), packet);
        output.frames.extend(link.sent.into_iter().map(wrap));
    }

    fn clock(&self, now: Instant) -> smoltcp::time::Instant {
        let elapsed = now.saturating_duration_since(self.started) / CLOCK_DIVISOR;
        smoltcp::time::Instant::ZERO + elapsed.into()
    }

    fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }
}

/// Returns the reset with which a closed port answers `syn`.
pub(super) fn refusal(syn: &Segment<'_>) -> Vec<Vec<u8>> {
    let route = Route {
        port: 0,
        source: syn.destination,
        next_hop: syn.source,
        vlan: syn.vlan,
        tos: 0,
        mtu: MINIMUM_MTU,
    };
    let mut closed = Stream::closed(StreamId(0), syn.tuple, route, 0);
    closed.receive(syn, Instant::now()).frames
}

/// The device under a stream's interface, for the length of one exchange.
struct Link<'a> {
    mtu: u16,
    arrived: Option<&'a [u8]>,
    sent: Vec<Vec<u8>>,
}

impl<'a> Link<'a> {
    fn new(route: &Route, arrived: Option<&'a [u8]>) -> Self {
        Self {
            mtu: route.mtu.max(MINIMUM_MTU),
            arrived,
            sent: Vec::new(),
        }
    }
}

struct Arrived<'a>(&'a [u8]);
struct Sent<'a>(&'a mut Vec<Vec<u8>>);

impl phy::RxToken for Arrived<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for Sent<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut packet = vec![0; length];
        let result = fill(&mut packet);
        self.0.push(packet);
        result
    }
}

impl phy::Device for Link<'_> {
    type RxToken<'a>
        = Arrived<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Sent<'a>
    where
        Self: 'a;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Arrived<'_>, Sent<'_>)> {
        Some((Arrived(self.arrived.take()?), Sent(&mut self.sent)))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<Sent<'_>> {
        Some(Sent(&mut self.sent))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = self.mtu.into();
        capabilities
    }
}
