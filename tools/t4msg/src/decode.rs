// SPDX-License-Identifier: GPL-2.0

//! Message layouts. A field's name also decides how it is compared: see [`crate::ids`].

mod connection;
mod doorbell;
mod memory;
mod reply;
mod resource;
mod wqe;

pub(crate) use self::memory::{page_count, page_size};
use crate::{Message, Profile, Queue};

/// Cuts a message into fields. Whatever is not understood becomes reserved bits.
pub fn decode<'a>(profile: &Profile, queue: Queue, bytes: &'a [u8]) -> Message<'a> {
    let mut message = Message::new(bytes);
    match queue {
        Queue::Control(_) | Queue::Offload(_) => work_request(profile, &mut message),
        Queue::Send(_) | Queue::Receive(_) => wqe::entry(&mut message),
        Queue::Ingress(_) => reply::cpl(profile.chip, &mut message),
        Queue::Completion(_) => reply::cqe(message.named("CQE")),
        Queue::Doorbell(_) => doorbell::egress(profile.chip, &mut message),
        Queue::Gts(_) => doorbell::gts(&mut message),
    }
    message.finish()
}

/// Whether a message is `CPL_L2T_WRITE_REQ`, without the cost of decoding it.
pub(crate) fn is_l2_write(queue: Queue, bytes: &[u8]) -> bool {
    matches!(queue, Queue::Control(_))
        && (bytes.first(), bytes.get(16)) == (Some(&0x05), Some(&0x12))
}

fn work_request(profile: &Profile, m: &mut Message<'_>) {
    match m.byte(0) {
        0x02 | 0x77 => connection::filter(m),
        0x04 => memory::write(profile, m),
        0x05 => connection::cpl(profile.chip, m),
        0x0a => connection::flow_context(m),
        0x0b => connection::stream_data(m),
        0x0c => resource::queues(m),
        0x0d => resource::rdma_connection(m),
        0x2f => connection::firmware_open(m),
        _ => header(m, "flowid:20"),
    }
}

/// The first eight bytes of a work request. `flow` names the 20 bits of its flow id.
fn header(m: &mut Message<'_>, flow: &'static str) {
    m.take("op:8 _:2 compl:1 _:13 immdlen:8 egress_update:2 _:2");
    m.take(flow).take("len16:8");
}
