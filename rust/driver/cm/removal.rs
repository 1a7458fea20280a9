// SPDX-License-Identifier: GPL-2.0

//! Ending connections because their adapter or their VLAN is going.

use crate::device::Device;
use cxgb4::Stop;
use iwarp::endpoint::Event;
use kernel::time::{delay::fsleep, Delta, Instant, Monotonic};

const POLL: Delta = Delta::from_millis(5);

/// How long the adapter gets to answer.
fn patience(why: Stop) -> Delta {
    match why {
        // It runs on for Ethernet's sake, so only its own word can make a QP's buffers safe.
        Stop::Unload => Delta::from_secs(20),
        Stop::Detach | Stop::Down => Delta::from_secs(2),
        Stop::Fatal => Delta::ZERO,
    }
}

/// Ends every connection and listener. Afterwards all terminal events have been delivered, and
/// nothing of cxgb4's is held.
pub(crate) fn shut_down(device: &Device, why: Stop) {
    let tables = &device.cm;
    let listeners = || tables.stids.iter().map(|(_, listener)| listener);
    tables.close();

    // An adapter that runs on should be left with no connection, and the peers be told.
    let start = Instant::<Monotonic>::now();
    while !tables.is_deserted() && start.elapsed() < patience(why) {
        for endpoint in tables.all_endpoints() {
            let _ = endpoint.handle(Event::Evicted);
        }
        listeners().for_each(|listener| listener.stop());
        fsleep(POLL);
    }

    while !tables.is_deserted() {
        for endpoint in tables.all_endpoints() {
            match why {
                Stop::Fatal => _ = endpoint.handle(Event::Removed),
                _ => endpoint.abandon(why),
            }
        }
        listeners().for_each(|listener| listener.release());
        fsleep(POLL);
    }
}

/// Ends the connections that leave by the VLAN device with this index.
pub(crate) fn leave_vlan(device: &Device, index: u32) {
    for endpoint in device.cm.all_endpoints() {
        endpoint.leave_device(index);
    }
}
