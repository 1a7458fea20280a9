// SPDX-License-Identifier: GPL-2.0
/* As helpers.c, for this driver alone and the crate cxgb4_sys. */

/*
 * What Rust cannot call or define itself, for the cxgb4 crate. This file is also
 * bindgen's input for cxgb4_sys, as helpers.c is for sys.
 */

#include "bindings.h"
#include <rdma/cxgb4-abi.h>

/* Chelsio's headers rely on the ones above. */
#include "cxgb4.h"
#include "cxgb4_uld.h"
#include "clip_tbl.h"
#include "l2t.h"
#include "libcxgb_cm.h"
#include "t4_msg.h"
#include "t4_regs.h"
#include "t4_tcb.h"
#include "t4_values.h"
#include "t4fw_api.h"
#include "t4fw_ri_api.h"
#include "t4.h"

#include "cxgb4.c"
#include "offload.c"
#include "params.c"
#include "trace.c"
