// SPDX-License-Identifier: GPL-2.0

//! The driver's part of what the RDMA core allocates.

use crate::user::mmap::Offers;
use kernel::{
    prelude::*,
    sync::Arc,
    types::Opaque, //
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

/// Calls the function with the object, if there is one, when it is dropped.
struct Ending<T>(Option<(T, fn(T))>);

impl<T> Drop for Ending<T> {
    fn drop(&mut self) {
        if let Some((data, destroy)) = self.0.take() {
            destroy(data);
        }
    }
}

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
    /// Room for `data` to wait in until its offers have lapsed, since destroying cannot fail.
    ending: Option<KBox<Ending<T>>>,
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
    /// If it `outlasts_offers`, [`Object::finish`] may leave it to the end of its user's context.
    ///
    /// # Safety
    ///
    /// `raw` points to [`Self::SIZE`] bytes that stay valid for `'a`, and the object is not live.
    pub(crate) unsafe fn init<'a>(
        raw: *mut C,
        extra: X,
        outlasts_offers: bool,
        create: impl FnOnce(&X, &mut Offers) -> Result<T>,
    ) -> Result<&'a Self> {
        let (this, mut offers) = (raw.cast::<Self>(), Offers::default());
        let ending = outlasts_offers.then(|| KBox::new(Ending(None), GFP_KERNEL));
        let ending = ending.transpose()?;
        let data = create(&extra, &mut offers)?;
        // SAFETY: The fields are inside the allocation. They have no old value and no reader.
        unsafe {
            (&raw mut (*this).data).write(data);
            (&raw mut (*this).extra).write(extra);
            (&raw mut (*this).offers).write(offers);
            (&raw mut (*this).ending).write(ending);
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

    /// Ends the object's life: withdraws its mappings, calls `destroy`, and drops the rest.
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
            if let Some(mut ending) = (&raw mut (*this).ending).read() {
                ending.0 = Some((data, destroy));
                offers.withdraw(Some(ending));
            } else {
                drop(offers);
                destroy(data);
            }
            (&raw mut (*this).extra).drop_in_place();
        }
    }
}
