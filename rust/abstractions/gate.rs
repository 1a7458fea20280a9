// SPDX-License-Identifier: GPL-2.0

//! The way from callers who may come at any time to an object that its owner will free.

use crate::sync::{
    InterruptsOff,
    SpinLockIrq, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc,
        CondVar, //
    }, //
};

/// All gates share their lock classes, and lockdep wants one address for the name of a class. In
/// generic code, each crate would have a copy of its own.
#[inline(never)]
fn lock_name() -> &'static CStr {
    c"Gate"
}

#[derive(Default)]
struct Users {
    count: usize,
    /// A call of [`Gate::serialised`] is running its function.
    running: bool,
    /// Another call came meanwhile.
    again: bool,
}

/// A pointer to a `C` that is given out only between [`Gate::open`] and [`Gate::close`].
///
/// No lock is held while the pointer is used, so a consumer's handler may call the driver, and
/// the driver may pass through the same gate again.
///
/// # Invariants
///
/// `object` changes only with `users` locked. What it pointed to stays valid until it is null and
/// it has no users, counted or running.
#[pin_data]
pub struct Gate<C> {
    object: Atomic<*mut C>,
    #[pin]
    users: SpinLockIrq<Users>,
    #[pin]
    unused: CondVar,
}

// SAFETY: The gate only stores the pointer. The core's objects may be used from any thread.
unsafe impl<C> Send for Gate<C> {}
// SAFETY: The pointer is atomic, and the rest is behind the lock.
unsafe impl<C> Sync for Gate<C> {}

impl<C> Gate<C> {
    /// Makes a closed gate.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            object: Atomic::new(ptr::null_mut()),
            users <- SpinLockIrq::new(Users::default(), lock_name(), kernel::static_lock_class!()),
            unused <- CondVar::new(lock_name(), kernel::static_lock_class!()),
        })
    }

    /// Makes a closed gate of its own allocation.
    pub fn allocate() -> Result<Arc<Self>> {
        Arc::pin_init(Self::new(), GFP_KERNEL)
    }

    /// Lets users in.
    ///
    /// # Safety
    ///
    /// `object` stays valid until [`Self::close`] has returned.
    pub unsafe fn open(&self, object: *mut C) {
        let _users = self.users.lock();
        self.object.store(object, Relaxed);
    }

    /// Lets no more users in, and sleeps until those inside have left.
    ///
    /// Returns the object, or null if the gate was closed already.
    pub fn close(&self) -> *mut C {
        let mut users = self.users.lock();
        let object = self.object.xchg(ptr::null_mut(), Relaxed);
        while users.count != 0 || users.running {
            self.unused.wait(&mut users);
        }
        object
    }

    /// The object's address, or null if the gate is closed. It must not be dereferenced.
    #[inline]
    pub fn address(&self) -> *mut C {
        self.object.load(Relaxed)
    }

    /// Returns the object, which is then valid until the matching [`Self::leave`].
    pub fn enter(&self) -> Option<*mut C> {
        let mut users = self.users.lock();
        let object = self.address();
        if object.is_null() {
            return None;
        }
        users.count = users.count.checked_add(1)?;
        Some(object)
    }

    /// Gives the object back.
    ///
    /// # Safety
    ///
    /// The call pairs with one successful [`Self::enter`], whose pointer is not used again.
    pub unsafe fn leave(&self) {
        let mut users = self.users.lock();
        // The matching `enter` has counted, so this does not wrap.
        users.count = users.count.wrapping_sub(1);
        self.wake_closer(&users);
    }

    fn wake_closer(&self, users: &Users) {
        if users.count == 0 && self.address().is_null() {
            self.unused.notify_all();
        }
    }

    /// Calls `f` with the object if the gate is open. The object is valid during the call.
    pub fn with<R>(&self, f: impl FnOnce(*mut C) -> R) -> Option<R> {
        let result = f(self.enter()?);
        // SAFETY: Pairs with the `enter` above.
        unsafe { self.leave() };
        Some(result)
    }

    /// Like [`Self::with`], but never twice at once: a call that finds another running makes that
    /// one run its function once more.
    pub fn serialised(&self, f: impl Fn(*mut C)) {
        // Whoever runs `f` does so for the others too, and so must not be preempted.
        let _interrupts = InterruptsOff::new();
        let mut users = self.users.lock();
        let object = self.address();
        if object.is_null() {
            return;
        }
        users.again = true;
        if users.running {
            return;
        }
        users.running = true;
        while mem::take(&mut users.again) {
            drop(users);
            f(object);
            users = self.users.lock();
        }
        users.running = false;
        self.wake_closer(&users);
    }
}
