// SPDX-License-Identifier: GPL-2.0

//! Random numbers.
//!
//! C header: `include/linux/random.h`

/// Returns a number from the kernel's cryptographic generator. Callable from any context.
pub fn u32() -> u32 {
    // SAFETY: The function has no requirements.
    unsafe { sys::get_random_u32() }
}
