/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KVERBS_H
#define KVERBS_H

#include <linux/kfifo.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#define BUFFER_SIZE SZ_2M

enum kind { KIND_PD, KIND_CQ, KIND_SRQ, KIND_MR, KIND_DMA_MR, KIND_QP, KIND_ID };

/* The code of an event that stands for a CQ's notification. */
#define EVENT_COMPLETION 255

/* The handle is 0 for an event of the whole device. */
struct event {
	u32 handle;
	u32 code;
};

/* One open file. */
struct session {
	struct list_head node;
	/* NULL once the device has been removed. */
	struct ib_device *device;
	struct ib_event_handler handler;
	struct xarray objects;
	u32 last_handle;
	void *buffer;
	dma_addr_t buffer_dma;
	/* Serialises the writers of events. */
	spinlock_t event_lock;
	DECLARE_KFIFO(events, struct event, 1024);
};

struct object {
	struct session *session;
	u32 handle;
	enum kind kind;
	void *ib;
};

/* The words of one ioctl: first its arguments, then room for its results. */
struct call {
	struct session *session;
	u64 *next;
	u64 *end;
	/* A word was missing, or a handle was wrong. */
	bool bad;
};

static inline u64 take(struct call *call)
{
	if (call->next < call->end)
		return *call->next++;
	call->bad = true;
	return 0;
}

static inline void give(struct call *call, u64 value)
{
	if (call->next < call->end)
		*call->next++ = value;
	else
		call->bad = true;
}

void record_event(struct session *session, u32 handle, u32 code);
void *take_object(struct call *call, enum kind kind);
void *take_optional_object(struct call *call, enum kind kind);
struct object *new_object(struct call *call, enum kind kind);
int keep(struct object *object, void *ib);
void destroy_id(void *id);
void destroy_objects(struct session *session);

int call_destroy(struct call *call);
int call_alloc_pd(struct call *call);
int call_create_cq(struct call *call);
int call_create_srq(struct call *call);
int call_limit_srq(struct call *call);
int call_create_qp(struct call *call);
int call_modify_qp(struct call *call);
int call_query_qp(struct call *call);
int call_alloc_mr(struct call *call);
int call_get_dma_mr(struct call *call);
int call_map_mr(struct call *call);
int call_post_send(struct call *call);
int call_post_recv(struct call *call);
int call_poll_cq(struct call *call);
int call_arm_cq(struct call *call);
int call_set_psn(struct call *call);
int call_resolve(struct call *call);
int call_create_id_qp(struct call *call);
int call_connect(struct call *call);

#endif
