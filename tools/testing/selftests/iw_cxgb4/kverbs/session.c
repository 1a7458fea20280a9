// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/kverbs lets the selftests call the verbs of cxgb4_0 as a kernel consumer.
 * lib/kernel_verbs.py is the other half.
 *
 * Each ioctl is one verb. Its number picks the verb, and its argument is an array
 * of 64-bit words. Reading and writing the file reaches a buffer that is mapped
 * for DMA. Closing it destroys the objects that are left, the newest first.
 *
 * The caller chooses DMA addresses, so this module belongs in test guests only.
 */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

#include "kverbs.h"

static bool software;
module_param(software, bool, 0444);
MODULE_PARM_DESC(software, "Use a device that has no hardware, in place of cxgb4_0");

/* Guards the two below, and every session. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(sessions);
static struct ib_device *current_device;

void record_event(struct session *session, u32 handle, u32 code)
{
	struct event event = { handle, code };

	WARN_ON_ONCE(!kfifo_in_spinlocked(&session->events, &event, 1, &session->event_lock));
}

static void device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	record_event(container_of(handler, struct session, handler), 0, event->event);
}

/* -> the buffer's DMA address, its size */
static int call_buffer(struct call *call)
{
	give(call, call->session->buffer_dma);
	give(call, BUFFER_SIZE);
	return 0;
}

/* -> handle, code. Returns whether there was an event. */
static int call_event(struct call *call)
{
	struct event event;

	if (!kfifo_get(&call->session->events, &event))
		return 0;
	give(call, event.handle);
	give(call, event.code);
	return 1;
}

static int (*const calls[])(struct call *call) = {
	call_buffer, call_event, call_destroy, call_alloc_pd,
	call_create_cq, call_create_srq, call_limit_srq, call_create_qp,
	call_modify_qp, call_query_qp, call_alloc_mr, call_map_mr,
	call_post_send, call_post_recv, call_poll_cq, call_arm_cq,
	call_get_dma_mr, call_set_psn, call_resolve, call_create_id_qp,
	call_connect,
};

static long session_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct call call = { .session = file->private_data };
	void __user *user = (void __user *)argument;
	size_t size = _IOC_SIZE(command);
	u64 *words;
	int ret;

	if (_IOC_TYPE(command) != 'k' || _IOC_NR(command) >= ARRAY_SIZE(calls))
		return -ENOTTY;
	words = memdup_user(user, size);
	if (IS_ERR(words))
		return PTR_ERR(words);
	call.next = words;
	call.end = words + size / sizeof(*words);

	scoped_guard(mutex, &lock)
		ret = call.session->device ? calls[_IOC_NR(command)](&call) : -ENODEV;
	if (call.bad)
		ret = -EBADMSG;
	else if (copy_to_user(user, words, size))
		ret = -EFAULT;
	kfree(words);
	return ret;
}

static ssize_t session_read(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	struct session *session = file->private_data;

	guard(mutex)(&lock);
	if (!session->device)
		return -ENODEV;
	return simple_read_from_buffer(to, size, offset, session->buffer, BUFFER_SIZE);
}

static ssize_t session_write(struct file *file, const char __user *from, size_t size,
			     loff_t *offset)
{
	struct session *session = file->private_data;

	guard(mutex)(&lock);
	if (!session->device)
		return -ENODEV;
	return simple_write_to_buffer(session->buffer, BUFFER_SIZE, offset, from, size);
}

static int session_open(struct inode *inode, struct file *file)
{
	struct session *session;

	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	guard(mutex)(&lock);
	if (!current_device)
		return -ENODEV;
	session = kvzalloc_obj(*session);
	if (!session)
		return -ENOMEM;
	if (software) {
		session->buffer = vzalloc(BUFFER_SIZE);
		session->buffer_dma = (uintptr_t)session->buffer;
	} else {
		session->buffer = dma_alloc_coherent(current_device->dma_device, BUFFER_SIZE,
						     &session->buffer_dma, GFP_KERNEL);
	}
	if (!session->buffer) {
		kvfree(session);
		return -ENOMEM;
	}
	session->device = current_device;
	xa_init(&session->objects);
	spin_lock_init(&session->event_lock);
	INIT_KFIFO(session->events);
	INIT_IB_EVENT_HANDLER(&session->handler, session->device, device_event);
	ib_register_event_handler(&session->handler);
	list_add(&session->node, &sessions);
	file->private_data = session;
	return 0;
}

static void end_session(struct session *session)
{
	destroy_objects(session);
	ib_unregister_event_handler(&session->handler);
	if (software)
		vfree(session->buffer);
	else
		dma_free_coherent(session->device->dma_device, BUFFER_SIZE, session->buffer,
				  session->buffer_dma);
	list_del(&session->node);
	session->device = NULL;
}

static int session_release(struct inode *inode, struct file *file)
{
	struct session *session = file->private_data;

	guard(mutex)(&lock);
	if (session->device)
		end_session(session);
	kvfree(session);
	return 0;
}

static const struct file_operations session_operations = {
	.owner = THIS_MODULE,
	.open = session_open,
	.release = session_release,
	.read = session_read,
	.write = session_write,
	.unlocked_ioctl = session_ioctl,
};

static struct miscdevice misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "kverbs",
	.fops = &session_operations,
};

static int add_device(struct ib_device *device)
{
	bool wanted = software ? ib_uses_virt_dma(device) :
				 device->ops.driver_id == RDMA_DRIVER_CXGB4;

	guard(mutex)(&lock);
	if (current_device || !wanted)
		return -EOPNOTSUPP;
	current_device = device;
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	struct session *session, *next;

	guard(mutex)(&lock);
	list_for_each_entry_safe(session, next, &sessions, node)
		end_session(session);
	current_device = NULL;
}

static struct ib_client client = {
	.name = "kverbs",
	.add = add_device,
	.remove = remove_device,
};

static int __init kverbs_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ret = misc_register(&misc);
	if (ret)
		ib_unregister_client(&client);
	return ret;
}
module_init(kverbs_init);

static void __exit kverbs_exit(void)
{
	misc_deregister(&misc);
	ib_unregister_client(&client);
}
module_exit(kverbs_exit);

MODULE_DESCRIPTION("Kernel verbs for the iw_cxgb4 selftests");
MODULE_LICENSE("GPL");
