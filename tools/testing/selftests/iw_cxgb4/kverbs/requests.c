// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs that post and complete work requests. The comment on each call lists
 * its words: arguments -> results.
 */

#include "kverbs.h"

/* More than the adapter takes, so that its limit can be tested. */
#define MAX_SGES 20

struct work_request {
	union {
		struct ib_send_wr send;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
		struct ib_recv_wr recv;
	};
	struct ib_sge sges[MAX_SGES];
};

/* Inline data is named by its kernel address, not by its DMA address. */
static void point_at_buffer(struct call *call, struct ib_sge *sge)
{
	u64 offset = sge->addr - call->session->buffer_dma;

	if (offset > BUFFER_SIZE || sge->length > BUFFER_SIZE - offset)
		call->bad = true;
	sge->addr = (uintptr_t)call->session->buffer + offset;
}

/* count, then an address, a length and a key for each */
static int take_sges(struct call *call, struct ib_sge *sges, bool inline_data)
{
	u64 count = take(call);

	if (count > MAX_SGES) {
		call->bad = true;
		return 0;
	}
	for (int i = 0; i < count; i++) {
		sges[i].addr = take(call);
		sges[i].length = take(call);
		sges[i].lkey = take(call);
		if (inline_data)
			point_at_buffer(call, &sges[i]);
	}
	return count;
}

/* id, opcode, flags, immediate data or key to invalidate, address or MR, key, SGEs */
static void take_send(struct call *call, struct work_request *request)
{
	struct ib_send_wr *wr = &request->send;
	u32 extra;

	wr->wr_id = take(call);
	wr->opcode = take(call);
	wr->send_flags = take(call);
	extra = take(call);
	if (wr->opcode == IB_WR_REG_MR) {
		request->reg.access = extra;
		request->reg.mr = take_object(call, KIND_MR);
		request->reg.key = take(call);
	} else {
		wr->ex.invalidate_rkey = extra;
		request->rdma.remote_addr = take(call);
		request->rdma.rkey = take(call);
	}
	wr->num_sge = take_sges(call, request->sges, wr->send_flags & IB_SEND_INLINE);
	wr->sg_list = wr->num_sge ? request->sges : NULL;
}

/* QP, count, the requests -> the index of the refused one */
int call_post_send(struct call *call)
{
	struct ib_qp *qp = take_object(call, KIND_QP);
	u16 count = take(call);
	struct work_request *requests = kvcalloc(count, sizeof(*requests), GFP_KERNEL);
	const struct ib_send_wr *refused = NULL;
	int ret = -EINVAL;

	if (!requests)
		return -ENOMEM;
	for (int i = 0; i < count; i++) {
		take_send(call, &requests[i]);
		if (i)
			requests[i - 1].send.next = &requests[i].send;
	}
	if (count && !call->bad)
		ret = ib_post_send(qp, &requests->send, &refused);
	give(call, refused ? (struct work_request *)refused - requests : count);
	kvfree(requests);
	return ret;
}

/* QP or 0, SRQ or 0, count, then an id and SGEs for each -> the index of the refused one */
int call_post_recv(struct call *call)
{
	struct ib_qp *qp = take_optional_object(call, KIND_QP);
	struct ib_srq *srq = take_optional_object(call, KIND_SRQ);
	u16 count = take(call);
	struct work_request *requests = kvcalloc(count, sizeof(*requests), GFP_KERNEL);
	const struct ib_recv_wr *refused = NULL;
	int ret = -EINVAL;

	if (!requests)
		return -ENOMEM;
	for (int i = 0; i < count; i++) {
		struct ib_recv_wr *wr = &requests[i].recv;

		wr->wr_id = take(call);
		wr->num_sge = take_sges(call, requests[i].sges, false);
		wr->sg_list = wr->num_sge ? requests[i].sges : NULL;
		if (i)
			requests[i - 1].recv.next = wr;
	}
	if (count && !call->bad && qp)
		ret = ib_post_recv(qp, &requests->recv, &refused);
	else if (count && !call->bad && srq)
		ret = ib_post_srq_recv(srq, &requests->recv, &refused);
	give(call, refused ? (struct work_request *)refused - requests : count);
	kvfree(requests);
	return ret;
}

/*
 * CQ, count -> for each completion: id, status, opcode, the adapter's status, length,
 * immediate data or invalidated key, QP number, flags. Returns how many there were.
 */
int call_poll_cq(struct call *call)
{
	struct ib_cq *cq = take_object(call, KIND_CQ);
	u16 count = take(call);
	struct ib_wc *wcs = kcalloc(count, sizeof(*wcs), GFP_KERNEL);
	int ret;

	if (!wcs)
		return -ENOMEM;
	ret = call->bad ? -EINVAL : ib_poll_cq(cq, count, wcs);
	for (int i = 0; i < ret; i++) {
		give(call, wcs[i].wr_id);
		give(call, wcs[i].status);
		give(call, wcs[i].opcode);
		give(call, wcs[i].vendor_err);
		give(call, wcs[i].byte_len);
		give(call, wcs[i].ex.invalidate_rkey);
		give(call, wcs[i].qp->qp_num);
		give(call, wcs[i].wc_flags);
	}
	kfree(wcs);
	return ret;
}

/* CQ, solicited only. Returns whether completions are waiting. */
int call_arm_cq(struct call *call)
{
	struct ib_cq *cq = take_object(call, KIND_CQ);
	enum ib_cq_notify_flags flags = take(call) ? IB_CQ_SOLICITED : IB_CQ_NEXT_COMP;

	return call->bad ? -EINVAL : ib_req_notify_cq(cq, flags | IB_CQ_REPORT_MISSED_EVENTS);
}
