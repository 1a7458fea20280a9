// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs that make, change and destroy objects. The comment on each call lists
 * its words: arguments -> results. One that makes an object returns its handle.
 */

#include "kverbs.h"

void *take_optional_object(struct call *call, enum kind kind)
{
	u64 handle = take(call);
	struct object *object = xa_load(&call->session->objects, handle);

	if (object && object->kind == kind)
		return object->ib;
	call->bad |= handle != 0;
	return NULL;
}

void *take_object(struct call *call, enum kind kind)
{
	void *ib = take_optional_object(call, kind);

	call->bad |= !ib;
	return ib;
}

struct object *new_object(struct call *call, enum kind kind)
{
	struct session *session = call->session;
	struct object *object = call->bad ? NULL : kzalloc_obj(*object);

	if (!object)
		return NULL;
	*object = (struct object){ session, ++session->last_handle, kind };
	if (!xa_insert(&session->objects, object->handle, object, GFP_KERNEL))
		return object;
	kfree(object);
	return NULL;
}

static void forget(struct object *object)
{
	xa_erase(&object->session->objects, object->handle);
	kfree(object);
}

/* Keeps what a verb has made, or gives the object up if the verb failed. */
int keep(struct object *object, void *ib)
{
	if (IS_ERR(ib)) {
		forget(object);
		return PTR_ERR(ib);
	}
	object->ib = ib;
	return object->handle;
}

static int destroy(struct object *object)
{
	int ret = 0;

	switch (object->kind) {
	case KIND_PD:
		ib_dealloc_pd(object->ib);
		break;
	case KIND_CQ:
		ib_destroy_cq(object->ib);
		break;
	case KIND_SRQ:
		ib_destroy_srq(object->ib);
		break;
	case KIND_MR:
		ret = ib_dereg_mr(object->ib);
		break;
	case KIND_DMA_MR:
		ret = object->session->device->ops.dereg_mr(object->ib, NULL);
		break;
	case KIND_QP:
		ret = ib_destroy_qp(object->ib);
		break;
	case KIND_ID:
		destroy_id(object->ib);
		break;
	}
	if (!ret)
		forget(object);
	return ret;
}

void destroy_objects(struct session *session)
{
	for (u32 handle = session->last_handle; handle; handle--) {
		struct object *object = xa_load(&session->objects, handle);

		WARN_ON_ONCE(object && destroy(object));
		cond_resched();
	}
	xa_destroy(&session->objects);
}

/* handle */
int call_destroy(struct call *call)
{
	struct object *object = xa_load(&call->session->objects, take(call));

	return object ? destroy(object) : -ENOENT;
}

static void object_event(struct ib_event *event, void *context)
{
	struct object *object = context;

	record_event(object->session, object->handle, event->event);
}

static void completion_event(struct ib_cq *cq, void *context)
{
	struct object *object = context;

	record_event(object->session, object->handle, EVENT_COMPLETION);
}

/* -> the local DMA key */
int call_alloc_pd(struct call *call)
{
	struct object *object = new_object(call, KIND_PD);
	struct ib_pd *pd;

	if (!object)
		return -ENOMEM;
	pd = ib_alloc_pd(call->session->device, 0);
	if (!IS_ERR(pd))
		give(call, pd->local_dma_lkey);
	return keep(object, pd);
}

/*
 * PD, rights -> key
 *
 * Does what ib_alloc_pd() does for IB_PD_UNSAFE_GLOBAL_RKEY, without a warning for each.
 */
int call_get_dma_mr(struct call *call)
{
	struct ib_pd *pd = take_object(call, KIND_PD);
	int access = take(call);
	struct object *object = new_object(call, KIND_DMA_MR);
	struct ib_mr *mr;

	if (!object)
		return -ENOMEM;
	mr = pd->device->ops.get_dma_mr(pd, access);
	if (!IS_ERR(mr)) {
		mr->device = pd->device;
		mr->pd = pd;
		mr->type = IB_MR_TYPE_DMA;
		mr->uobject = NULL;
		give(call, mr->rkey);
	}
	return keep(object, mr);
}

/* entries, vector -> entries */
int call_create_cq(struct call *call)
{
	struct ib_cq_init_attr attr = {};
	struct object *object;
	struct ib_cq *cq;

	attr.cqe = take(call);
	attr.comp_vector = take(call);
	object = new_object(call, KIND_CQ);
	if (!object)
		return -ENOMEM;
	cq = ib_create_cq(call->session->device, completion_event, object_event, object, &attr);
	if (!IS_ERR(cq))
		give(call, cq->cqe);
	return keep(object, cq);
}

