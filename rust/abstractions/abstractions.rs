// SPDX-License-Identifier: GPL-2.0

//! Safe interfaces to the parts of the kernel that the `kernel` crate does not cover.
//!
//! All hand-written `unsafe` of the module is here, and none of the driver's policy.
