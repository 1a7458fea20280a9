// SPDX-License-Identifier: GPL-2.0
/* Whom a listener's cm_id serves. Call these only from iw_create_listen. */

#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>

/*
 * No public header tells a user's id from a kernel consumer's. The calling task
 * does not either: a kernel consumer listens in the task that configures it.
 */
#include "cma_priv.h"

/* iw_cm has no client but rdma_cm, which makes its own id the context. */
static const struct rdma_id_private *listening_id(const struct iw_cm_id *id)
{
	return id->context;
}

/* The task that made the id, which the id keeps, or NULL for a kernel consumer. */
struct task_struct *c4_helper_listener_creator(const struct iw_cm_id *id)
{
	const struct rdma_restrack_entry *resource = &listening_id(id)->res;

	return rdma_is_kernel_res(resource) ? NULL : resource->task;
}

/*
 * Whether rdma_cm is extending a wildcard listener to a device that is new to
 * it. The core holds this lock while it gives a device to a client.
 */
bool c4_helper_listener_is_inherited(const struct iw_cm_id *id)
{
	return listening_id(id)->internal_id && rwsem_is_locked(&id->device->client_data_rwsem);
}
