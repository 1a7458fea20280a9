// SPDX-License-Identifier: GPL-2.0

//! One end of a connection: a queue pair, with one completion queue and one memory region.

use super::{Id, Owned, await_readable, done, made, sys};
use anyhow::{Context, Result, ensure};
use std::{
    cell::Cell,
    ffi::{c_int, c_uint},
    ops::Range,
    ptr,
    time::Instant,
};

/// A request of the send queue. Each has a completion.
#[derive(Default)]
pub struct Request<'a> {
    pub opcode: sys::ibv_wr_opcode,
    pub flags: c_uint,
    /// Its SGEs, as ranges of the region.
    pub parts: &'a [Range<usize>],
    /// The address and the key at the peer, for a write or a read.
    pub remote: (u64, u32),
    pub immediate: u32,
}

/// The fields are destroyed in their order, so the memory outlives what can reach it.
pub struct Queue {
    _qp: Owned<sys::rdma_cm_id>,
    region: Owned<sys::ibv_mr>,
    cq: Owned<sys::ibv_cq>,
    signal: Owned<sys::ibv_comp_channel>,
    _pd: Owned<sys::ibv_pd>,
    /// The adapter writes to it.
    memory: Box<[Cell<u8>]>,
    pub id: Id,
}

unsafe extern "C" fn destroy_qp(id: *mut sys::rdma_cm_id) -> c_int {
    // SAFETY: Only a `Queue` calls this, whose id has a QP.
    unsafe { sys::rdma_destroy_qp(id) };
    0
}

impl Queue {
    /// How many requests each of its two queues holds.
    pub const DEPTH: u32 = 16;
    /// How many SGEs a send or a receive can have.
    pub const PARTS: u32 = 4;
    pub const INLINE: u32 = 128;

    /// The id has been resolved, or has come with a request. The region has `size` zeros.
    pub fn new(id: Id, size: usize) -> Result<Self> {
        let memory: Box<[Cell<u8>]> = vec![Cell::new(0); size].into();
        let start = memory.as_ptr().cast_mut().cast();
        let depth = Self::DEPTH;
        let access = sys::IBV_ACCESS_LOCAL_WRITE
            | sys::IBV_ACCESS_REMOTE_WRITE
            | sys::IBV_ACCESS_REMOTE_READ;
        // SAFETY: The id is alive, and its context has been checked. Each object is made from
        // live ones, and is destroyed before them, here and in `Self`.
        unsafe {
            let context = (*id.raw()).verbs;
            ensure!(!context.is_null(), "the id has no device");
            let pd = Owned(
                made("ibv_alloc_pd", sys::ibv_alloc_pd(context))?,
                sys::ibv_dealloc_pd,
            );
            let signal = made(
                "ibv_create_comp_channel",
                sys::ibv_create_comp_channel(context),
            )?;
            let signal = Owned(signal, sys::ibv_destroy_comp_channel);
            let cq = sys::ibv_create_cq(context, 2 * depth as c_int, ptr::null_mut(), signal.0, 0);
            let cq = Owned(made("ibv_create_cq", cq)?, sys::ibv_destroy_cq);
            let region = made(
                "ibv_reg_mr",
                sys::ibv_reg_mr(pd.0, start, size, access as c_int),
            );
            let region = Owned(
                region.context("is 'ulimit -l' too low?")?,
                sys::ibv_dereg_mr,
            );
            let mut attributes = sys::ibv_qp_init_attr {
                send_cq: cq.0,
                recv_cq: cq.0,
                cap: sys::ibv_qp_cap {
                    max_send_wr: depth,
                    max_recv_wr: depth,
                    max_send_sge: Self::PARTS,
                    max_recv_sge: Self::PARTS,
                    max_inline_data: Self::INLINE,
                },
                qp_type: sys::IBV_QPT_RC,
                sq_sig_all: 1,
                ..Default::default()
            };
            done(
                "rdma_create_qp",
                sys::rdma_create_qp(id.raw(), pd.0, &mut attributes),
            )?;
            let qp = Owned(id.raw(), destroy_qp);
            Ok(Self {
                _qp: qp,
                region,
                cq,
                signal,
                _pd: pd,
                memory,
                id,
            })
        }
    }

    pub fn put(&self, at: usize, bytes: &[u8]) {
        let cells = &self.memory[at..][..bytes.len()];
        // SAFETY: The cells are as many as the bytes, and can be written through any reference.
        unsafe {
            ptr::copy(
                bytes.as_ptr(),
                cells.as_ptr().cast_mut().cast(),
                bytes.len(),
            )
        };
    }

    pub fn get(&self, part: Range<usize>) -> Vec<u8> {
        self.memory[part].iter().map(Cell::get).collect()
    }

    fn keys(&self) -> (u32, u32) {
        // SAFETY: The region is alive.
        unsafe { ((*self.region.0).lkey, (*self.region.0).rkey) }
    }

    /// What the peer needs to reach the region.
    pub fn remote(&self) -> (u64, u32) {
        (self.memory.as_ptr() as u64, self.keys().1)
    }

