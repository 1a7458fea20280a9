// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros of the core kernel. */

const unsigned int C4_HELPER_XA_ANY = (__force unsigned int)XA_PRESENT;

/* If gfp allows sleeping, the XArray turns interrupts back on while it allocates. */
int c4_helper_xa_insert_irqsave(struct xarray *xa, unsigned long index, void *entry, gfp_t gfp)
{
	unsigned long flags;
	int err;

	xa_lock_irqsave(xa, flags);
	err = __xa_insert(xa, index, entry, gfp);
	xa_unlock_irqrestore(xa, flags);
	return err;
}

void c4_helper_xa_erase_irqsave(struct xarray *xa, unsigned long index)
{
	unsigned long flags;

	xa_lock_irqsave(xa, flags);
	__xa_erase(xa, index);
	xa_unlock_irqrestore(xa, flags);
}

/* A lock class apart from that of the kernel crate's XArrays, which leave interrupts on. */
void c4_helper_xa_init_irq(struct xarray *xa)
{
	static struct lock_class_key key;

	xa_init_flags(xa, XA_FLAGS_LOCK_IRQ);
	lockdep_set_class(&xa->xa_lock, &key);
}

struct workqueue_struct *c4_helper_alloc_unbound_workqueue(const char *name, bool reclaim)
{
	return alloc_workqueue("%s", WQ_UNBOUND | (reclaim ? WQ_MEM_RECLAIM : 0), 0, name);
}

void c4_helper_init_rcu_work(struct rcu_work *work, work_func_t func)
{
	INIT_RCU_WORK(work, func);
}

void c4_helper_init_delayed_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

bool c4_helper_is_delayed_work_pending(struct delayed_work *work)
{
	return delayed_work_pending(work);
}

bool c4_helper_mod_delayed_work(struct workqueue_struct *wq, struct delayed_work *work,
				u64 nanoseconds)
{
	/* The conversion rounds down, and the current jiffy is partly over. */
	return mod_delayed_work(wq, work, nsecs_to_jiffies(nanoseconds) + 2);
}

void c4_helper_reinit_completion(struct completion *completion)
{
	reinit_completion(completion);
}

bool c4_helper_wait_for_completion_ns(struct completion *completion, u64 nanoseconds)
{
	return wait_for_completion_timeout(completion, nsecs_to_jiffies(nanoseconds));
}

const gfp_t C4_HELPER_GFP_CHARGED_OR_FAIL = GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL;
const fmode_t C4_HELPER_FILE_READABLE = FMODE_READ;

void *c4_helper_page_address(const struct page *page)
{
	return page_address(page);
}

struct file *c4_helper_shmem_sparse_file(const char *name, loff_t size)
{
	return shmem_kernel_file_setup(name, size, mk_vma_flags(VMA_NORESERVE_BIT));
}

int c4_helper_vfs_mmap(struct file *file, struct vm_area_struct *vma)
{
	return vfs_mmap(file, vma);
}

unsigned long c4_helper_gen_pool_alloc(struct gen_pool *pool, size_t size)
{
	return gen_pool_alloc(pool, size);
}

const char *c4_helper_pci_name(const struct pci_dev *pdev)
{
	return pci_name(pdev);
}
