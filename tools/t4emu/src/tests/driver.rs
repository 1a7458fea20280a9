// SPDX-License-Identifier: GPL-2.0

//! Just enough of a T4 driver. It spells out the layouts itself.

use crate::adapter::{Adapter, Region};
use crate::bytes::{Builder, Fields, put};
use crate::log::Log;
use crate::profile::Config;
use crate::rules::Rule;

pub const MEMORY: u64 = 16 << 20;
pub const STID: u32 = 4100;
pub const ADDRESS: [u8; 4] = [192, 0, 2, 1];
pub const PORT: u16 = 7000;
/// The usable entries of every ring.
pub const ENTRIES: u64 = 63;

const BUFFERS: u64 = 8 << 20;

/// A ring in the guest's memory, and how many entries have gone through it.
#[derive(Clone, Copy, Default)]
pub struct Ring {
    pub id: u32,
    pub base: u64,
    count: u64,
}

impl Ring {
    fn next(&self) -> u64 {
        self.base + self.count % ENTRIES * 64
    }
}

/// One end of a connection, and the sequence numbers that it was given.
#[derive(Clone, Copy)]
pub struct End {
    pub tid: u32,
    pub snd: u32,
    pub rcv: u32,
}

pub struct Driver {
    pub adapter: Adapter,
    pub control: Ring,
    pub offload: Ring,
    pub ingress: Ring,
    free_list: Ring,
    pub buffers_used: u64,
    rings: u64,
}

/// A work request that carries a CPL.
pub fn cpl(opcode: u8, id: u32, body: &[u8]) -> Vec<u8> {
    let head = Builder::new()
        .be32(5 << 24)
        .be32((id << 8) & 0x0fff_ff00)
        .be64(0);
    sized(head.be32((u32::from(opcode) << 24) | id).bytes(body))
}

/// Pads a request, and fills in its length.
pub fn sized(request: Builder) -> Vec<u8> {
    let mut request = request.finish();
    request.resize(request.len().next_multiple_of(16), 0);
    request[7] = (request.len() / 16) as u8;
    request
}

impl Driver {
    /// Sets up the queues, an L2 entry that loops back, and a listener.
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let mut adapter = Adapter::new(config, Log::new(&config, None), None);
        let file = tempfile::tempfile().unwrap();
        file.set_len(MEMORY).unwrap();
        let host = &mut adapter.sge.memory.host;
        host.map(0, MEMORY, (file, 0), true).unwrap();
        adapter.write(Region::Config, 4, &[6]);
        let mut driver = Self {
            adapter,
            control: Ring::default(),
            offload: Ring::default(),
            ingress: Ring::default(),
            free_list: Ring::default(),
            buffers_used: 0,
            rings: 0,
        };

        let ingress = driver.ring(0);
        let list = driver.ring(0);
        let command = Builder::new()
            .be32(0x10 << 24)
            .be32(1 << 31)
            .pad_to(20)
            .be16(2)
            .be16(64);
        let reply = driver.mailbox(
            command
                .be64(ingress.base)
                .be32(2 << 24)
                .be32(64)
                .be64(list.base),
        );
        driver.ingress = Ring {
            id: reply.be16(10).into(),
            ..ingress
        };
        driver.free_list = Ring {
            id: reply.be16(12).into(),
            ..list
        };
        for index in 0..ENTRIES * 8 {
            driver.poke(
                list.base + index * 8,
                &(BUFFERS + index * 4096).to_be_bytes(),
            );
        }
        driver.doorbell(driver.free_list.id, 32);
        driver.control = driver.egress(0x13);
        driver.offload = driver.egress(0x21);

