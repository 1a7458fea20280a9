// SPDX-License-Identifier: GPL-2.0
/* What some series lack. */

/*
 * Wrappers that only some series need, because their kernel crate lacks the
 * feature, and functions that their headers lack, under the names that later
 * series give them. See rust/abstractions/compat.rs.
 */

#ifndef HAS_MB
void c4_helper_wmb(void)
{
	/* The caller says what this orders. */
	wmb();
}

void c4_helper_dma_rmb(void)
{
	/* The caller says what this orders. */
	dma_rmb();
}
#endif

#ifndef HAS_SRCU
int c4_helper_srcu_init_in_class(struct srcu_struct *domain, const char *name,
				 struct lock_class_key *class)
{
#ifdef CONFIG_DEBUG_LOCK_ALLOC
	return __init_srcu_struct(domain, name, class);
#else
	return init_srcu_struct(domain);
#endif
}

int c4_helper_srcu_read_lock(struct srcu_struct *domain)
{
	return srcu_read_lock(domain);
}

void c4_helper_srcu_read_unlock(struct srcu_struct *domain, int index)
{
	srcu_read_unlock(domain, index);
}
#endif

#ifndef HAS_DEVICE_NAME
const char *c4_helper_name_of_device(const struct device *dev)
{
	return dev_name(dev);
}
#endif

#ifndef HAS_ZAP_SPECIAL
/*
 * This leaves an area of type VM_MIXEDMAP alone, which will do for the callers.
 * They are about to fail an mmap(), so the kernel will empty the area, and until
 * then such an area holds a reference to each of its pages.
 */
void c4_helper_zap_special_vma_range(struct vm_area_struct *vma, unsigned long address,
				     unsigned long size)
{
	zap_vma_ptes(vma, address, size);
}
#endif

#ifndef HAS_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifndef HAS_UDATA_HELPERS
/* A short request is filled up with zeroes, and what a long one adds must be zero. */
int c4_helper__ib_copy_validate_udata_in(struct ib_udata *udata, void *request, size_t size,
					 size_t least)
{
	int err;

	if (udata->inlen < least)
		return -EINVAL;
	err = copy_struct_from_user(request, size, udata->inbuf, udata->inlen);
	return err == -E2BIG ? -EOPNOTSUPP : err;
}

/* The response is cut to the library's room, or filled up with zeroes. */
int c4_helper__ib_respond_udata(struct ib_udata *udata, const void *response, size_t size)
{
	return copy_struct_to_user(udata->outbuf, udata->outlen, response, size, NULL);
}
#endif

#ifndef HAS_NO_UDATA_IO
/* For an operation with no request and no response. The kernel's consumers may pass NULL. */
static int ib_no_udata_io(struct ib_udata *udata)
{
	int is_zero;

	if (!udata)
		return 0;
	is_zero = check_zeroed_user(udata->inbuf, udata->inlen);
	if (is_zero <= 0)
		return is_zero ?: -EOPNOTSUPP;
	return udata->outlen && clear_user(udata->outbuf, udata->outlen) ? -EFAULT : 0;
}
#endif
