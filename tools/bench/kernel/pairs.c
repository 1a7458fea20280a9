// SPDX-License-Identifier: GPL-2.0
/* Connections through the adapter's loopback, of which one task drives both ends. */

#include <linux/inet.h>

#include "kload.h"

#define PATIENCE_MS	60000
#define BACKLOG		64
#define CQ_ENTRIES	(8 * MAX_BATCH)

#define GOOD_NEWS	(BIT(RDMA_CM_EVENT_ADDR_RESOLVED) | BIT(RDMA_CM_EVENT_ROUTE_RESOLVED) | \
			 BIT(RDMA_CM_EVENT_CONNECT_REQUEST) | BIT(RDMA_CM_EVENT_ESTABLISHED))

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;

	set_bit(event->event, &end->events);
	wake_up(&end->lane->news);
	return 0;
}

static int on_request(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct lane *lane = id->context;
	struct end *end;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	end = xchg(&lane->expectant, NULL);
	if (!end)
		return -ECONNREFUSED;
	id->context = end;
	id->event_handler = on_event;
	end->id = id;
	/* Store end->id before the event's bit. Pairs with test_bit_acquire(). */
	smp_mb__before_atomic();
	return on_event(id, event);
}

/* Waits for an event of @end, or until @witness has an event that means failure. */
static int await(struct end *end, enum rdma_cm_event_type event, struct end *witness)
{
	long left = wait_event_killable_timeout(end->lane->news,
						test_bit(event, &end->events) ||
						READ_ONCE(witness->events) & ~GOOD_NEWS,
						msecs_to_jiffies(PATIENCE_MS));

	if (test_bit_acquire(event, &end->events))
		return 0;
	return left > 0 ? -ECONNABORTED : left ? -EINTR : -ETIMEDOUT;
}

static int create_qp(struct end *end)
{
	struct ib_qp_init_attr attr = {
		.send_cq = end->lane->cq,
		.recv_cq = end->lane->cq,
		.cap = { MAX_BATCH, MAX_BATCH, 1, 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};

	return rdma_create_qp(end->id, end->lane->pd, &attr);
}

static int accept(struct end *server, struct rdma_conn_param *param)
{
	int err;

	rdma_lock_handler(server->id);
	err = rdma_accept(server->id, param);
	rdma_unlock_handler(server->id);
	return err;
}

static int connect_pair(struct lane *lane, struct end *client, struct end *server)
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1 };
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(&init_net, on_event, client, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	client->id = id;
	err = rdma_resolve_addr(id, NULL, (struct sockaddr *)&lane->address, PATIENCE_MS) ?:
	      await(client, RDMA_CM_EVENT_ADDR_RESOLVED, client) ?:
	      rdma_resolve_route(id, PATIENCE_MS) ?:
	      await(client, RDMA_CM_EVENT_ROUTE_RESOLVED, client) ?:
	      create_qp(client);
	if (err)
		return err;

	xchg(&lane->expectant, server);
	err = rdma_connect(id, &param) ?: await(server, RDMA_CM_EVENT_CONNECT_REQUEST, client);
	/* If on_request() has claimed @server, wait until it has stored the id. */
	if (!xchg(&lane->expectant, NULL))
		wait_event(lane->news,
			   test_bit_acquire(RDMA_CM_EVENT_CONNECT_REQUEST, &server->events));

	return err ?: create_qp(server) ?: accept(server, &param) ?:
	       await(client, RDMA_CM_EVENT_ESTABLISHED, client) ?:
	       await(server, RDMA_CM_EVENT_ESTABLISHED, server);
}

static void destroy_end(struct end *end)
{
	if (!end->id)
		return;
	if (end->id->qp)
		rdma_destroy_qp(end->id);
	rdma_destroy_id(end->id);
}

static void destroy_pair(struct pair *pair)
{
	destroy_end(&pair->client);
	destroy_end(&pair->server);
	list_del(&pair->node);
	kfree(pair);
}

int pair_open(struct lane *lane)
{
	struct pair *pair = kzalloc_obj(*pair);
	int err;

	if (!pair)
		return -ENOMEM;
	pair->client.lane = lane;
	pair->server.lane = lane;
	list_add(&pair->node, &lane->pairs);
	err = connect_pair(lane, &pair->client, &pair->server);
	if (err)
		destroy_pair(pair);
	/* The ready-to-receive message leaves CQEs for no WQE, and they would fill the CQ. */
	traffic_discard(lane);
	return err;
}

/* Destroys the newest pair, even if its orderly close fails. */
int pair_close(struct lane *lane)
{
	struct pair *pair = list_first_entry_or_null(&lane->pairs, struct pair, node);
	int err;

	if (!pair)
		return -ENOENT;
	err = rdma_disconnect(pair->client.id) ?:
	      await(&pair->client, RDMA_CM_EVENT_DISCONNECTED, &pair->client) ?:
	      await(&pair->server, RDMA_CM_EVENT_DISCONNECTED, &pair->server);
	destroy_pair(pair);
	return err;
}

/* The drivers call a CQ's completion handler without checking for NULL. */
static void on_completion(struct ib_cq *cq, void *context)
{
}

static int equip(struct lane *lane, struct ib_device *device)
{
	struct ib_cq_init_attr attr = { .cqe = CQ_ENTRIES };
	struct ib_pd *pd;
	struct ib_cq *cq;

	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	lane->pd = pd;
	cq = ib_create_cq(device, on_completion, NULL, NULL, &attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	lane->cq = cq;
	lane->buffers = dma_alloc_coherent(device->dma_device, sizeof(*lane->buffers), &lane->dma,
					   GFP_KERNEL);
	return lane->buffers ? 0 : -ENOMEM;
}

int lane_listen(struct lane *lane, const char *address, const char *port)
{
	struct rdma_cm_id *id;
	int err;

	if (lane->listener)
		return -EISCONN;
	err = inet_pton_with_scope(&init_net, AF_UNSPEC, address, port, &lane->address);
	if (err)
		return err;
	id = rdma_create_id(&init_net, on_request, lane, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	lane->listener = id;
	err = rdma_bind_addr(id, (struct sockaddr *)&lane->address) ?:
	      (id->device ? equip(lane, id->device) : -ENODEV) ?:
	      rdma_listen(id, BACKLOG);
	if (err)
		lane_stop(lane);
	return err;
}

void lane_stop(struct lane *lane)
{
	struct pair *pair, *next;

	list_for_each_entry_safe(pair, next, &lane->pairs, node)
		destroy_pair(pair);
	if (lane->cq)
		ib_destroy_cq(lane->cq);
	if (lane->buffers)
		dma_free_coherent(lane->pd->device->dma_device, sizeof(*lane->buffers),
				  lane->buffers, lane->dma);
	if (lane->pd)
		ib_dealloc_pd(lane->pd);
	if (lane->listener)
		rdma_destroy_id(lane->listener);
	lane->cq = NULL;
	lane->buffers = NULL;
	lane->pd = NULL;
	lane->listener = NULL;
}
