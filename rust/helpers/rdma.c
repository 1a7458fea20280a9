// SPDX-License-Identifier: GPL-2.0

/*
 * Wrappers of the RDMA core's inline functions and macros, for rust/rdma. They
 * take no lock, and run in their caller's context.
 */

/*
 * The operations that take an enum. A Rust function cannot have such a type for
 * CFI, so the core calls C, which finds the driver's function after the device.
 */
struct c4_enum_ops {
	int (*req_notify_cq)(struct ib_cq *cq, unsigned int flags);
	int (*modify_srq)(struct ib_srq *srq, struct ib_srq_attr *attr, unsigned int mask);
	struct ib_mr *(*alloc_mr)(struct ib_pd *pd, unsigned int type, u32 max_pages);
};

struct c4_ib_device {
	struct ib_device core;
	struct c4_enum_ops ops;
};

static const struct c4_enum_ops *enum_ops(const struct ib_device *device)
{
	return &container_of_const(device, struct c4_ib_device, core)->ops;
}

static int c4_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return enum_ops(cq->device)->req_notify_cq(cq, flags);
}

static int c4_modify_srq(struct ib_srq *srq, struct ib_srq_attr *attr,
			 enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	return enum_ops(srq->device)->modify_srq(srq, attr, mask);
}

static struct ib_mr *c4_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	return enum_ops(pd->device)->alloc_mr(pd, type, max_pages);
}

void c4_helper_ib_set_enum_ops(struct c4_ib_device *device, const struct c4_enum_ops *ops)
{
	device->ops = *ops;
	device->core.ops.req_notify_cq = ops->req_notify_cq ? c4_req_notify_cq : NULL;
	device->core.ops.modify_srq = ops->modify_srq ? c4_modify_srq : NULL;
	device->core.ops.alloc_mr = ops->alloc_mr ? c4_alloc_mr : NULL;
}

struct ib_device *c4_helper_ib_alloc_device(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

struct ib_device *c4_helper_ib_device_of(struct device *dev)
{
	return container_of(dev, struct ib_device, dev);
}

struct device *c4_helper_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

void c4_helper_ib_device_set_ifname(struct ib_device *device, const struct net_device *netdev)
{
	strscpy(device->iw_ifname, netdev->name);
}

/* These two structures hold unions or not, depending on the configuration. */
void c4_helper_device_attr_init_ro(struct device_attribute *attr, const char *name,
				   ssize_t (*show)(struct device *dev,
						   struct device_attribute *attr, char *buf))
{
	sysfs_attr_init(&attr->attr);
	attr->attr.name = name;
	attr->attr.mode = 0444;
	attr->show = show;
}

void c4_helper_attribute_group_init(struct attribute_group *group, struct attribute **attrs)
{
	group->attrs = attrs;
}

struct ib_udata *c4_helper_uverbs_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}

struct ib_ucontext *c4_helper_ib_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_ucontext *c4_helper_ib_uverbs_file_context(struct ib_uverbs_file *file)
{
	return file->ucontext;
}

int c4_helper_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

void c4_helper_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}

int c4_helper_rdma_user_mmap_bar(struct ib_ucontext *context, struct vm_area_struct *vma,
				 unsigned long pfn, size_t size, bool write_combining,
				 struct rdma_user_mmap_entry *entry)
{
	pgprot_t prot = write_combining ? pgprot_writecombine(vma->vm_page_prot) :
					  pgprot_noncached(vma->vm_page_prot);

	return rdma_user_mmap_io(context, vma, pfn, size, prot, entry);
}

struct ib_umem *c4_helper_ib_umem_get_va(struct ib_device *device, unsigned long address,
					 size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

size_t c4_helper_ib_umem_num_dma_blocks(struct ib_umem *umem, unsigned long size)
{
	return ib_umem_num_dma_blocks(umem, size);
}

void c4_helper_rdma_umem_block_iter_start(struct ib_block_iter *iter, struct ib_umem *umem,
					  unsigned long size)
{
	__rdma_umem_block_iter_start(iter, umem, size);
}

bool c4_helper_rdma_umem_block_iter_next(struct ib_block_iter *iter, u64 *address)
{
	if (!__rdma_umem_block_iter_next(iter))
		return false;
	*address = rdma_block_iter_dma_address(iter);
	return true;
}

struct nlattr *c4_helper_nla_nest_start_noflag(struct sk_buff *skb, int type)
{
	return nla_nest_start_noflag(skb, type);
}

void c4_helper_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_end(skb, start);
}

void c4_helper_nla_nest_cancel(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_cancel(skb, start);
}

int c4_helper_ib_register_child(struct ib_device *device, const char *name, struct device *parent)
{
	/* RDMA hardware takes lists of pages, in segments of any size. */
	if (parent)
		dma_set_max_seg_size(parent, UINT_MAX);
	device->dev.parent = parent;
	return ib_register_device(device, name, parent);
}

/* The inode keeps its character device in an anonymous union. */
const char *c4_helper_file_char_device_name(const struct file *file)
{
	const struct inode *inode = file_inode(file);

	if (!S_ISCHR(inode->i_mode) || !inode->i_cdev || !inode->i_cdev->kobj.parent)
		return NULL;
	return kobject_name(inode->i_cdev->kobj.parent);
}

bool c4_helper_capable_of_raw_io(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_RAWIO);
}
