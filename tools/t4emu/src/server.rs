// SPDX-License-Identifier: GPL-2.0

//! The threads around the adapter: one for QEMU, one for `t4ctl`, and one for time and the wire.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use vfio_bindings::bindings::vfio;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};

use crate::adapter::{Adapter, Region};
use crate::net::Waker;
use crate::pci;
use crate::profile::Sizes;

struct State {
    adapter: Adapter,
    /// When the timer thread next looks at the adapter.
    alarm: Option<Instant>,
}

#[derive(Clone)]
struct Device {
    state: Arc<Mutex<State>>,
    waker: Waker,
}

impl Device {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    /// Does something that may give the adapter an earlier deadline.
    fn stir<T>(&self, action: impl FnOnce(&mut Adapter) -> T) -> T {
        let mut state = self.lock();
        let result = action(&mut state.adapter);
        if let Some(deadline) = state.adapter.deadline() {
            if state.alarm.is_none_or(|alarm| deadline < alarm) {
                state.alarm = Some(deadline);
                self.waker.wake();
            }
        }
        result
    }

    fn keep_time(&self, wake_ups: &Receiver<()>) {
        loop {
            let mut state = self.lock();
            state.adapter.settle();
            let alarm = state.adapter.deadline();
            state.alarm = alarm;
            drop(state);
            // `self` holds a sender, so the only error is the timeout.
            let _ = match alarm {
                Some(alarm) => wake_ups
                    .recv_timeout(alarm.saturating_duration_since(Instant::now()))
                    .ok(),
                None => wake_ups.recv().ok(),
            };
        }
    }

    fn converse(&self, mut stream: &UnixStream) -> io::Result<()> {
        for line in BufReader::new(stream).split(b'\n') {
            let line = line?;
            let answer = self.stir(|adapter| adapter.answer_line(&String::from_utf8_lossy(&line)));
            stream.write_all(answer.as_bytes())?;
        }
        Ok(())
    }
}

fn region(index: u32) -> Region {
    match index {
        vfio::VFIO_PCI_BAR0_REGION_INDEX => Region::Registers,
        vfio::VFIO_PCI_BAR2_REGION_INDEX => Region::Doorbells,
        vfio::VFIO_PCI_CONFIG_REGION_INDEX => Region::Config,
        _ => Region::Other,
    }
}

impl ServerBackend for Device {
    fn region_read(&mut self, index: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.lock()
            .adapter
            .read(region(index), offset as usize, data);
        Ok(())
    }

    fn region_write(&mut self, index: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.stir(|adapter| adapter.write(region(index), offset as usize, data));
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // A region without a file is a ROM or a BAR, which DMA must not reach.
        let Some(file) = file else { return Ok(()) };
        let writable = flags.contains(DmaMapFlags::WRITE);
        let memory = &mut self.lock().adapter.sge.memory.host;
        memory.map(address, size, (file, offset), writable)
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        let all = flags.contains(DmaUnmapFlags::UNMAP_ALL);
        let (address, size) = if all { (0, u64::MAX) } else { (address, size) };
        self.lock().adapter.sge.memory.host.unmap(address, size);
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.lock().adapter.reset();
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        if index == vfio::VFIO_PCI_MSIX_IRQ_INDEX {
            let vectors = &mut self.lock().adapter.sge.vectors;
            let affected = if count == 0 {
                0..pci::VECTORS
            } else {
                start..start + count
            };
            affected.for_each(|vector| vectors.disconnect(vector));
            (start..)
                .zip(files)
                .for_each(|(vector, file)| vectors.connect(vector, file));
        }
        Ok(())
    }
}

fn describe_region(sizes: &Sizes, index: u32) -> ServerRegion {
    let size = match pci::bars(sizes)
        .iter()
        .find(|(bar, _)| *bar == index as usize)
    {
        Some((_, size)) => *size,
        None if index == vfio::VFIO_PCI_CONFIG_REGION_INDEX => pci::CONFIG_SIZE as u64,
        None => 0,
    };
    let access = vfio::VFIO_REGION_INFO_FLAG_READ | vfio::VFIO_REGION_INFO_FLAG_WRITE;
    let region_info = vfio::vfio_region_info {
        argsz: size_of::<vfio::vfio_region_info>() as u32,
        flags: if size == 0 { 0 } else { access },
        index,
        size,
        ..Default::default()
    };
    ServerRegion {
        region_info,
        sparse_areas: Vec::new(),
        mmap_fd: None,
    }
}

fn describe_irq(index: u32) -> IrqInfo {
    let count = if index == vfio::VFIO_PCI_MSIX_IRQ_INDEX {
        pci::VECTORS
    } else {
        0
    };
    IrqInfo {
        index,
        flags: vfio::VFIO_IRQ_INFO_EVENTFD,
        count,
    }
}

/// Serves `adapter` until QEMU has gone. `waker` must wake `wake_ups`.
pub fn serve(
    adapter: Adapter,
    socket: &Path,
    control: &Path,
    waker: Waker,
    wake_ups: Receiver<()>,
) -> Result<(), Box<dyn Error>> {
    let sizes = adapter.config.sizes;
    let state = Arc::new(Mutex::new(State {
        adapter,
        alarm: None,
    }));
    let mut device = Device { state, waker };

    let listener =
        UnixListener::bind(control).map_err(|error| format!("{}: {error}", control.display()))?;
    let controlled = device.clone();
    let timed = device.clone();
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            // An error means that the client has disconnected. Wait for the next.
            let _ = controlled.converse(&stream);
        }
    });
    thread::spawn(move || timed.keep_time(&wake_ups));

    let irqs = (0..vfio::VFIO_PCI_NUM_IRQS).map(describe_irq).collect();
    let regions = (0..vfio::VFIO_PCI_NUM_REGIONS)
        .map(|index| describe_region(sizes, index))
        .collect();
    let result =
        Server::new(socket, true, irqs, regions).and_then(|server| server.run(&mut device));
    let _ = fs::remove_file(control);
    match result {
        // QEMU may exit in the middle of an access.
        Ok(()) | Err(vfio_user::Error::StreamWrite(_) | vfio_user::Error::ReceiveWithFd(_)) => {
            Ok(())
        }
        Err(error) => Err(format!("{}: {error}", socket.display()).into()),
    }
}
