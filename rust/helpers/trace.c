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

void c4_helper_trace_ep_state(u32 ep, const char *from, const char *to)
{
	trace_iw_cxgb4_ep_state(ep, from, to);
}

void c4_helper_trace_ep_retry(u32 ep, u8 retry, const char *status)
{
	trace_iw_cxgb4_ep_retry(ep, retry, status);
}

bool c4_helper_trace_ep_changes_enabled(void)
{
	return trace_iw_cxgb4_ep_done_enabled() || trace_iw_cxgb4_ep_state_enabled() ||
	       trace_iw_cxgb4_ep_retry_enabled() || trace_iw_cxgb4_ep_mpa_enabled();
}

void c4_helper_trace_ep_mpa(u32 ep, bool agreed, const char *terms)
{
	trace_iw_cxgb4_ep_mpa(ep, agreed, terms);
}

void c4_helper_trace_request(const char *dev, const char *request, u32 id)
{
	trace_iw_cxgb4_request(dev, request, id);
}

bool c4_helper_trace_message_enabled(void)
{
	return trace_iw_cxgb4_message_enabled();
}

void c4_helper_trace_message(const char *dev, const char *message, u32 id, const char *status)
{
	trace_iw_cxgb4_message(dev, message, id, status);
}

void c4_helper_trace_qp_state(const char *dev, u32 qp, const char *from, const char *to)
{
	trace_iw_cxgb4_qp_state(dev, qp, from, to);
}

void c4_helper_trace_async_error(const char *dev, u32 qp, bool outgoing, const char *opcode,
				 const char *status)
{
	trace_iw_cxgb4_async_error(dev, qp, outgoing, opcode, status);
}

void c4_helper_trace_doorbell_state(const char *dev, const char *from, const char *to)
{
	trace_iw_cxgb4_doorbell_state(dev, from, to);
}
