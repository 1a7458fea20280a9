// SPDX-License-Identifier: GPL-2.0
/* Whom a cm_id serves, and where. Call these only from iw_create_listen or iw_connect. */

/*
 * Reads rdma_cm's private struct rdma_id_private, to learn who is listening,
 * and in which namespace a cm_id is. The helpers run in process context. rdma_cm
 * is the caller, so its id is alive.
 *
 * The driver refuses a user's listener on a port on which another user's TCP
 * socket listens, because the adapter would take that socket's connections.
 * For that it needs two facts which no public header gives:
 *
 * - Whether the id is a user's or a kernel consumer's, and which task made it.
 *   The calling task does not tell: a kernel consumer listens in the task that
 *   configures it.
 * - Whether rdma_cm is extending a wildcard listener to a new device. An error
 *   then makes rdma_cm give up the device for all consumers.
 *
 * If iw_cm_id carried the owner's task, an "inherited" flag, the namespace and
 * the bound device, as it carries tos, this file would go.
 */

#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>

#include "cma_priv.h"

/* The build fails if a field that is read below changes its type or its place. */
static_assert(offsetof(struct rdma_id_private, id) == 0);
C4_ASSERT_FIELD(struct rdma_id_private, res, struct rdma_restrack_entry);
C4_ASSERT_FIELD(struct rdma_id_private, internal_id, int);
C4_ASSERT_FIELD(struct rdma_id_private, cm_id.iw, struct iw_cm_id *);
C4_ASSERT_FIELD(struct rdma_restrack_entry, task, struct task_struct *);
C4_ASSERT_FIELD(struct ib_device, client_data_rwsem, struct rw_semaphore);
C4_ASSERT_FIELD(struct iw_cm_id, context, void *);

/* iw_cm has no client but rdma_cm, which makes its own id the context. */
static const struct rdma_id_private *listening_id(const struct iw_cm_id *id)
{
	return id->context;
}

/*
 * Returns the task that made the id, or NULL for a kernel consumer. The id
 * holds a reference to the task.
 */
struct task_struct *c4_helper_listener_creator(const struct iw_cm_id *id)
{
	const struct rdma_restrack_entry *resource = &listening_id(id)->res;

	return rdma_is_kernel_res(resource) ? NULL : resource->task;
}

/*
 * Tells whether rdma_cm is extending a wildcard listener to a device that is
 * new to it. The core holds client_data_rwsem while it gives a device to a
 * client.
 */
bool c4_helper_listener_is_inherited(const struct iw_cm_id *id)
{
	return listening_id(id)->internal_id && rwsem_is_locked(&id->device->client_data_rwsem);
}

/*
 * Returns the namespace of the id, which holds a reference to it, and stores the
 * index of the device that the id is bound to, or 0. A module that connects
 * without rdma_cm chooses its own context, and gets the initial namespace.
 */
struct net *c4_helper_cm_id_netns(const struct iw_cm_id *id, u32 *device)
{
	const struct rdma_id_private *owner = id->context;
	struct iw_cm_id *owned;

	*device = 0;
	if (get_kernel_nofault(owned, &owner->cm_id.iw) || owned != id)
		return &init_net;

	*device = owner->id.route.addr.dev_addr.bound_dev_if;
	return owner->id.route.addr.dev_addr.net;
}
