// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the abstractions that need no device.

use abstractions::{
    latch::Latch,
    rcu::{
        HasRcuHead,
        RcuHead, //
    },
    timer::{
        Expire,
        Timer, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    },
    time::Delta, //
};

const AN_HOUR: Delta = Delta::from_secs(3600);
const LONG_ENOUGH: Delta = Delta::from_secs(60);

#[pin_data]
struct Target {
    rcu: RcuHead,
    expiries: Atomic<u32>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    expired: Latch,
}

impl Target {
    fn new() -> Result<Arc<Self>> {
        let target = pin_init!(Self {
            rcu: RcuHead::default(),
            expiries: Atomic::new(0),
            timer <- Timer::new(),
            expired <- Latch::new(),
        });
        Arc::pin_init(target, GFP_KERNEL)
    }
}

impl HasRcuHead for Target {
    fn rcu_head(&self) -> &RcuHead {
        &self.rcu
    }
}

impl Expire for Target {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: Arc<Self>) {
        self.expiries.add(1, Relaxed);
        self.expired.signal();
    }
}

fn is_last<T>(reference: Arc<T>) -> bool {
    Arc::into_unique_or_drop(reference).is_some()
}

#[kunit_tests(iw_cxgb4_abstractions)]
mod tests {
    use super::{
        is_last,
        Target,
        AN_HOUR,
        LONG_ENOUGH, //
    };
    use crate::request::Reusable;
    use abstractions::{
        compat::{
            errors::EMSGSIZE,
            rcu::{
                rcu_barrier,
                synchronize_rcu, //
            }, //
        },
        gen_pool::GenPool,
        pages::SharedPage,
        ratelimit::Ratelimit,
        rcu::RcuArc,
        timer::{
            Deadline,
            Timer, //
        },
        use_count::UseCount,
        xarray::XArray, //
    };
    use kernel::{
        page::PAGE_SIZE,
        prelude::*,
        sync::{
            atomic::ordering::Relaxed,
            rcu,
            Arc, //
        },
        time::Delta, //
    };

    #[test]
    fn xarray_slot_belongs_to_its_entry() -> Result {
        let array = XArray::new()?;
        let value = |n: u32| Arc::new(n, GFP_KERNEL);

        let far = array.insert(usize::MAX, value(3)?, GFP_KERNEL)?;
        let near = array.insert(70, value(1)?, GFP_ATOMIC)?;
        assert_eq!(array.insert(70, value(2)?, GFP_KERNEL).err(), Some(EBUSY));
        assert!(array.map_from(0, |n| **n).eq([(70, 1), (usize::MAX, 3)]));

        let last = far.value().clone();
        drop((near, far));
        assert!(array.get(70).is_none() && is_last(last));
        assert_eq!(array.values().count(), 0);
        Ok(())
    }

    #[test]
    fn rcu_arc_keeps_its_value_for_a_grace_period() -> Result {
        let array = XArray::new()?;
        let watched = Target::new()?;
        let other = Target::new()?;
        let shared = RcuArc::new(other.clone())?;
        let entries = [
            array.insert(1, RcuArc::new(watched.clone())?, GFP_KERNEL)?,
            array.insert(2, shared.clone(), GFP_KERNEL)?,
            array.insert(3, shared, GFP_KERNEL)?,
        ];
        assert!(RcuArc::new(other.clone()).is_err());

        let section = rcu::read_lock();
        drop(entries);
        let released_early = is_last(watched);
        drop(section);
        assert!(!released_early);

        rcu_barrier();
        assert!(is_last(other));
        Ok(())
    }

    #[test]
    fn use_count_refuses_new_uses_and_waits_for_old_ones() -> Result {
        let count = UseCount::allocate()?;
        // Reaching zero before it is closed must not end a later wait.
        drop(count.try_use());
        let last = count.try_use().ok_or(ENODEV)?;
        assert!(!count.close_and_wait_timeout(Delta::ZERO));
        assert!(count.is_closed() && count.try_use().is_none());
        drop(last);
        assert!(count.close_and_wait_timeout(Delta::ZERO));
        Ok(())
    }

    #[test]
    fn timer_expires_once_at_its_earliest_deadline() -> Result {
        let target = Target::new()?;

        for delay in [AN_HOUR, Delta::ZERO] {
            Timer::arm(&target, Deadline::after(delay));
        }
        assert!(target.expired.wait(LONG_ENOUGH));
        synchronize_rcu();
        assert_eq!(target.expiries.load(Relaxed), 1);
        assert!(is_last(target));
        Ok(())
    }

    #[test]
    fn timer_lets_go_when_cancelled() -> Result {
        let target = Target::new()?;
        let deadline = Deadline::after(AN_HOUR);

        Timer::arm(&target, deadline);
        target.timer.cancel();
        assert!(!deadline.has_passed() && is_last(target));
        Ok(())
    }

    #[test]
    fn pages_refuse_what_is_misplaced() -> Result {
        const LAST: usize = PAGE_SIZE - 4;
        let pages = SharedPage::zeroed()?;

        assert_eq!(pages.read::<u32>(LAST), Some(0));
        assert_eq!(pages.write(LAST, 7u32), Some(()));
        assert_eq!(pages.read::<u32>(LAST), Some(7));
        assert_eq!(pages.read::<[u32; 2]>(LAST), None);
        assert_eq!(pages.read::<u32>(2), None);
        assert_eq!(pages.write(usize::MAX, 0u8), None);
        Ok(())
    }

    #[test]
    fn pool_starts_at_zero_and_uses_whole_granules() -> Result {
        let pool = GenPool::new(0, 600, 8)?;
        let first = pool.alloc(1).ok_or(ENOMEM)?;
        let second = pool.alloc(256).ok_or(ENOMEM)?;

        assert_eq!((first.address(), second.address()), (0, 256));
        assert!(pool.alloc(1).is_none());
        drop(first);
        assert!(pool.alloc(257).is_none());
        assert_eq!(pool.alloc(256).map(|range| range.address()), Some(0));
        Ok(())
    }

    #[test]
    fn reusable_buffer_is_lent_once_at_a_time_and_comes_back_empty() -> Result {
        let mut buffer = Reusable::new(256, GFP_KERNEL)?;

        // Together these pushes exceed the skb's size, so they fit only if each loan starts empty.
        for _ in 0..8 {
            let mut request = buffer.lend().ok_or(EBUSY)?;
            request.push(&[1; 256])?;
            assert_eq!(request.push(&[1]), Err(EMSGSIZE));
            assert!(buffer.lend().is_none());
        }
        let mut last = buffer.lend().ok_or(EBUSY)?;
        drop(buffer);
        last.push(&[1; 256])
    }

    #[test]
    fn ratelimit_allows_a_burst_of_ten() {
        static LIMIT: Ratelimit = Ratelimit::new();

        assert_eq!((0..100).filter(|_| LIMIT.allow()).count(), 10);
    }
}
