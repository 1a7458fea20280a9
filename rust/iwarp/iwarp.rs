// SPDX-License-Identifier: GPL-2.0

//! iWARP connection management, free of the kernel and of any adapter.

#![forbid(unsafe_code)]
