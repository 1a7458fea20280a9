// SPDX-License-Identifier: GPL-2.0

//! Creates a device when cxgb4 brings an adapter up, and removes it when the adapter stops.
//!
//! Creating and removing run in the task that calls from cxgb4, and may sleep.

use crate::{
    debugfs,
    device::Device,
    hw::{
        self,
        firmware::AdapterDma,
        releases::Releases, //
    },
    provider,
    qp::db_flow, //
};
use abstractions::{
    debugfs::Dir,
    latch::Latch,
    net::NetDevice,
    workqueue, //
};
use cxgb4::{
    Adapter,
    Stop, //
};
use kernel::{
    impl_has_work,
    new_mutex,
    new_work,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    time::Delta,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

/// How long a device's registration waits for that of the device before it.
const PREVIOUS_REGISTRATION_TIMEOUT: Delta = Delta::from_secs(10);

/// The driver, as cxgb4 sees it.
pub(crate) struct Uld {
    debugfs: Arc<Dir>,
    /// Signalled when the registration of the newest device has ended.
    latest: Pin<KBox<Mutex<Option<Arc<Latch>>>>>,
}

impl Uld {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            debugfs: Arc::new(Dir::new(<Self as cxgb4::Driver>::NAME, None), GFP_KERNEL)?,
            latest: KBox::pin_init(new_mutex!(None, "Uld::latest"), GFP_KERNEL)?,
        })
    }
}

/// The device's registration with the RDMA core.
///
/// A worker registers the device, because cxgb4 holds the RTNL when a port comes up, and the core's
/// clients may take that lock. Each device waits for the one before it, because the core numbers
/// devices in the order in which they register.
#[pin_data]
struct RegistrationWork {
    device: Arc<Device>,
    previous: Option<Arc<Latch>>,
    done: Arc<Latch>,
    #[pin]
    registration: Mutex<Option<provider::Registration>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for RegistrationWork { self.work }
}

impl WorkItem for RegistrationWork {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        if let Some(previous) = &this.previous {
            previous.wait(PREVIOUS_REGISTRATION_TIMEOUT);
        }
        let adapter = &this.device.hw.adapter;
        match provider::register(&this.device) {
            Ok(registration) => *this.registration.lock() = Some(registration),
            Err(error) => log!(
                dev_err,
                adapter,
                "cannot register the RDMA device: {error:?}"
            ),
        }
        this.done.signal();
    }
}

/// A device, with its registration, debugfs files and workqueues, which must end with its adapter.
pub(crate) struct Running {
    device: Arc<Device>,
    registration_work: Arc<RegistrationWork>,
    top: Arc<Dir>,
    debugfs: Pin<KBox<Mutex<Option<Dir>>>>,
    registration_queue: workqueue::Workqueue,
    release_queue: workqueue::Workqueue,
    work: workqueue::Workqueue,
}

impl Running {
    fn new(adapter: &Arc<Adapter>, uld: &Uld) -> Result<Self> {
        // Storage protocols reconnect through these workqueues, so they must run when memory is short.
        let work = workqueue::Workqueue::new(c"iw_cxgb4", workqueue::Reclaim::Needed)?;
        let release_queue =
            workqueue::Workqueue::ordered(c"iw_cxgb4_release", workqueue::Reclaim::Needed)?;
        let releases = Releases::new(release_queue.handle())?;
        let device = Device::new(adapter, work.handle(), releases)?;
        let registration_queue =
            workqueue::Workqueue::new(c"iw_cxgb4_register", workqueue::Reclaim::NotNeeded)?;
        let to_register = device.clone();
        let done = Arc::pin_init(Latch::new(), GFP_KERNEL)?;
        let debugfs = Some(debugfs::create(&uld.debugfs, &device)?);
        let debugfs = KBox::pin_init(new_mutex!(debugfs, "Running::debugfs"), GFP_KERNEL)?;
        let mut latest = uld.latest.lock();
        let previous = latest.clone();
        let registration_work = pin_init!(RegistrationWork {
            device: to_register,
            previous,
            done,
            registration <- new_mutex!(None, "RegistrationWork::registration"),
            work <- new_work!("RegistrationWork::work"),
        });
        let registration_work: Arc<RegistrationWork> =
            Arc::pin_init(registration_work, GFP_KERNEL)?;
        *latest = Some(registration_work.done.clone());
        drop(latest);
        Ok(Self {
            registration_work,
            registration_queue,
            top: uld.debugfs.clone(),
            debugfs,
            device,
            release_queue,
            work,
        })
    }
}

impl cxgb4::Driver for Uld {
    const NAME: &'static CStr = c"iw_cxgb4";

    const QUEUES: cxgb4::Queues = cxgb4::Queues {
        receive: 16,
        receive_entries: 511,
        transmit: 16,
    };

    type Device = Running;
    type Remains = Dir;

    fn create(&self, adapter: Arc<Adapter>) -> Result<Running> {
        if !hw::resource::Resources::exist(adapter.info()) {
            let why = "the firmware has set no resources aside for it";
            log!(dev_info, adapter, "RDMA not supported: {why}");
            return Err(ENODEV);
        }
        Running::new(&adapter, self)
            .inspect_err(|error| log!(dev_err, adapter, "cannot set up RDMA: {error:?}"))
    }

    fn start(running: &Running) {
        log!(dev_info, running.device.hw.adapter, "up");
        running
            .registration_queue
            .handle()
            .enqueue(running.registration_work.clone());
    }

    /// Removes the device. If the adapter has failed, returns the debugfs directory that says why.
    ///
    /// Unregistering waits for the core's consumers, and those wait for their connections and QPs.
    /// So the connections and QPs are ended first, in ways that need no answer from the adapter.
    fn stop(running: &Running, why: Stop) -> Option<Dir> {
        let device = &running.device;
        let adapter = &running.device.hw.adapter;
        let reason = match why {
            Stop::Unload => "unloading",
            Stop::Detach => "detached",
            Stop::Down => "down",
            Stop::Fatal | Stop::Recovery => "fatal error",
        };
        log!(dev_info, adapter, "{reason}");
        let dead = why
            .is_failure()
            .then(|| debugfs::Health::new(device, Some(why)));

        device.hw.firmware.begin_removal(why);
        running.registration_queue.shut_down();
        let registration = running.registration_work.registration.lock().take();
        if let Some(registration) = registration.as_ref().filter(|_| why.is_failure()) {
            registration.report_fatal_error();
        }
        device.cm.shut_down(why);
        device.qps.values().for_each(|qp| qp.move_to_error());
        drop(registration);
        running.release_queue.shut_down();
        // After an unload the adapter keeps running, unless a QP that would not stop has cost it
        // its DMA.
        let dma = if why == Stop::Unload && !adapter.is_dma_stopped() {
            AdapterDma::GoesOn
        } else {
            AdapterDma::Ends
        };
        device.hw.firmware.end_removal(dma);
        running.work.shut_down();

        *running.debugfs.lock() = None;
        let kept = debugfs::create_health(&running.top, device, dead?);
        kept.inspect_err(|error| log!(dev_err, adapter, "cannot keep its failures: {error:?}"))
            .ok()
    }

    fn receive(running: &Running, ingress: &cxgb4::Ingress<'_>) -> Result {
        running.device.receive(ingress)
    }

    fn doorbell(running: &Running, event: cxgb4::DoorbellEvent) {
        db_flow::handle(&running.device.hw, &running.device.qps, event);
    }

    fn link_unregistering(running: &Running, link: &NetDevice) {
        running.device.cm.leave_link(link);
    }
}
