// SPDX-License-Identifier: GPL-2.0

//! Frames on a unix socket, each after its length as four big-endian bytes, as QEMU sends them.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use smoltcp::phy::{PcapLinkType, PcapSink};

use crate::net::Waker;

/// The frames that may wait in each direction. More are dropped on the way out, and hold up the
/// sender on the way in.
const QUEUE_FRAMES: usize = 16384;
/// The most that a capture file can hold of one frame, and more than any MTU.
const MAX_FRAME: usize = 65535;

/// The channel to the thread that writes to the far end, while there is one.
type Outgoing = Arc<Mutex<Option<SyncSender<Vec<u8>>>>>;

pub(super) struct Cable {
    incoming: Receiver<Vec<u8>>,
    outgoing: Outgoing,
    capture: Option<BufWriter<File>>,
    /// While false, frames are lost, and are not captured either.
    pub(super) link_up: bool,
}

impl Cable {
    pub(super) fn open(socket: &Path, pcap: Option<&Path>, waker: Waker) -> io::Result<Self> {
        let mut capture = pcap.map(File::create).transpose()?.map(BufWriter::new);
        if let Some(file) = &mut capture {
            file.global_header(PcapLinkType::Ethernet);
            Write::flush(file)?;
        }
        let (arrivals, incoming) = sync_channel(QUEUE_FRAMES);
        let outgoing = Outgoing::default();
        let plug = Plug {
            arrivals,
            outgoing: outgoing.clone(),
            waker,
        };
        match UnixListener::bind(socket) {
            Ok(listener) => thread::spawn(move || {
                for far_end in listener.incoming().map_while(Result::ok) {
                    plug.serve(far_end);
                }
            }),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                let far_end = UnixStream::connect(socket)?;
                thread::spawn(move || plug.serve(far_end))
            }
            Err(error) => return Err(error),
        };
        Ok(Self {
            incoming,
            outgoing,
            capture,
            link_up: true,
        })
    }

    pub(super) fn send(&mut self, frame: &[u8]) {
        if !self.link_up {
            return;
        }
        self.record(frame);
        let packet = [&(frame.len() as u32).to_be_bytes(), frame].concat();
        if let Some(writer) = &*self.outgoing.lock().unwrap() {
            // Drop the frame if the far end is too slow, as a real link would.
            let _ = writer.try_send(packet);
        }
    }

    pub(super) fn receive(&mut self) -> Option<Vec<u8>> {
        let frame = self.incoming.try_iter().find(|_| self.link_up)?;
        self.record(&frame);
        Some(frame)
    }

    #[cfg(test)]
    pub(super) fn is_plugged(&self) -> bool {
        self.outgoing.lock().unwrap().is_some()
    }

    fn record(&mut self, frame: &[u8]) {
        if let Some(file) = &mut self.capture {
            file.packet(
                SystemTime::now().into(),
                &frame[..frame.len().min(MAX_FRAME)],
            );
        }
    }
}

/// The cable's end in the thread that reads the socket.
struct Plug {
    arrivals: SyncSender<Vec<u8>>,
    outgoing: Outgoing,
    waker: Waker,
}

impl Plug {
    /// Carries frames until the far end disconnects, which is not an error.
    fn serve(&self, far_end: UnixStream) {
        let far_end = Arc::new(far_end);
        let (sender, packets) = sync_channel::<Vec<u8>>(QUEUE_FRAMES);
        *self.outgoing.lock().unwrap() = Some(sender);
        let writer = far_end.clone();
        thread::spawn(move || packets.iter().try_for_each(|p| (&*writer).write_all(&p)));

        let mut reader = BufReader::with_capacity(MAX_FRAME, &*far_end);
        while let Ok(frame) = read_frame(&mut reader) {
            if self.arrivals.send(frame).is_err() {
                break;
            }
            self.waker.wake();
        }
        *self.outgoing.lock().unwrap() = None;
    }
}

fn read_frame(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_FRAME {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length];
    reader.read_exact(&mut frame)?;
    Ok(frame)
}
