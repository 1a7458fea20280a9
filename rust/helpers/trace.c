// SPDX-License-Identifier: GPL-2.0
/* The tracepoints. Defining them redefines macros, so this file comes last. */

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include <trace/events/iw_cxgb4.h>

void c4_helper_trace_ep_request(u32 ep, const char *request, bool control,
				u16 queue, u32 id)
{
	trace_iw_cxgb4_ep_request(ep, request, control, queue, id);
}

void c4_helper_trace_ep_done(u32 ep, bool active, int error, u32 history,
			     u16 local_port, u16 peer_port)
{
	trace_iw_cxgb4_ep_done(ep, active, error, history, local_port, peer_port);
}
