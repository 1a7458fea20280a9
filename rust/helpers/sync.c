// SPDX-License-Identifier: GPL-2.0
/* Spinlocks. Both kinds have the same signatures, so that one macro serves them in Rust. */

/*
 * The spinlock and interrupt macros, for rust/abstractions/sync.rs. The _bh
 * helpers have unused flags so that both kinds of lock have one signature.
 */

unsigned long c4_helper_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

bool c4_helper_trylock_irqsave(spinlock_t *lock, unsigned long *flags)
{
	return spin_trylock_irqsave(lock, *flags);
}

void c4_helper_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}

unsigned long c4_helper_lock_bh(spinlock_t *lock)
{
	spin_lock_bh(lock);
	return 0;
}

bool c4_helper_trylock_bh(spinlock_t *lock, unsigned long *unused)
{
	return spin_trylock_bh(lock);
}

void c4_helper_unlock_bh(spinlock_t *lock, unsigned long unused)
{
	spin_unlock_bh(lock);
}

unsigned long c4_helper_irq_save_unless_rt(void)
{
	unsigned long flags = 0;

	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		local_irq_save(flags);
	return flags;
}

void c4_helper_irq_restore_unless_rt(unsigned long flags)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		local_irq_restore(flags);
}
