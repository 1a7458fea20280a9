// SPDX-License-Identifier: GPL-2.0

//! Limits how many unfinished connections users can leave behind. It has a spinlock of its own.
//!
//! A consumer need not wait for the end of an open that it has given up, or of an orderly close
//! whose QP it destroys. But the adapter keeps the atid or the TID until the peer answers or TCP
//! gives up, which can take minutes. Each such *leftover* is counted against its user. A consumer
//! that gets no [`Leftover`] waits for the end instead, as all do with the C driver, so that a
//! retry loop against a dead peer cannot take the ids that others need.

use abstractions::{
    new_lock,
    sync::SpinLockIrq, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    task::Kuid, //
};

/// All users together may have one leftover for this many of the adapter's atids.
const ATIDS_PER_LEFTOVER: usize = 8;
/// One user may have that total divided by this number.
const USERS: usize = 4;

/// The leftovers of one adapter. They can be taken and dropped in any context.
#[pin_data]
pub(crate) struct Leftovers {
    most_in_all: usize,
    /// The user of each leftover, in no order. Room for all has been made in advance.
    #[pin]
    users: SpinLockIrq<KVec<Kuid>>,
}

impl Leftovers {
    pub(crate) fn new(natids: u32) -> Result<Arc<Self>> {
        let most_in_all = natids as usize / ATIDS_PER_LEFTOVER;
        let users = KVec::with_capacity(most_in_all, GFP_KERNEL)?;
        let leftovers = pin_init!(Self {
            most_in_all,
            users <- new_lock!(users, "Leftovers::users"),
        });
        Arc::pin_init(leftovers, GFP_KERNEL)
    }

    /// Counts one more leftover of `user`, unless that user or the adapter is at its limit.
    pub(crate) fn take(self: &Arc<Self>, user: Kuid) -> Option<Leftover> {
        let mut users = self.users.lock();
        let own = users.iter().filter(|other| **other == user).count();
        if users.len() >= self.most_in_all || own >= self.most_in_all / USERS {
            return None;
        }
        users.push_within_capacity(user).ok()?;
        Some(Leftover {
            leftovers: self.clone(),
            user,
        })
    }
}

/// The right to leave one connection behind. It is kept with that connection until it has ended.
pub(crate) struct Leftover {
    leftovers: Arc<Leftovers>,
    user: Kuid,
}

impl Drop for Leftover {
    fn drop(&mut self) {
        let mut users = self.leftovers.users.lock();
        if let Some(index) = users.iter().position(|user| *user == self.user) {
            let _ = users.remove(index);
        }
    }
}
