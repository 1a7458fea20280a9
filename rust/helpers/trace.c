// SPDX-License-Identifier: GPL-2.0
/* The tracepoints. Defining them redefines macros, so this file comes last. */

/*
 * Defines the tracepoints, and a function for each that rust/cxgb4/trace.rs
 * can call in any context.
 */

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include <trace/events/iw_cxgb4.h>

#define C4_TRACE(event, arguments, ...)			\
	void c4_helper_trace_##event(__VA_ARGS__)	\
	{						\
		trace_iw_cxgb4_##event arguments;	\
	}

C4_TRACE(ep_request, (ep, request, control, queue, id),
	 u32 ep, const char *request, bool control, u16 queue, u32 id)
C4_TRACE(ep_done, (ep, active, error, history, local_port, peer_port),
	 u32 ep, bool active, int error, u32 history, u16 local_port, u16 peer_port)
C4_TRACE(ep_state, (ep, from, to), u32 ep, const char *from, const char *to)
C4_TRACE(ep_retry, (ep, retry, status), u32 ep, u8 retry, const char *status)
C4_TRACE(ep_mpa, (ep, agreed, terms), u32 ep, bool agreed, const char *terms)
C4_TRACE(request, (dev, request, id), const char *dev, const char *request, u32 id)
C4_TRACE(message, (dev, message, id, status),
	 const char *dev, const char *message, u32 id, const char *status)
C4_TRACE(qp_state, (dev, qp, from, to), const char *dev, u32 qp, const char *from, const char *to)
C4_TRACE(async_error, (dev, qp, outgoing, opcode, status),
	 const char *dev, u32 qp, bool outgoing, const char *opcode, const char *status)
C4_TRACE(doorbell_state, (dev, from, to), const char *dev, const char *from, const char *to)

bool c4_helper_trace_ep_changes_enabled(void)
{
	return trace_iw_cxgb4_ep_done_enabled() || trace_iw_cxgb4_ep_state_enabled() ||
	       trace_iw_cxgb4_ep_retry_enabled() || trace_iw_cxgb4_ep_mpa_enabled();
}

bool c4_helper_trace_message_enabled(void)
{
	return trace_iw_cxgb4_message_enabled();
}
