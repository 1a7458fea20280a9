// SPDX-License-Identifier: GPL-2.0
/*
 * What Rust cannot call or define itself, for any RDMA driver. This file is also
 * bindgen's input, so c4_helper_NAME() appears in Rust as sys::NAME(), and a
 * constant C4_HELPER_NAME as sys::NAME.
 */

#include "bindings.h"

#include "compat.c"
#include "kernel.c"
#include "listen.c"
#include "net.c"
#include "netns.c"
#include "rdma.c"
#include "sync.c"
#include "task.c"
