// SPDX-License-Identifier: GPL-2.0

//! The driver's part of what the RDMA core allocates.
//!
//! Objects are created and destroyed in process context. The core makes sure that nothing else uses
//! an object meanwhile, so there is no lock.

use crate::user::mmap::Offers;
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    sync::Arc,
    types::{
        Opaque,
        ScopeGuard, //
    }, //
};

/// The start of what the core allocates for a device.
#[repr(C)]
pub(crate) struct DeviceObject<D> {
    core: Opaque<sys::c4_ib_device>,
    pub(crate) driver: Arc<D>,
}

/// Returns the driver's device.
///
/// # Safety
///
/// `raw` belongs to a registration of `D` that is not dropped during `'a`. That holds for the
/// duration of any operation that the core calls on the device or on one of its objects.
#[inline]
pub(crate) unsafe fn from_raw<'a, D>(raw: *mut sys::ib_device) -> &'a Arc<D> {
    // SAFETY: A registration initialises the field first, and drops it last.
    unsafe { &(*raw.cast::<DeviceObject<D>>()).driver }
}

/// Tells whether consumers give the device the kernel's own addresses in place of DMA addresses.
///
/// # Safety
///
/// `raw` is a registered device.
pub(crate) unsafe fn is_software(raw: *mut sys::ib_device) -> bool {
    // SAFETY: By the safety requirements; the field is fixed by registering.
    unsafe { (*raw).dma_device }.is_null()
}

/// When the driver's part of an object is destroyed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Teardown {
    /// In [`Object::finish`].
    Immediate,
    /// Once the object's mappings have been withdrawn. If the core is ending the user's context,
    /// that is only when the user has lost its doorbells, after `finish` has returned.
    AfterMappings,
}

impl Teardown {
    /// Returns the teardown of a CQ or an SRQ that is created with `udata`.
    pub(crate) fn of_queue(udata: *mut sys::ib_udata) -> Self {
        if udata.is_null() {
            Self::Immediate
        } else {
            Self::AfterMappings
        }
    }
}

/// The driver's part of an object, with the function that destroys it when this is dropped.
type DestroyOnDrop<T> = ScopeGuard<T, fn(T)>;

/// The core's structure `C`, followed by the driver's `T` and by the `X` that this module keeps
/// about that kind of object.
///
/// The core is told [`Object::SIZE`], allocates that much, and passes a pointer to `core` to every
/// operation. An object is *live* from the success of [`Object::init`] until [`Object::finish`].
#[repr(C)]
pub(crate) struct Object<C, T, X = ()> {
    core: Opaque<C>,
    pub(crate) data: T,
    pub(crate) extra: X,
    offers: Offers,
    /// With [`Teardown::AfterMappings`], the memory to which `finish` moves `data`. It is allocated
    /// in advance, because destroying cannot fail.
    delayed_destroy: Option<KBox<MaybeUninit<DestroyOnDrop<T>>>>,
}

impl<C, T: Send + 'static, X> Object<C, T, X> {
    /// How much the core has to allocate.
    pub(crate) const SIZE: usize = {
        // The core uses `kzalloc`, which promises no more than this for every size.
        assert!(align_of::<Self>() <= sys::ARCH_KMALLOC_MINALIGN);
        assert!(core::mem::offset_of!(Self, core) == 0);
        size_of::<Self>()
    };

    /// Makes the object live, unless `create` fails; then nothing is left to clean up.
    ///
    /// # Safety
    ///
    /// `raw` points to [`Self::SIZE`] bytes that stay valid for `'a`, and the object is not live.
    pub(crate) unsafe fn init<'a>(
        raw: *mut C,
        extra: X,
        teardown: Teardown,
        create: impl FnOnce(&X, &mut Offers) -> Result<T>,
    ) -> Result<&'a Self> {
        let this = raw.cast::<Self>();
        let mut offers = Offers::default();
        let delayed_destroy = match teardown {
            Teardown::Immediate => None,
            Teardown::AfterMappings => Some(KBox::new_uninit(GFP_KERNEL)?),
        };
        let data = create(&extra, &mut offers)?;
        // SAFETY: The fields are inside the allocation. They have no old value and no reader.
        unsafe {
            (&raw mut (*this).data).write(data);
            (&raw mut (*this).extra).write(extra);
            (&raw mut (*this).offers).write(offers);
            (&raw mut (*this).delayed_destroy).write(delayed_destroy);
            Ok(&*this)
        }
    }

    /// Borrows a live object.
    ///
    /// # Safety
    ///
    /// `raw` is the start of a `Self` that is live for all of `'a`.
    #[inline]
    pub(crate) unsafe fn borrow<'a>(raw: *mut C) -> &'a Self {
        // SAFETY: A live object is fully initialised. Only `core` is changed by others, and that
        // is `Opaque`.
        unsafe { &*raw.cast::<Self>() }
    }

    /// Destroys the object: withdraws its mappings, calls `destroy`, and drops the other fields.
    ///
    /// # Safety
    ///
    /// `raw` is the start of a live `Self` that nothing else uses or will use.
    pub(crate) unsafe fn finish(raw: *mut C, destroy: fn(T)) {
        let this = raw.cast::<Self>();

        // SAFETY: The fields are initialised and ours alone, and each is given up once.
        unsafe {
            let mut offers = (&raw mut (*this).offers).read();
            let data = (&raw mut (*this).data).read();
            if let Some(memory) = (&raw mut (*this).delayed_destroy).read() {
                let guard = KBox::write(memory, ScopeGuard::new_with_data(data, destroy));
                offers.withdraw(Some(guard));
            } else {
                drop(offers);
                destroy(data);
            }
            (&raw mut (*this).extra).drop_in_place();
        }
    }
}
