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

/* An endpoint has ended, and its consumer has had the last event. */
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

TRACE_EVENT(iw_cxgb4_ep_state,
	TP_PROTO(u32 ep, const char *from, const char *to),
	TP_ARGS(ep, from, to),

	TP_STRUCT__entry(
		__field(u32, ep)
		__string(from, from)
		__string(to, to)
	),

	TP_fast_assign(
		__entry->ep = ep;
		__assign_str(from);
		__assign_str(to);
	),

	TP_printk("ep=%u from=%s to=%s", __entry->ep, __get_str(from), __get_str(to))
);

/* An open has been refused, and is tried again. */
TRACE_EVENT(iw_cxgb4_ep_retry,
	TP_PROTO(u32 ep, u8 retry, const char *status),
	TP_ARGS(ep, retry, status),

	TP_STRUCT__entry(
		__field(u32, ep)
		__string(status, status)
		__field(u8, retry)
	),

	TP_fast_assign(
		__entry->ep = ep;
		__entry->retry = retry;
		__assign_str(status);
	),

	TP_printk("ep=%u retry=%u status=%s", __entry->ep, __entry->retry, __get_str(status))
);

/* MPA terms have been offered, by either end, or agreed. */
TRACE_EVENT(iw_cxgb4_ep_mpa,
	TP_PROTO(u32 ep, bool agreed, const char *terms),
	TP_ARGS(ep, agreed, terms),

	TP_STRUCT__entry(
		__field(u32, ep)
		__string(terms, terms)
		__field(bool, agreed)
	),

	TP_fast_assign(
		__entry->ep = ep;
		__entry->agreed = agreed;
		__assign_str(terms);
	),

	TP_printk("ep=%u %s=%s", __entry->ep, __entry->agreed ? "agreed" : "offered",
		  __get_str(terms))
);

/* A request that belongs to no endpoint is handed to cxgb4. */
TRACE_EVENT(iw_cxgb4_request,
	TP_PROTO(const char *dev, const char *request, u32 id),
	TP_ARGS(dev, request, id),

	TP_STRUCT__entry(
		__string(dev, dev)
		__string(request, request)
		__field(u32, id)
	),

	TP_fast_assign(
		__assign_str(dev);
		__assign_str(request);
		__entry->id = id;
	),

	TP_printk("dev=%s request=%s id=%u", __get_str(dev), __get_str(request), __entry->id)
);

/* A message has come from the adapter. */
TRACE_EVENT(iw_cxgb4_message,
	TP_PROTO(const char *dev, const char *message, u32 id, const char *status),
	TP_ARGS(dev, message, id, status),

	TP_STRUCT__entry(
		__string(dev, dev)
		__string(message, message)
		__string(status, status)
		__field(u32, id)
	),

	TP_fast_assign(
		__assign_str(dev);
		__assign_str(message);
		__assign_str(status);
		__entry->id = id;
	),

	TP_printk("dev=%s message=%s id=%u status=%s", __get_str(dev), __get_str(message),
		  __entry->id, __get_str(status))
);

TRACE_EVENT(iw_cxgb4_qp_state,
	TP_PROTO(const char *dev, u32 qp, const char *from, const char *to),
	TP_ARGS(dev, qp, from, to),

	TP_STRUCT__entry(
		__string(dev, dev)
		__field(u32, qp)
		__string(from, from)
		__string(to, to)
	),

	TP_fast_assign(
		__assign_str(dev);
		__entry->qp = qp;
		__assign_str(from);
		__assign_str(to);
	),

	TP_printk("dev=%s qp=%u from=%s to=%s", __get_str(dev), __entry->qp, __get_str(from),
		  __get_str(to))
);

TRACE_EVENT(iw_cxgb4_async_error,
	TP_PROTO(const char *dev, u32 qp, bool outgoing, const char *opcode, const char *status),
	TP_ARGS(dev, qp, outgoing, opcode, status),

	TP_STRUCT__entry(
		__string(dev, dev)
		__field(u32, qp)
		__string(opcode, opcode)
		__string(status, status)
		__field(bool, outgoing)
	),

	TP_fast_assign(
		__assign_str(dev);
		__entry->qp = qp;
		__entry->outgoing = outgoing;
		__assign_str(opcode);
		__assign_str(status);
	),

	TP_printk("dev=%s qp=%u direction=%s opcode=%s status=%s", __get_str(dev), __entry->qp,
		  __entry->outgoing ? "outgoing" : "incoming", __get_str(opcode),
		  __get_str(status))
);

TRACE_EVENT(iw_cxgb4_doorbell_state,
	TP_PROTO(const char *dev, const char *from, const char *to),
	TP_ARGS(dev, from, to),

	TP_STRUCT__entry(
		__string(dev, dev)
		__string(from, from)
		__string(to, to)
	),

	TP_fast_assign(
		__assign_str(dev);
		__assign_str(from);
		__assign_str(to);
	),

	TP_printk("dev=%s from=%s to=%s", __get_str(dev), __get_str(from), __get_str(to))
);

#endif /* _TRACE_IW_CXGB4_H */

#include <trace/define_trace.h>
