// SPDX-License-Identifier: GPL-2.0

//! Where the RDMA core behaves differently from series to series.

/// Takes a CQ or a QP out of `rdma resource`, and sleeps until nobody is describing it.
///
/// The core of some series does that before it has the driver destroy the queue, and then this does
/// nothing. That of others does it afterwards, and allows the driver to have done it already.
///
/// # Safety
///
/// `resource` is that of the queue for which the core is calling `destroy_cq` or `destroy_qp`.
#[inline(always)]
#[cfg_attr(HAS_RESTRACK_BEGIN_DEL, expect(unused_variables))]
pub unsafe fn stop_listing(resource: *mut sys::rdma_restrack_entry) {
    #[cfg(not(HAS_RESTRACK_BEGIN_DEL))]
    // SAFETY: The queue is still allocated, and only this task changes its entry. The function
    // accepts an entry that is not listed, so the core may call it again.
    unsafe {
        sys::rdma_restrack_del(resource);
    }
}

/// Returns the largest of the page `sizes` that suits `umem` if its first byte is `iova`, or 0.
///
/// # Safety
///
/// `umem` is valid, and nobody else is using it.
#[inline(always)]
pub unsafe fn best_page_size(umem: *mut sys::ib_umem, sizes: usize, iova: u64) -> usize {
    // The core of such a series needs the first and the last byte in one half of the address space.
    #[cfg(not(HAS_PGSZ_OF_ANY_IOVA))]
    let iova = {
        // SAFETY: By the safety requirements.
        let length = unsafe { (*umem).length };
        let first = usize::try_from(iova).ok();
        let last = first.and_then(|first| first.checked_add(length.saturating_sub(1)));
        match first.zip(last) {
            Some((first, last)) if (first ^ last).leading_zeros() != 0 => first,
            _ => return 0,
        }
    };
    // SAFETY: By the safety requirements.
    unsafe { sys::ib_umem_find_best_pgsz(umem, sizes, iova) }
}
