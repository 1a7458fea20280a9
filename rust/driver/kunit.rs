// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of firmware requests, with the test in the firmware's place.

use crate::{
    firmware::{Firmware, Listener},
    stats::{Counter, Stats},
};
use abstractions::workqueue::{Reclaim, Workqueue};
use cxgb4::Stop;
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};

impl Listener for Counter {
    fn answered(self: ArcBorrow<'_, Self>, _outcome: Result) {
        self.bump();
    }
}

struct Rig {
    firmware: Arc<Firmware>,
    stats: Arc<Stats>,
    queue: Workqueue,
}

impl Rig {
    fn new() -> Result<Self> {
        let queue = Workqueue::new(c"iw_cxgb4_test", Reclaim::NotNeeded)?;
        let stats = Arc::new(Stats::default(), GFP_KERNEL)?;
        Ok(Self {
            firmware: Firmware::new(stats.clone(), queue.handle().clone())?,
            stats,
            queue,
        })
    }

    /// Returns a sender whose request is answered at once.
    fn answer(&self, status: u8) -> impl FnOnce(u64) -> Result + '_ {
        move |cookie| {
            self.firmware.reply(cookie, status);
            Ok(())
        }
    }

    /// Releases an object through `send`, and returns another reference to it.
    fn release(&self, send: impl FnOnce(u64) -> Result) -> Result<Arc<u8>> {
        let object = Arc::new(0, GFP_KERNEL)?;
        self.firmware.ticket()?.release(object.clone(), send);
        Ok(object)
    }
}

fn is_free(object: Arc<u8>) -> bool {
    Arc::into_unique_or_drop(object).is_some()
}

#[kunit_tests(iw_cxgb4_firmware)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_cookie_counts_and_only_once() -> Result {
        let rig = Rig::new()?;
        let answers = Arc::new(Counter::default(), GFP_KERNEL)?;
        let ticket = rig.firmware.ticket()?;
        let stale = ticket.expect(answers.clone())?;
        let latest = ticket.expect(answers.clone())?;

        for cookie in [stale, 0, !latest] {
            assert!(!rig.firmware.reply(cookie, 0));
        }
        assert_eq!(answers.get(), 0);
        assert!(rig.firmware.reply(latest, 0));
        assert!(!rig.firmware.reply(latest, 0));
        assert_eq!(answers.get(), 1);
        Ok(())
    }

    #[test]
    fn a_call_returns_the_status_as_an_errno() -> Result {
        let rig = Rig::new()?;
        let mut ticket = rig.firmware.ticket()?;

        assert_eq!(ticket.call(rig.answer(12)), Err(ENOMEM));
        assert_eq!(ticket.call(|_| Err(ENOBUFS)), Err(ENOBUFS));
        assert_eq!(ticket.call(rig.answer(0)), Ok(()));
        assert!(!ticket.unanswered());
        Ok(())
    }

    #[test]
    fn only_a_confirmed_release_frees() -> Result {
        let rig = Rig::new()?;
        let confirmed = rig.release(rig.answer(0))?;
        let refused = rig.release(rig.answer(5))?;
        let unsent = rig.release(|_| Err(ENOBUFS))?;
        rig.queue.shut_down();

        assert!(is_free(confirmed));
        assert!(!is_free(refused));
        assert_eq!(rig.stats.quarantined.get(), 2);
        rig.firmware.end_removal(Stop::Detach);
        assert!(is_free(unsent));
        assert_eq!(rig.stats.quarantined.get(), 0);
        Ok(())
    }

    #[test]
    fn removal_waits_for_one_silence_only() -> Result {
        let rig = Rig::new()?;
        let answers = Arc::new(Counter::default(), GFP_KERNEL)?;
        let (mut ticket, other) = (rig.firmware.ticket()?, rig.firmware.ticket()?);
        other.expect(answers.clone())?;
        rig.firmware.begin_removal(Stop::Detach);

        assert_eq!(ticket.call(rig.answer(0)), Ok(()));
        assert_eq!(ticket.call(|_| Ok(())), Err(ETIMEDOUT));
        assert!(ticket.unanswered());
        assert_eq!(answers.get(), 1);
        assert_eq!(ticket.call(rig.answer(0)), Err(EIO));
        Ok(())
    }
}
