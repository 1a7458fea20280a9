// SPDX-License-Identifier: GPL-2.0
/*
 * What Rust cannot call or define itself: inline functions, macros, a variadic
 * callback and parameters in sysfs. This file is also bindgen's input, so
 * c4_helper_NAME() appears in Rust as sys::NAME(), and a constant
 * C4_HELPER_NAME as sys::NAME.
 */

#include "bindings.h"

/* Only Rust calls the helpers, and it has its own prototypes. */
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#include "cxgb4.c"
#include "kernel.c"
#include "net.c"
#include "offload.c"
#include "params.c"
#include "rdma.c"
#include "sync.c"
#include "trace.c"
