// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of the pages that queue ids come from.

use super::*;

#[kunit_tests(iw_cxgb4_queue_ids)]
mod tests {
    use super::*;

    /// Two tasks that both find no room each add a page.
    #[test]
    fn a_page_that_was_added_needlessly_is_given_back() -> Result {
        let pool = IdPool::new(0..2, 8, 4, Order::Rotating)?;
        let owner = QueueIds::new(pool.clone(), 4, false)?;
        let (kept, kind) = (owner.qp()?, QueueKind::Egress);

        let (first, index) = owner.add_page(kind)?;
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
}
