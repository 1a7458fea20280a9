/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM iw_cxgb4

#if !defined(_TRACE_IW_CXGB4_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_IW_CXGB4_H

#include <linux/tracepoint.h>

/* An endpoint hands cxgb4 a request for one of the adapter's queues. */
TRACE_EVENT(iw_cxgb4_ep_request,
	TP_PROTO(u32 ep, const char *request, bool control, u16 queue, u32 id),

	TP_ARGS(ep, request, control, queue, id),

	TP_STRUCT__entry(
		__field(u32, ep)
		__string(request, request)
		__field(u32, id)
		__field(u16, queue)
		__field(bool, control)
	),

	TP_fast_assign(
		__entry->ep = ep;
		__assign_str(request);
		__entry->id = id;
		__entry->queue = queue;
		__entry->control = control;
	),

	TP_printk("ep=%u request=%s queue=%s:%u id=%u",
		  __entry->ep, __get_str(request),
		  __entry->control ? "ctrl" : "tx", __entry->queue, __entry->id)
);

/* An endpoint has ended, and the consumer has been told. */
TRACE_EVENT(iw_cxgb4_ep_done,
	TP_PROTO(u32 ep, bool active, int error, u32 history, u16 lport,
		 u16 rport),

	TP_ARGS(ep, active, error, history, lport, rport),

	TP_STRUCT__entry(
		__field(u32, ep)
		__field(int, error)
		__field(u32, history)
		__field(u16, lport)
		__field(u16, rport)
		__field(bool, active)
	),

	TP_fast_assign(
		__entry->ep = ep;
		__entry->error = error;
		__entry->history = history;
		__entry->lport = lport;
		__entry->rport = rport;
		__entry->active = active;
	),

	TP_printk("ep=%u side=%s error=%d history=0x%x lport=%u rport=%u",
		  __entry->ep, __entry->active ? "active" : "passive",
		  __entry->error, __entry->history, __entry->lport,
		  __entry->rport)
);

#endif /* _TRACE_IW_CXGB4_H */

#include <trace/define_trace.h>
