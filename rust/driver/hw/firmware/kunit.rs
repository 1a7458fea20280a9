// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of firmware requests, with the test in the firmware's place.

use super::{
    Firmware,
    FwRequest, //
};
use crate::hw::stats::Stats;
use abstractions::workqueue::{
    Reclaim,
    Workqueue, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// Posts a request that nobody answers, and returns its cookie.
fn post(request: &FwRequest) -> Result<u64> {
    let mut posted = 0;
    request.post(|cookie| {
        posted = cookie;
        Ok(())
    })?;
    Ok(posted)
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
            firmware: Firmware::new(c"kunit", stats.clone(), queue.handle().clone())?,
            stats,
            queue,
        })
    }

    /// Returns a sender whose request is answered at once.
    fn answer(&self, status: u8) -> impl FnOnce(u64) -> Result + '_ {
        move |cookie| {
            self.firmware.reply(cookie.into(), status);
            Ok(())
        }
    }

    /// Releases an object through `send`, and returns another reference to it.
    fn release(&self, send: impl FnOnce(u64) -> Result) -> Result<Arc<u8>> {
        let object = Arc::new(0, GFP_KERNEL)?;
        self.firmware
            .request("a test")?
            .release(object.clone(), send)
            .finish();
        Ok(object)
    }
}

fn is_free(object: Arc<u8>) -> bool {
    Arc::into_unique_or_drop(object).is_some()
}

#[kunit_tests(iw_cxgb4_firmware)]
mod tests {
    use super::{
        is_free,
        post,
        Rig, //
    };
    use abstractions::compat::errors::ENOBUFS;
    use cxgb4::Stop;
    use kernel::prelude::*;

    #[test]
    fn only_the_latest_cookie_counts_and_only_once() -> Result {
        let rig = Rig::new()?;
        let mut request = rig.firmware.request("a test")?;
        let stale = post(&request)?;
        let latest = post(&request)?;

        for cookie in [stale, 0, !latest, latest ^ (1 << 63)] {
            assert!(!rig.firmware.reply(cookie.into(), 5));
        }
        assert!(rig.firmware.reply(latest.into(), 0));
        assert!(!rig.firmware.reply(latest.into(), 5));
        assert_eq!(request.wait(None), Ok(()));
        Ok(())
    }

    #[test]
    fn a_call_returns_the_status_as_an_errno() -> Result {
        let rig = Rig::new()?;
        let mut fw_request = rig.firmware.request("a test")?;

        assert_eq!(fw_request.call(rig.answer(12)), Err(ENOMEM));
        assert_eq!(fw_request.call(|_| Err(ENOBUFS)), Err(ENOBUFS));
        assert_eq!(fw_request.call(rig.answer(0)), Ok(()));
        assert!(!fw_request.unanswered());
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
        rig.firmware
            .end_removal(crate::hw::firmware::AdapterDma::Ends);
        assert!(is_free(unsent));
        assert_eq!(rig.stats.quarantined.get(), 0);
        Ok(())
    }

    #[test]
    fn removal_waits_for_one_silence_only() -> Result {
        let rig = Rig::new()?;
        let mut fw_request = rig.firmware.request("a test")?;
        let mut other = rig.firmware.request("a test")?;
        post(&other)?;
        rig.firmware.begin_removal(Stop::Detach);

        assert_eq!(fw_request.call(rig.answer(0)), Ok(()));
        assert_eq!(fw_request.call(|_| Ok(())), Err(ETIMEDOUT));
        assert!(fw_request.unanswered());
        assert_eq!(other.wait(None), Err(EIO));
        assert_eq!(fw_request.call(rig.answer(0)), Err(EIO));
        Ok(())
    }
}