    fn list(&self, parts: &[Range<usize>]) -> Vec<sys::ibv_sge> {
        let entry = |part: &Range<usize>| sys::ibv_sge {
            addr: self.memory[part.clone()].as_ptr() as u64,
            length: part.len() as u32,
            lkey: self.keys().0,
        };
        parts.iter().map(entry).collect()
    }

    /// The QP, and the data path's functions, which the header calls inline.
    fn qp(&self) -> (*mut sys::ibv_qp, &sys::ibv_context_ops) {
        // SAFETY: The id is alive, and has a context and a QP.
        unsafe { ((*self.id.raw()).qp, &(*(*self.id.raw()).verbs).ops) }
    }

    pub fn receive(&self, parts: &[Range<usize>]) -> Result<()> {
        let (qp, ops) = self.qp();
        let mut list = self.list(parts);
        let mut request = sys::ibv_recv_wr {
            sg_list: list.as_mut_ptr(),
            num_sge: list.len().try_into()?,
            ..Default::default()
        };
        let post = ops.post_recv.context("the library cannot receive")?;
        // SAFETY: The request outlives the call, and its buffers the QP.
        let result = unsafe { post(qp, &mut request, &mut ptr::null_mut()) };
        done("ibv_post_recv", result.abs())
    }

    /// Posts the requests as one chain.
    pub fn post(&self, requests: &[Request]) -> Result<()> {
        let mut lists: Vec<_> = requests.iter().map(|one| self.list(one.parts)).collect();
        let mut chain = vec![sys::ibv_send_wr::default(); requests.len()];
        let mut first = ptr::null_mut();
        for ((raw, request), list) in chain.iter_mut().zip(requests).zip(&mut lists).rev() {
            raw.next = first;
            raw.opcode = request.opcode;
            raw.send_flags = request.flags;
            raw.sg_list = list.as_mut_ptr();
            raw.num_sge = list.len().try_into()?;
            (raw.wr.rdma.remote_addr, raw.wr.rdma.rkey) = request.remote;
            raw.__bindgen_anon_1.imm_data = request.immediate;
            first = raw;
        }
        let (qp, ops) = self.qp();
        let post = ops.post_send.context("the library cannot send")?;
        // SAFETY: The chain and its lists outlive the call, and their buffers the QP.
        let result = unsafe { post(qp, first, &mut ptr::null_mut()) };
        done("ibv_post_send", result.abs())
    }

    /// The next completion, whatever its status. It sleeps until the adapter interrupts.
    pub fn completion(&self) -> Result<sys::ibv_wc> {
        let deadline = Instant::now() + self.id.channel.patience;
        let ops = self.qp().1;
        let (poll, arm) = ops
            .poll_cq
            .zip(ops.req_notify_cq)
            .context("the library cannot poll")?;
        let mut completion = sys::ibv_wc::default();
        let mut armed = false;
        loop {
            // SAFETY: The CQ and its channel are alive, and there is room for one completion.
            unsafe {
                match poll(self.cq.0, 1, &mut completion) {
                    1 => return Ok(completion),
                    result => done("ibv_poll_cq", -result)?,
                }
                if armed {
                    await_readable((*self.signal.0).fd, deadline, "a completion")?;
                    let mut cq = ptr::null_mut();
                    let mut context = ptr::null_mut();
                    done(
                        "ibv_get_cq_event",
                        sys::ibv_get_cq_event(self.signal.0, &mut cq, &mut context),
                    )?;
                    sys::ibv_ack_cq_events(cq, 1);
                } else {
                    done("ibv_req_notify_cq", arm(self.cq.0, 0))?;
                }
            }
            armed = !armed;
        }
    }

    /// The next completion, which must have this status.
    pub fn expect(&self, status: sys::ibv_wc_status) -> Result<sys::ibv_wc> {
        // SAFETY: It returns a static string for any number.
        let name = |status| unsafe { super::text(sys::ibv_wc_status_str(status)) };
        let completion = self.completion()?;
        ensure!(
            completion.status == status,
            "a request ended in \"{}\" (the adapter's status is {:#x}), and not in \"{}\"",
            name(completion.status),
            completion.vendor_err,
            name(status)
        );
        Ok(completion)
    }

    /// Resets the connection, by moving the QP to the error state.
    pub fn abort(&self) -> Result<()> {
        let mut attributes = sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_ERR,
            ..Default::default()
        };
        // SAFETY: The QP is alive.
        done("ibv_modify_qp", unsafe {
            sys::ibv_modify_qp(self.qp().0, &mut attributes, sys::IBV_QP_STATE as c_int)
        })
    }
}

/// The immediate data of a completion, if it has any.
pub fn immediate(completion: &sys::ibv_wc) -> Option<u32> {
    // SAFETY: Both members of the union are plain numbers.
    let data = unsafe { completion.__bindgen_anon_1.imm_data };
    (completion.wc_flags & sys::IBV_WC_WITH_IMM != 0).then_some(data)
}
