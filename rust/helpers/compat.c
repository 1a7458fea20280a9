// SPDX-License-Identifier: GPL-2.0
/* What the kernel crate of some series lacks. */

/*
 * Wrappers that only some series need, because their kernel crate lacks the
 * feature. See rust/abstractions/compat.rs.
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
