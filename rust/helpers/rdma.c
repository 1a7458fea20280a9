// SPDX-License-Identifier: GPL-2.0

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

int c4_helper_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

unsigned long c4_helper_vma_pgoff(const struct vm_area_struct *vma)
{
	return vma->vm_pgoff;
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

void c4_helper_rdma_port_hold(struct net_device *netdev)
{
	dev_hold(netdev);
}

void c4_helper_rdma_port_put(struct net_device *netdev)
{
	dev_put(netdev);
}

const u8 *c4_helper_rdma_port_address(const struct net_device *netdev)
{
	return netdev->dev_addr;
}

void c4_helper_rdma_allow_any_segment_size(struct device *dev)
{
	dma_set_max_seg_size(dev, UINT_MAX);
}

bool c4_helper_capable_of_raw_io(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_RAWIO);
}
