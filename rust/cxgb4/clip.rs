// SPDX-License-Identifier: GPL-2.0

//! The adapter's table of local IPv6 addresses (CLIP), without which it cannot match a connection.
//!
//! cxgb4 changes that table through the firmware's mailbox. It spins for the mailbox, for seconds
//! if that is busy, under a lock that every other use of the table needs too. So no call for the
//! table is safe in a softirq or under a spinlock. This module counts the driver's uses of each
//! address itself, and takes or returns one count of cxgb4's from a context that may sleep.
//!
//! Claiming and dropping an address take only the `addresses` spinlock, in a task or a softirq.
//! Calls into cxgb4 are made under the `calls` mutex, by the worker or by [`Clip::enter`].
//!
//! C header: `drivers/net/ethernet/chelsio/cxgb4/clip_tbl.h`

use crate::{
    adapter::Lld,
    Adapter, //
};
use abstractions::{
    new_lock,
    sync::SpinLockBh,
    timer::Deadline,
    workqueue::Handle, //
};
use core::net::{
    IpAddr,
    Ipv6Addr, //
};
use kernel::{
    alloc::{
        flags::{
            GFP_ATOMIC,
            GFP_KERNEL, //
        },
        KVec, //
    },
    error::{
        to_result,
        Result, //
    },
    impl_has_work,
    init::InPlaceInit,
    new_mutex,
    new_work,
    sync::{
        Arc,
        Mutex, //
    },
    task::might_sleep,
    time::{
        delay::fsleep,
        Delta, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use pin_init::{
    pin_data,
    pin_init, //
};

/// The table has room for this many addresses before a claim has to allocate. The CLIP of a T4 or
/// T5 holds no more.
const USUAL_ADDRESSES: usize = 32;

/// How long the worker puts off freeing addresses while the mailbox is busy.
const MAILBOX_TIMEOUT: Delta = Delta::from_secs(2);
/// The pause between looks at the mailbox, which a busy user leaves free only briefly.
const MAILBOX_POLL: Delta = Delta::from_micros(50);

/// Whether an address is in cxgb4's table.
#[derive(Clone, Copy, PartialEq)]
enum ClipState {
    /// The worker has yet to call `cxgb4_clip_get()`.
    Wanted,
    /// The driver owns one of cxgb4's references to the address.
    Entered,
    /// `cxgb4_clip_get()` has failed. Only [`Clip::enter`] tries again.
    Refused,
}

struct Address {
    ip: Ipv6Addr,
    /// The number of [`Clip`]s. The worker removes an address that has none.
    users: usize,
    state: ClipState,
}

/// The addresses that the driver uses on one adapter.
///
/// A worker gives unused addresses back to cxgb4. So the workqueue must be flushed after the last
/// [`Clip`] has been dropped, and while the adapter is attached.
#[pin_data]
pub struct ClipTable {
    adapter: Arc<Adapter>,
    queue: Handle,
    /// Held for each call into cxgb4, and to remove an address or change its state.
    #[pin]
    calls: Mutex<()>,
    #[pin]
    addresses: SpinLockBh<KVec<Address>>,
    #[pin]
    work: Work<Self>,
}

impl ClipTable {
    /// Creates an empty table, whose worker runs on `queue`.
    pub fn new(adapter: Arc<Adapter>, queue: Handle) -> Result<Arc<Self>> {
        let addresses = KVec::with_capacity(USUAL_ADDRESSES, GFP_KERNEL)?;
        let table = pin_init!(Self {
            adapter,
            queue,
            calls <- new_mutex!((), "ClipTable::calls"),
            addresses <- new_lock!(addresses, "ClipTable::addresses"),
            work <- new_work!("ClipTable::work"),
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Begins a use of `ip`, which the worker enters if need be. It does not sleep.
    ///
    /// IPv4 addresses and the wildcard need no entry, and give `None`.
    pub fn claim(self: &Arc<Self>, ip: IpAddr) -> Result<Option<Clip>> {
        let ip = match ip {
            IpAddr::V6(ip) if !ip.is_unspecified() => ip,
            _ => return Ok(None),
        };
        let mut addresses = self.addresses.lock();
        if let Some(address) = addresses.iter_mut().find(|address| address.ip == ip) {
            // Each user is a value in memory, so the count cannot overflow.
            address.users = address.users.wrapping_add(1);
        } else {
            let address = Address {
                ip,
                users: 1,
                state: ClipState::Wanted,
            };
            addresses.push(address, GFP_ATOMIC)?;
            self.queue.enqueue(self.clone());
        }
        Ok(Some(Clip {
            table: self.clone(),
            ip,
        }))
    }

    fn is_entered(&self, ip: Ipv6Addr) -> bool {
        let addresses = self.addresses.lock();
        let found = addresses.iter().find(|address| address.ip == ip);
        found.is_some_and(|address| address.state == ClipState::Entered)
    }

    fn next_wanted(&self) -> Option<Ipv6Addr> {
        let addresses = self.addresses.lock();
        let mut all = addresses.iter();
        let wanted = all.find(|address| address.state == ClipState::Wanted)?;
        Some(wanted.ip)
    }

    fn take_unused(&self) -> Option<Address> {
        let mut addresses = self.addresses.lock();
        let index = addresses.iter().position(|address| address.users == 0)?;
        addresses.remove(index).ok()
    }

    fn has_unused(&self) -> bool {
        let addresses = self.addresses.lock();
        addresses.iter().any(|address| address.users == 0)
    }

    /// Sleeps until nobody uses the mailbox or waits for it, or until `deadline`.
    ///
    /// `cxgb4_clip_release()` spins for the mailbox with softirqs off. If the mailbox's current
    /// user is sleeping on a timer of the same processor, that timer cannot fire, and both are
    /// stuck for seconds. cxgb4 exports no way to ask, so `rust/helpers/offload.c` reads its list
    /// of the mailbox's users.
    fn await_idle_mailbox(&self, deadline: Deadline) {
        let is_busy = || {
            // SAFETY: `lld` keeps the port valid.
            let ask = |lld: Lld<'_>| unsafe { sys::mailbox_is_busy(lld.first_port()) };
            self.adapter.lld().is_ok_and(ask)
        };
        while !deadline.has_passed() && is_busy() {
            fsleep(MAILBOX_POLL);
        }
    }

    /// Gives cxgb4 back one address that has no user, and tells whether there was one. The caller
    /// holds `calls`.
    fn release_unused(&self) -> bool {
        might_sleep();
        let Some(address) = self.take_unused() else {
            return false;
        };
        if let (ClipState::Entered, Ok(lld)) = (address.state, self.adapter.lld()) {
            let words = words(address.ip);
            // SAFETY: `lld` keeps the port valid, and `words` is the 16 bytes that cxgb4 reads. An
            // entered address owns a reference, which is given up only once because the address has
            // just left the list.
            unsafe { sys::cxgb4_clip_release(lld.first_port(), words.as_ptr(), 1) };
        }
        true
    }

    /// Enters one address that is wanted, and tells whether there was one.
    fn enter_wanted(&self) -> bool {
        let _calls = self.calls.lock();
        let Some(ip) = self.next_wanted() else {
            return false;
        };
        // cxgb4 logs a refusal. The users are accepted connections, which the adapter has matched
        // already, or callers of `Clip::enter`, which try again and get the error themselves.
        let _ = self.enter(ip);
        true
    }

    /// Takes a reference to `ip` in cxgb4's table. The address is in our list and is not entered
    /// yet. The caller holds `calls`.
    fn enter(&self, ip: Ipv6Addr) -> Result {
        might_sleep();
        let words = words(ip);
        let result = self.adapter.lld().and_then(|lld| {
            // SAFETY: `lld` keeps the port valid, and `words` is the 16 bytes that cxgb4 reads.
            to_result(unsafe { sys::cxgb4_clip_get(lld.first_port(), words.as_ptr(), 1) })
        });
        let mut addresses = self.addresses.lock();
        if let Some(address) = addresses.iter_mut().find(|address| address.ip == ip) {
            address.state = if result.is_ok() {
                ClipState::Entered
            } else {
                ClipState::Refused
            };
        }
        result
    }
}

/// Returns an address as cxgb4 takes it: in network order, and aligned.
fn words(ip: Ipv6Addr) -> [u32; 4] {
    zerocopy::transmute!(ip.octets())
}

impl_has_work! {
    impl HasWork<Self> for ClipTable { self.work }
}

impl WorkItem for ClipTable {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let deadline = Deadline::after(MAILBOX_TIMEOUT);
        loop {
            while this.enter_wanted() {}
            if !this.has_unused() {
                return;
            }
            this.await_idle_mailbox(deadline);
            let _calls = this.calls.lock();
            this.release_unused();
        }
    }
}

/// A use of an address. Dropping it neither sleeps nor allocates.
pub struct Clip {
    table: Arc<ClipTable>,
    ip: Ipv6Addr,
}

impl Clip {
    /// Sleeps until the adapter has the address, which a listen or a connect needs beforehand.
    pub fn enter(&self) -> Result {
        might_sleep();
        if self.table.is_entered(self.ip) {
            return Ok(());
        }
        let _calls = self.table.calls.lock();
        if self.table.is_entered(self.ip) {
            return Ok(());
        }
        // Free the unused addresses that the worker has not reached yet, so that they cannot keep
        // this one out of a full table.
        while self.table.release_unused() {}
        self.table.enter(self.ip)
    }
}

impl Drop for Clip {
    fn drop(&mut self) {
        let mut addresses = self.table.addresses.lock();
        if let Some(address) = addresses.iter_mut().find(|address| address.ip == self.ip) {
            address.users = address.users.wrapping_sub(1);
            if address.users == 0 {
                self.table.queue.enqueue(self.table.clone());
            }
        }
    }
}
