// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the pages that queue ids come from.

use kernel::prelude::*;

#[kunit_tests(iw_cxgb4_queue_ids)]
mod tests {
    use super::super::{
        Holder,
        QueueId,
        QueueIds, //
    };
    use crate::hw::{
        releases::Releases,
        resource::id::{
            IdPool,
            Order, //
        },
        stats::Usage, //
    };
    use abstractions::workqueue::{
        Reclaim,
        Workqueue, //
    };
    use core::ops::Range;
    use cxgb4::QueueKind;
    use kernel::{
        prelude::*,
        sync::Arc, //
    };

    fn id_pool(ids: Range<u32>, weight: u32) -> Result<Arc<IdPool>> {
        let usage = Usage::new(c"test", "QID", ids.end.saturating_mul(weight))?;
        IdPool::new(ids, usage, weight, Order::Rotating)
    }

    fn take_qp(owner: &Arc<QueueIds>) -> Result<QueueId> {
        let queue = Workqueue::new(c"iw_cxgb4_test", Reclaim::NotNeeded)?;
        owner.qp(&Releases::new(queue.handle())?)
    }

    /// Two tasks that both find no room each add a page.
    #[test]
    fn a_page_that_was_added_needlessly_is_given_back() -> Result {
        let pool = id_pool(0..2, 4)?;
        let owner = QueueIds::new(pool.clone(), 4, Holder::Kernel)?;
        let kept = take_qp(&owner)?;
        let kind = QueueKind::Egress;

        let (first, index) = owner.add_page(pool.take()?, kind)?;
        assert!(pool.take().is_err());
        drop(QueueId {
            first,
            index,
            kind,
            owner,
        });
        assert!(pool.take().is_ok());
        drop(kept);
        Ok(())
    }

    /// The pool's cursor stands just before the id that is given back.
    #[test]
    fn an_id_rests_even_if_its_turn_has_come() -> Result {
        let pool = id_pool(0..4, 1)?;
        let first = pool.take()?;
        for _ in 1..4 {
            drop(pool.take()?);
        }
        drop(first);
        for expected in [1, 2, 3, 0] {
            assert_eq!(pool.take()?.get(), expected);
        }
        Ok(())
    }

    /// Returns how many pages a user holds after making and destroying one queue many times.
    fn churn(user: &Arc<QueueIds>) -> Result<usize> {
        for _ in 0..100 {
            drop(take_qp(user)?);
        }
        Ok(user.pages.lock().count)
    }

    #[test]
    fn reserves_are_few_and_only_for_times_of_plenty() -> Result {
        let pool = id_pool(0..32, 4)?;
        let reserves = id_pool(0..1, 1)?;
        let user = || {
            let reserves = reserves.clone();
            QueueIds::new(pool.clone(), 4, Holder::User { reserves })
        };
        let first = user()?;
        assert_eq!(churn(&first)?, 4);
        assert_eq!(churn(&user()?)?, 1);
        drop(first);
        assert_eq!(churn(&user()?)?, 4);

        let mut taken = KVec::new();
        for _ in 0..16 {
            taken.push(pool.take()?, GFP_KERNEL)?;
        }
        assert_eq!(churn(&user()?)?, 1);
        Ok(())
    }
}