/* PD, depth, SGEs -> depth */
int call_create_srq(struct call *call)
{
	struct ib_srq_init_attr attr = { .event_handler = object_event };
	struct ib_pd *pd = take_object(call, KIND_PD);
	struct ib_srq *srq;

	attr.attr.max_wr = take(call);
	attr.attr.max_sge = take(call);
	attr.srq_context = new_object(call, KIND_SRQ);
	if (!attr.srq_context)
		return -ENOMEM;
	srq = ib_create_srq(pd, &attr);
	give(call, attr.attr.max_wr);
	return keep(attr.srq_context, srq);
}

/* SRQ, limit */
int call_limit_srq(struct call *call)
{
	struct ib_srq *srq = take_object(call, KIND_SRQ);
	struct ib_srq_attr attr = { .srq_limit = take(call) };

	return call->bad ? -EINVAL : ib_modify_srq(srq, &attr, IB_SRQ_LIMIT);
}

/*
 * PD, send CQ, receive CQ, SRQ or 0, send depth, receive depth, send SGEs, receive SGEs,
 * inline bytes, signal all -> QP number, send depth, receive depth
 */
int call_create_qp(struct call *call)
{
	struct ib_qp_init_attr attr = { .event_handler = object_event, .qp_type = IB_QPT_RC };
	struct ib_pd *pd = take_object(call, KIND_PD);
	struct ib_qp *qp;

	attr.send_cq = take_object(call, KIND_CQ);
	attr.recv_cq = take_object(call, KIND_CQ);
	attr.srq = take_optional_object(call, KIND_SRQ);
	attr.cap.max_send_wr = take(call);
	attr.cap.max_recv_wr = take(call);
	attr.cap.max_send_sge = take(call);
	attr.cap.max_recv_sge = take(call);
	attr.cap.max_inline_data = take(call);
	attr.sq_sig_type = take(call) ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	attr.qp_context = new_object(call, KIND_QP);
	if (!attr.qp_context)
		return -ENOMEM;
	qp = ib_create_qp(pd, &attr);
	if (!IS_ERR(qp)) {
		give(call, qp->qp_num);
		give(call, attr.cap.max_send_wr);
		give(call, attr.cap.max_recv_wr);
	}
	return keep(attr.qp_context, qp);
}

/* QP, state */
int call_modify_qp(struct call *call)
{
	struct ib_qp *qp = take_object(call, KIND_QP);
	struct ib_qp_attr attr = { .qp_state = take(call) };

	return call->bad ? -EINVAL : ib_modify_qp(qp, &attr, IB_QP_STATE);
}

/* QP, the send queue's packet sequence number */
int call_set_psn(struct call *call)
{
	struct ib_qp *qp = take_object(call, KIND_QP);
	struct ib_qp_attr attr = { .sq_psn = take(call) };

	return call->bad ? -EINVAL : ib_modify_qp(qp, &attr, IB_QP_SQ_PSN);
}

/* QP. Returns its state. */
int call_query_qp(struct call *call)
{
	struct ib_qp *qp = take_object(call, KIND_QP);
	struct ib_qp_init_attr init_attr;
	struct ib_qp_attr attr;

	if (call->bad)
		return -EINVAL;
	return ib_query_qp(qp, &attr, IB_QP_STATE, &init_attr) ?: attr.qp_state;
}

/* PD, pages -> key */
int call_alloc_mr(struct call *call)
{
	struct ib_pd *pd = take_object(call, KIND_PD);
	u32 pages = take(call);
	struct object *object = new_object(call, KIND_MR);
	struct ib_mr *mr;

	if (!object)
		return -ENOMEM;
	mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, pages);
	if (!IS_ERR(mr))
		give(call, mr->rkey);
	return keep(object, mr);
}

/*
 * MR, page size, count, then a DMA address and a length for each -> a new key, address,
 * length. Returns how many were mapped.
 */
int call_map_mr(struct call *call)
{
	struct ib_mr *mr = take_object(call, KIND_MR);
	u32 page_size = take(call);
	u16 count = take(call);
	struct scatterlist *list;
	int ret = -EINVAL;

	if (call->bad || !count)
		return -EINVAL;
	list = kcalloc(count, sizeof(*list), GFP_KERNEL);
	if (!list)
		return -ENOMEM;
	sg_init_table(list, count);
	for (int i = 0; i < count; i++) {
		sg_dma_address(&list[i]) = take(call);
		sg_dma_len(&list[i]) = take(call);
	}
	if (!call->bad) {
		ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
		ret = ib_map_mr_sg(mr, list, count, NULL, page_size);
	}
	give(call, mr->rkey);
	give(call, mr->iova);
	give(call, mr->length);
	kfree(list);
	return ret;
}
