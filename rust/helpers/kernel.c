// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros of the core kernel. */

/*
 * Wrappers of the core kernel's inline functions and macros: XArrays, timers,
 * completions, pages and shmem. Each runs in its Rust caller's context.
 */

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

/*
 * The array gets a lock class apart from that of the kernel crate's XArrays,
 * which are locked with interrupts on.
 */
void c4_helper_xa_init_irq(struct xarray *xa)
{
	static struct lock_class_key key;

	xa_init_flags(xa, XA_FLAGS_LOCK_IRQ);
	lockdep_set_class(&xa->xa_lock, &key);
}

bool c4_helper_device_is_registered(struct device *dev)
{
	return device_is_registered(dev);
}

struct workqueue_struct *c4_helper_alloc_unbound_workqueue(const char *name, bool reclaim,
							   bool ordered)
{
	unsigned int flags = reclaim ? WQ_MEM_RECLAIM : 0;

	if (ordered)
		return alloc_ordered_workqueue("%s", flags, name);
	return alloc_workqueue("%s", WQ_UNBOUND | flags, 0, name);
}

void c4_helper_timer_setup(struct timer_list *timer, void (*function)(struct timer_list *))
{
	timer_setup(timer, function, 0);
}

unsigned long c4_helper_jiffies_after(u64 nanoseconds)
{
	/* The conversion rounds down, and the current jiffy is partly over. */
	return jiffies + nsecs_to_jiffies(nanoseconds) + 2;
}

bool c4_helper_jiffies_have_reached(unsigned long moment)
{
	return time_is_before_eq_jiffies(moment);
}

void c4_helper_reinit_completion(struct completion *completion)
{
	reinit_completion(completion);
}

void c4_helper_wait_for_completion_idle(struct completion *completion)
{
	wait_for_completion_state(completion, TASK_IDLE);
}

bool c4_helper_wait_for_completion_ns(struct completion *completion, u64 nanoseconds)
{
	return wait_for_completion_timeout(completion, nsecs_to_jiffies(nanoseconds));
}

/* The limit of printk_ratelimited(), but without its "callbacks suppressed" line. */
void c4_helper_ratelimit_init_quiet(struct ratelimit_state *state)
{
	ratelimit_default_init(state);
	ratelimit_set_flags(state, RATELIMIT_MSG_ON_RELEASE);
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

/*
 * Returns a page that is charged to no cgroup. This succeeds even if the
 * calling task's cgroup or cpuset is full, or the task has been killed.
 */
struct page *c4_helper_shmem_uncharged_page(struct address_space *mapping, pgoff_t index)
{
	struct mem_cgroup *previous = set_active_memcg(root_mem_cgroup);
	struct page *page = shmem_read_mapping_page_gfp(mapping, index, GFP_KERNEL | __GFP_NOFAIL);

	set_active_memcg(previous);
	return page;
}

void c4_helper_memcpy_to_page(struct page *page, const void *from)
{
	memcpy_to_page(page, 0, from, PAGE_SIZE);
}

void c4_helper_put_page(struct page *page)
{
	put_page(page);
}

bool c4_helper_page_is_charged(struct page *page)
{
	return PageMemcgKmem(page);
}

/* A device's own pool of coherent memory may have no struct pages. */
bool c4_helper_address_is_charged(const void *address)
{
	unsigned long pfn;

	if (!is_vmalloc_addr(address))
		return virt_addr_valid(address) && PageMemcgKmem(virt_to_page(address));
	pfn = vmalloc_to_pfn(address);
	return pfn_valid(pfn) && PageMemcgKmem(pfn_to_page(pfn));
}

void c4_helper_i_size_write(struct inode *inode, loff_t size)
{
	i_size_write(inode, size);
}

pgprot_t c4_helper_ordinary_page_prot(const struct vm_area_struct *vma)
{
	return vm_get_page_prot(vma->vm_flags);
}

/* These two are inline functions in a kernel that cannot unload modules. */
bool c4_helper_module_get_if_live(struct module *module)
{
	return try_module_get(module);
}

void c4_helper_module_release(struct module *module)
{
	module_put(module);
}

int c4_helper_vfs_mmap(struct file *file, struct vm_area_struct *vma)
{
	return vfs_mmap(file, vma);
}

unsigned long c4_helper_gen_pool_alloc(struct gen_pool *pool, size_t size)
{
	return gen_pool_alloc(pool, size);
}

void __iomem *c4_helper_ioremap_wc(phys_addr_t start, size_t size)
{
	return ioremap_wc(start, size);
}
