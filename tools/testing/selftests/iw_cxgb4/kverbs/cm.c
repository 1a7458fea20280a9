// SPDX-License-Identifier: GPL-2.0
/*
 * The active side of rdma_cm, in each of the ways in which a kernel consumer can
 * name its QP. A test sees the result at its listener.
 */

#include <rdma/rdma_cm.h>

#include "kverbs.h"

#define RESOLVE_MS 30000

struct id {
	struct rdma_cm_id *cm;
	struct completion resolved;
	int status;
};

static int id_event(struct rdma_cm_id *cm, struct rdma_cm_event *event)
{
	struct id *id = cm->context;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		id->status = rdma_resolve_route(cm, RESOLVE_MS);
		if (id->status)
			complete(&id->resolved);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		id->status = event->status;
		complete(&id->resolved);
		break;
	default:
		break;
	}
	return 0;
}

void destroy_id(void *object)
{
	struct id *id = object;

	if (id->cm->qp)
		rdma_destroy_qp(id->cm);
	rdma_destroy_id(id->cm);
	kfree(id);
}

static struct id *resolve(struct sockaddr_in *peer)
{
	struct id *id = kzalloc_obj(*id);
	int ret;

	if (!id)
		return ERR_PTR(-ENOMEM);
	init_completion(&id->resolved);
	id->cm = rdma_create_id(&init_net, id_event, id, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id->cm)) {
		ret = PTR_ERR(id->cm);
		kfree(id);
		return ERR_PTR(ret);
	}
	ret = rdma_resolve_addr(id->cm, NULL, (struct sockaddr *)peer, RESOLVE_MS);
	if (!ret) {
		wait_for_completion(&id->resolved);
		ret = id->status;
	}
	if (!ret)
		return id;
	destroy_id(id);
	return ERR_PTR(ret);
}

/* IPv4 address, port */
int call_resolve(struct call *call)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	struct object *object;

	peer.sin_addr.s_addr = htonl(take(call));
	peer.sin_port = htons(take(call));
	object = new_object(call, KIND_ID);
	return object ? keep(object, resolve(&peer)) : -ENOMEM;
}

/* id, PD, CQ. Returns the QP's number. */
int call_create_id_qp(struct call *call)
{
	struct ib_qp_init_attr attr = { .qp_type = IB_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct id *id = take_object(call, KIND_ID);
	struct ib_pd *pd = take_object(call, KIND_PD);

	attr.send_cq = take_object(call, KIND_CQ);
	attr.recv_cq = attr.send_cq;
	if (call->bad || id->cm->qp)
		return -EINVAL;
	return rdma_create_qp(id->cm, pd, &attr) ?: id->cm->qp->qp_num;
}

struct attempt {
	struct work_struct work;
	struct id *id;
	u32 number;
	int result;
};

static void try_connecting(struct work_struct *work)
{
	struct attempt *attempt = container_of(work, struct attempt, work);
	struct rdma_conn_param param = {
		.responder_resources = 1,
		.initiator_depth = 1,
		.qp_num = attempt->number,
	};

	attempt->result = rdma_connect(attempt->id->cm, &param);
}

/* id, QP number, whether a kernel thread makes the call */
int call_connect(struct call *call)
{
	struct attempt attempt;
	bool in_worker;

	attempt.id = take_object(call, KIND_ID);
	attempt.number = take(call);
	in_worker = take(call);
	if (call->bad)
		return -EINVAL;
	INIT_WORK_ONSTACK(&attempt.work, try_connecting);
	if (in_worker) {
		schedule_work(&attempt.work);
		flush_work(&attempt.work);
	} else {
		try_connecting(&attempt.work);
	}
	destroy_work_on_stack(&attempt.work);
	return attempt.result;
}
