// SPDX-License-Identifier: GPL-2.0

//! Ends connections because their adapter is being removed, or their port or VLAN is going.
//!
//! It runs in a task, and takes the lock of one endpoint at a time.

use super::{
    timeout,
    Cm, //
};
use abstractions::{
    net::NetDevice,
    timer::Deadline, //
};
use cxgb4::Stop;
use iwarp::endpoint::Event;
use kernel::{
    sync::atomic::ordering::Relaxed,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

/// How often an unload checks whether the orderly closes have ended.
const POLL_INTERVAL: Delta = Delta::from_millis(20);

/// Returns how long the adapter gets to confirm the aborts, and the stops of listeners.
fn abort_timeout(why: Stop) -> Delta {
    match why {
        // This wait is long because, if a QP has not stopped by its end, the driver turns off the
        // adapter's DMA, which stops Ethernet too.
        Stop::Unload => Delta::from_secs(20),
        _ => Delta::from_secs(2),
    }
}

impl Cm {
    /// Has every endpoint act on how far removal has got.
    ///
    /// The walk can miss an endpoint that is new, or is moving between tables. But holding an
    /// endpoint's spinlock is an RCU read-side section. So after the grace period any such endpoint
    /// sees the new stage of removal at its next step, and acts on it by itself.
    fn notify_endpoints(&self) {
        abstractions::compat::rcu::synchronize_rcu();
        self.endpoints
            .all()
            .for_each(|endpoint| endpoint.lock().follow_removal());
    }

    /// Closes the established connections in order, and sleeps until those and the closes that
    /// were under way have ended, so that peers get all that has completed here.
    fn close_all(&self) {
        let deadline = Deadline::after(timeout());
        for endpoint in self.endpoints.all() {
            endpoint.lock().handle(Event::Close);
        }
        for endpoint in self.endpoints.all() {
            while endpoint.lock().is_closing_in_order() && !deadline.has_passed() {
                fsleep(POLL_INTERVAL);
            }
        }
    }

    /// Ends every connection and listener. Afterwards all terminal events have been delivered, and
    /// nothing of cxgb4's is held.
    pub(crate) fn shut_down(&self, why: Stop) {
        self.users.close();
        if why == Stop::Unload {
            self.close_all();
        }
        self.given_up.store(why.is_failure(), Relaxed);
        self.removal.populate(why);
        self.stids
            .values()
            .for_each(|server| server.close_listeners());

        // An adapter that keeps running should be left with no connection, and the peers should be
        // told.
        if !why.is_failure() {
            self.notify_endpoints();
            self.stids.values().for_each(|server| server.stop());
            self.users.close_and_wait_timeout(abort_timeout(why));
            self.given_up.store(true, Relaxed);
        }
        self.notify_endpoints();
        self.stids.values().for_each(|server| server.release());
        // The only users that can be left are calls that are about to fail.
        self.users.close_and_wait();
        self.next_hops.drain();
    }

    /// Ends the connections that leave by `link`, which is being deleted or leaves its namespace.
    pub(crate) fn leave_link(&self, link: &NetDevice) {
        let port = link.physical().and_then(|it| self.hw.adapter.port_of(&it));
        if port.is_ok() {
            self.endpoints
                .all()
                .for_each(|endpoint| endpoint.lock().leave_link(link.id()));
        }
    }
}