        let entry = Builder::new()
            .be16(0x8000)
            .be16(1)
            .be16(0xfff)
            .bytes(&driver.adapter.switch.macs[0]);
        driver.send_control(&cpl(0x12, 1, &entry.finish()));
        let server = Builder::new()
            .be16(PORT)
            .be16(0)
            .bytes(&ADDRESS)
            .be32(0)
            .be64(0);
        driver.send_control(&cpl(
            0x01,
            config.servers().start + STID % 128,
            &server.be64(u64::from(driver.ingress.id) << 2).finish(),
        ));
        assert_eq!(driver.expect(0x24)[7], 0);
        driver
    }

    pub fn ring(&mut self, id: u32) -> Ring {
        self.rings += 1;
        Ring {
            id,
            base: self.rings * 4096,
            count: 0,
        }
    }

    fn egress(&mut self, opcode: u8) -> Ring {
        let ring = self.ring(0);
        let queue = self.ingress.id;
        let command = Builder::new()
            .be32(u32::from(opcode) << 24)
            .be32(1 << 31)
            .be32(queue << 20);
        let reply = self.mailbox(command.be32(0).be32(queue).be32(64).be64(ring.base));
        Ring {
            id: reply.be32(8),
            ..ring
        }
    }

    pub fn mailbox(&mut self, command: Builder) -> Vec<u8> {
        let mut bytes = command.pad_to(64).finish();
        bytes.chunks_mut(8).for_each(<[u8]>::reverse);
        self.adapter.write(Region::Registers, 0x1f240, &bytes);
        self.register(0x1f280, 9);
        self.adapter.read(Region::Registers, 0x1f240, &mut bytes);
        bytes.chunks_mut(8).for_each(<[u8]>::reverse);
        assert_eq!(bytes[6], 0);
        bytes
    }

    pub fn register(&mut self, at: usize, value: u32) {
        self.adapter
            .write(Region::Registers, at, &value.to_le_bytes());
    }

    pub fn doorbell(&mut self, id: u32, slots: u32) {
        self.register(0x1b000, (id << 15) | slots);
    }

    pub fn poke(&self, address: u64, bytes: &[u8]) {
        self.adapter.sge.memory.host.write(address, bytes).unwrap();
    }

    pub fn peek(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.adapter
            .sge
            .memory
            .host
            .read(address, &mut bytes)
            .unwrap();
        bytes
    }

    pub fn post(&mut self, mut ring: Ring, request: &[u8]) -> Ring {
        for slot in request.chunks(64) {
            self.poke(ring.next(), slot);
            ring.count += 1;
        }
        self.doorbell(ring.id, request.len().div_ceil(64) as u32);
        ring
    }

    pub fn send_control(&mut self, request: &[u8]) {
        self.control = self.post(self.control, request);
    }

    pub fn send_offload(&mut self, request: &[u8]) {
        self.offload = self.post(self.offload, request);
    }

    /// The next entry of an ingress ring, which is not returned to the adapter.
    pub fn entry(&self, ring: &mut Ring) -> Option<Vec<u8>> {
        let entry = self.peek(ring.next(), 64);
        (u64::from(entry[56] >> 7) != ring.count / ENTRIES % 2).then(|| {
            ring.count += 1;
            entry
        })
    }

    /// The next CPL. A notification is the opcode 0 and its queue.
    pub fn message(&mut self) -> Option<Vec<u8>> {
        let mut ring = self.ingress;
        let entry = self.entry(&mut ring)?;
        self.ingress = ring;
        self.register(0x1b004, (ring.id << 16) | (7 << 13) | 1);
        Some(match (entry[56] >> 4) & 3 {
            0 => {
                self.buffers_used += 1;
                self.peek(
                    BUFFERS + (self.buffers_used - 1) * 4096,
                    entry.be16(54).into(),
                )
            }
            1 => entry[8..48].to_vec(),
            _ => entry[52..56].to_vec(),
        })
    }

    #[track_caller]
    pub fn expect(&mut self, opcode: u8) -> Vec<u8> {
        let message = self.message().expect("a message");
        assert_eq!(message[0], opcode, "{message:02x?}");
        message
    }

    /// Runs a command of `t4ctl`, and returns the whole answer.
    pub fn t4ctl(&mut self, command: &str) -> String {
        self.adapter.answer_line(&format!("t {command}"))
    }

    pub fn complaints(&self) -> Vec<Rule> {
        self.adapter.log.complaints()
    }

    /// The words `opt0` and `opt2`: an MTU of 1500, L2 entry 1, and the one ingress queue.
    pub fn options(&self) -> (u64, u32) {
        ((8 << 60) | (1 << 36), (1 << 10) | self.ingress.id)
    }

    pub fn open_request(&self, atid: u32, port: u16) -> Vec<u8> {
        let (opt0, opt2) = self.options();
        let body = Builder::new()
            .be16(5000 + atid as u16)
            .be16(port)
            .bytes(&ADDRESS)
            .bytes(&ADDRESS);
        cpl(
            0x03,
            (self.ingress.id << 14) | atid,
            &body.be64(opt0).be32(0).be32(opt2).finish(),
        )
    }

    /// Completes a handshake, and returns the active end and the passive one.
    pub fn handshake(&mut self) -> [End; 2] {
        self.send_control(&self.open_request(3, PORT));
        let offer = self.expect(0x44);
        let (opt0, opt2) = self.options();
        let reply = Builder::new().be32(opt2).be64(opt0).finish();
        self.send_control(&cpl(0x02, offer.be32(0) & 0xff_ffff, &reply));
        let [passive, active] = [0x41, 0x40].map(|opcode| {
            let message = self.expect(opcode);
            End {
                tid: message.be32(0) & 0xff_ffff,
                snd: message.be32(16),
                rcv: message.be32(20),
            }
        });
        [active, passive]
    }

    pub fn flowc(&mut self, end: End) {
        self.flowc_with(end.tid, [(4, end.snd), (5, end.rcv)]);
    }

    /// A FLOWC of six parameters, of which `last` are the last.
    pub fn flowc_with(&mut self, tid: u32, last: [(u32, u32); 2]) {
        let pairs = [(0, 4 << 8), (1, 0), (2, 0), (3, self.ingress.id)];
        let head = Builder::new().be32((0x0a << 24) | 6).be32(tid << 8);
        let add =
            |request: Builder, (name, value): (u32, u32)| request.be32(name << 24).be32(value);
        self.send_offload(&sized(pairs.into_iter().chain(last).fold(head, add)));
    }

    pub fn connect(&mut self) -> [End; 2] {
        self.handshake().map(|end| {
            self.flowc(end);
            end
        })
    }

    pub fn stream(&mut self, end: End, data: &[u8]) {
        let len = data.len() as u32;
        let head = Builder::new()
            .be32((0x0b << 24) | len)
            .be32(end.tid << 8)
            .be32(len)
            .be32(1 << 17);
        self.send_offload(&sized(head.bytes(data)));
    }

    pub fn write_memory(&mut self, address: u32, data: &[u8]) {
        let len = data.len() as u32;
        let head = Builder::new()
            .be32(4 << 24)
            .pad_to(16)
            .be32(3 << 24)
            .be32(0)
            .be32(len / 32);
        let mut request = sized(
            head.be32(address / 32)
                .be32(0x81 << 24)
                .be32(len)
                .bytes(data),
        );
        let inner = request[7] - 1;
        put(&mut request, 23, &[inner]);
        self.send_control(&request);
    }
}
