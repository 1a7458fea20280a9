// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the abstractions that need no device.

use crate::Reusable;
use abstractions::{
    event::Event,
    gen_pool::GenPool,
    pages::SharedPage,
    ratelimit::Ratelimit,
    workqueue::{Expire, Reclaim, Timer, Workqueue},
    xarray::XArray,
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        rcu, Arc,
    },
    time::Delta,
};

const AN_HOUR: Delta = Delta::from_secs(3600);
const LONG_ENOUGH: Delta = Delta::from_secs(60);

#[pin_data]
struct Target {
    expiries: Atomic<u32>,
    #[pin]
    expired: Event,
}

impl Target {
    fn new() -> Result<Arc<Self>> {
        let target = pin_init!(Self {
            expiries: Atomic::new(0),
            expired <- Event::new(),
        });
        Arc::pin_init(target, GFP_KERNEL)
    }
}

impl Expire for Target {
    fn expired(this: Arc<Self>) {
        this.expiries.add(1, Relaxed);
        this.expired.signal();
    }
}

fn queue() -> Result<Workqueue> {
    Workqueue::new(c"iw_cxgb4_test", Reclaim::NotNeeded)
}

fn is_last<T>(reference: Arc<T>) -> bool {
    Arc::into_unique_or_drop(reference).is_some()
}

#[kunit_tests(iw_cxgb4_abstractions)]
mod tests {
    use super::*;

    #[test]
    fn xarray_slot_belongs_to_its_entry() -> Result {
        let queue = queue()?;
        let array = XArray::new(queue.handle())?;
        let value = |n: u32| Arc::new(n, GFP_KERNEL);

        let far = array.insert(usize::MAX, value(3)?, GFP_KERNEL)?;
        let near = array.insert(70, value(1)?, GFP_ATOMIC)?;
        assert_eq!(array.insert(70, value(2)?, GFP_KERNEL).err(), Some(EBUSY));
        assert!(array
            .iter()
            .map(|(i, v)| (i, *v))
            .eq([(70, 1), (usize::MAX, 3)]));

        drop(near);
        assert!(array.get(70).is_none());
        assert!(is_last(far.remove()));
        assert!(array.is_empty());
        Ok(())
    }

    #[test]
    fn xarray_keeps_its_reference_for_a_grace_period() -> Result {
        let queue = queue()?;
        let array = XArray::new(queue.handle())?;
        let (watched, other) = (Target::new()?, Target::new()?);
        let entries = [
            array.insert(1, watched.clone(), GFP_KERNEL)?,
            array.insert(2, other.clone(), GFP_KERNEL)?,
        ];

        let section = rcu::read_lock();
        drop(entries);
        let released_early = is_last(watched);
        drop(section);
        assert!(!released_early);

        queue.shut_down();
        assert!(is_last(other));
        Ok(())
    }

    #[test]
    fn timer_expires_once_for_its_latest_target() -> Result {
        let queue = queue()?;
        let timer = Timer::new(queue.handle())?;
        let (first, second) = (Target::new()?, Target::new()?);

        timer.arm(first.clone(), AN_HOUR);
        timer.arm(second.clone(), Delta::ZERO);
        assert!(second.expired.wait(LONG_ENOUGH));
        queue.shut_down();
        assert_eq!([&first, &second].map(|t| t.expiries.load(Relaxed)), [0, 1]);
        assert!(is_last(first) && is_last(second));
        Ok(())
    }

    #[test]
    fn timer_lets_go_when_cancelled_or_too_late() -> Result {
        let queue = queue()?;
        let timer = Timer::new(queue.handle())?;
        let (cancelled, late) = (Target::new()?, Target::new()?);

        timer.arm(cancelled.clone(), AN_HOUR);
        timer.cancel();
        assert!(is_last(cancelled));
        queue.shut_down();
        timer.arm(late.clone(), AN_HOUR);
        assert!(is_last(late));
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
        let (first, second) = (pool.alloc(1).ok_or(ENOMEM)?, pool.alloc(256).ok_or(ENOMEM)?);

        assert_eq!((first.address(), second.address()), (0, 256));
        assert!(pool.alloc(1).is_none());
        drop(first);
        assert!(pool.alloc(257).is_none());
        assert_eq!(pool.alloc(256).map(|range| range.address()), Some(0));
        Ok(())
    }

    #[test]
    fn reusable_buffer_is_lent_once_at_a_time_and_comes_back_empty() -> Result {
        let mut buffer = Reusable::<256>::new(GFP_KERNEL)?;

        // More in all than the skb could take.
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
        let limit = Ratelimit::new();
        assert_eq!((0..100).filter(|_| limit.allow()).count(), 10);
    }
}
