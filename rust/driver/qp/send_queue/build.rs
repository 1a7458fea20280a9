// SPDX-License-Identifier: GPL-2.0

//! Turns the RDMA core's send requests into WQEs in the ring, under the QP's lock.

use crate::{
    hw::ring::{
        to_fw_sge,
        to_fw_sges,
        Writer, //
    },
    mr,
    qp::{
        Dev,
        Qp, //
    }, //
};
use core::{
    array,
    iter, //
};
use cxgb4::params;
use kernel::prelude::*;
use rdma::wr::{
    FastRegistration,
    Operation,
    Remote,
    SendRequest, //
};
use t4::{
    cqe::Opcode,
    tpt,
    wqe::{
        self,
        TaggedBuffer,
        WqeHeader, //
    }, //
};

/// What a WQE's completion will need.
#[derive(Clone, Copy)]
pub(super) struct WqeSummary {
    pub(super) opcode: Opcode,
    /// The length of a read, the stag of a fast registration, or 0.
    pub(super) read_len_or_stag: u32,
}

impl WqeSummary {
    #[inline]
    pub(super) fn of(opcode: Opcode) -> Self {
        Self {
            opcode,
            read_len_or_stag: 0,
        }
    }

    #[inline]
    fn of_send(stag_inv: Option<u32>) -> Self {
        Self::of(stag_inv.map_or(Opcode::SEND, |_| Opcode::SEND_WITH_INV))
    }

    fn of_registration(stag: u32) -> Self {
        Self {
            opcode: Opcode::FAST_REGISTER,
            read_len_or_stag: stag,
        }
    }
}

/// Returns the summary of a request that is only to be flushed, and so gets no WQE.
pub(super) fn summarize_unsent(request: &SendRequest<impl Dev>) -> Result<WqeSummary> {
    Ok(match request.operation() {
        Operation::Send { invalidate } => WqeSummary::of_send(invalidate),
        Operation::Write { .. } => WqeSummary::of(Opcode::RDMA_WRITE),
        Operation::Read { .. } => WqeSummary::of(Opcode::READ_REQ),
        Operation::Register(registration) => WqeSummary::of_registration(registration.key),
        Operation::Invalidate(_) => WqeSummary::of(Opcode::LOCAL_INV),
        Operation::Other => return Err(EINVAL),
    })
}

/// Returns the header of the WQE that has `index` in the queue.
#[inline]
fn header(qp: &Qp, request: &SendRequest<impl Dev>, index: usize) -> WqeHeader {
    let flag_if = |wanted, flag| if wanted { flag } else { 0 };
    let signalled = request.signalled() || qp.signal_all;
    WqeHeader {
        // A queue has fewer entries than 16 bits can count.
        wrid: index.try_into().unwrap_or(u16::MAX),
        flags: flag_if(signalled, wqe::FW_RI_COMPLETION_FLAG)
            | flag_if(request.solicited(), wqe::FW_RI_SOLICITED_EVENT_FLAG),
    }
}

fn tagged(remote: Remote) -> TaggedBuffer {
    TaggedBuffer {
        stag: remote.key,
        to: remote.address,
    }
}

/// Writes the WQE for `request`, which has `index` in the queue.
///
/// A Send of one SGE, the commonest request, is written inline. The bench's rows for a send
/// show this path's gain.
#[inline(always)]
pub(super) fn write_wqe(
    qp: &Qp,
    writer: &mut Writer<'_>,
    index: usize,
    request: &SendRequest<impl Dev>,
) -> Result<WqeSummary> {
    let header = header(qp, request, index);
    let is_send = matches!(request.operation(), Operation::Send { invalidate: None });
    match request.buffers() {
        [sge] if is_send && request.inline_data().is_none() && !request.fenced() => {
            wqe::fw_ri_send_wr(writer, header, None, wqe::Isgl(iter::once(to_fw_sge(sge))))?;
            Ok(WqeSummary::of(Opcode::SEND))
        }
        _ => writer.with_copy(|writer| write_any_wqe(qp, writer, header, request)),
    }
}

/// Calls `$write` with the payload of `$request` as its last argument. A macro is needed because
/// immediate data and a list of SGEs have different types.
macro_rules! with_payload {
    ($request:expr, $write:path, $($argument:expr),*) => {
        match ($request.inline_data(), $request.buffers()) {
            (Some(pieces), _) => $write($($argument,)* wqe::Immd(pieces)),
            (None, []) => $write($($argument,)* wqe::Immd(iter::empty())),
            (None, list) => $write($($argument,)* wqe::Isgl(to_fw_sges(list))),
        }
    };
}

/// Writes a `FW_RI_SEND_WR`, `FW_RI_RDMA_WRITE_WR`, `FW_RI_RDMA_READ_WR` or `FW_RI_INV_LSTAG_WR`,
/// or a fast registration.
#[inline(never)]
fn write_any_wqe(
    qp: &Qp,
    writer: &mut Writer<'_>,
    mut header: WqeHeader,
    request: &SendRequest<impl Dev>,
) -> Result<WqeSummary> {
    let fence = |flag| if request.fenced() { flag } else { 0 };

    match request.operation() {
        Operation::Send { invalidate } => {
            header.flags |= fence(wqe::FW_RI_READ_FENCE_FLAG);
            with_payload!(request, wqe::fw_ri_send_wr, writer, header, invalidate)?;
            Ok(WqeSummary::of_send(invalidate))
        }
        Operation::Write { remote, immediate } => {
            if immediate.is_some() && !qp.hw.limits.write_with_immediate {
                return Err(refuse(qp, "a write with immediate data"));
            }
            let sink = tagged(remote);
            with_payload!(
                request,
                wqe::fw_ri_rdma_write_wr,
                writer,
                header,
                sink,
                immediate
            )?;
            Ok(WqeSummary::of(Opcode::RDMA_WRITE))
        }
        Operation::Read { remote, invalidate } => {
            if request.buffers().len() > 1 {
                return Err(refuse(qp, "a read into more than one SGE"));
            }
            let sink = to_fw_sges(request.buffers()).next().unwrap_or_default();
            if invalidate {
                qp.regions.invalidate(sink.stag.get());
            }
            let read = wqe::RdmaRead {
                wrid: header.wrid,
                src: tagged(remote),
                sink,
                invalidate_sink: invalidate,
            };
            wqe::fw_ri_rdma_read_wr(writer, &read);
            Ok(WqeSummary {
                opcode: Opcode::READ_REQ,
                read_len_or_stag: sink.len.get(),
            })
        }
        Operation::Register(registration) => {
            write_fast_registration(qp, writer, header, &registration)?;
            Ok(WqeSummary::of_registration(registration.key))
        }
        Operation::Invalidate(stag) => {
            header.flags |= fence(wqe::FW_RI_LOCAL_FENCE_FLAG);
            wqe::fw_ri_inv_lstag_wr(writer, header, stag);
            qp.regions.invalidate(stag);
            Ok(WqeSummary::of(Opcode::LOCAL_INV))
        }
        Operation::Other => Err(refuse(qp, "a request with that opcode")),
    }
}

/// Logs that the adapter cannot do `what`, and returns the error for that.
#[cold]
#[inline(never)]
fn refuse(qp: &Qp, what: &str) -> Error {
    let qpn = qp.number();
    log_ratelimited!(dev_notice, qp.hw.adapter, "QP {qpn} cannot post {what}");
    EINVAL
}

/// Writes a `FW_RI_FR_NSMR_TPTE_WR` if it can, and otherwise a `FW_RI_FR_NSMR_WR`, whose PBL the
/// adapter either fetches or finds in the WQE.
fn write_fast_registration(
    qp: &Qp,
    writer: &mut Writer<'_>,
    header: WqeHeader,
    wanted: &FastRegistration<'_, impl Dev>,
) -> Result {
    let region = wanted.region;
    let count = region.page_count();
    let (pbl, pbl_address) = region.page_list().ok_or(EINVAL)?;
    let mut pages = pbl.iter().map(|page| u64::from_be(page.get()));
    let shift = wanted.page_size.checked_ilog2().unwrap_or(0);
    let attributes = tpt::TptAttributes {
        valid: true,
        stagkey: wanted.key.to_le_bytes()[0],
        stagstate: true,
        perm: mr::tpt_perm(wanted.access),
        ps: shift.checked_sub(tpt::MIN_PAGE_SHIFT).ok_or(EINVAL)?,
        va: wanted.iova,
        len: wanted.length,
        ..region.stag.tpte
    };
    let registration = &wqe::FastRegistration {
        stag: wanted.key,
        attributes,
    };

    // The TPTE_WR overwrites the TPT entry without a check, so the stag must be known to be free.
    let was_free = region.stag.mark_registered();
    if was_free && count <= wqe::MAX_TPTE_WR_PAGES && qp.hw.limits.fr_nsmr_tpte_wr {
        let pages = array::from_fn(|_| pages.next().unwrap_or(0));
        wqe::fw_ri_fr_nsmr_tpte_wr(writer, header, registration, pages);
        return Ok(());
    }
    let long = wqe::pbl_bytes(count) > params::MAX_FR_IMMD.get() as usize;
    if long && mr::uses_dsgl(qp.hw.adapter.info()) {
        wqe::fw_ri_fr_nsmr_wr_dsgl(writer, header, registration, pbl_address, count);
        return Ok(());
    }
    Ok(wqe::fw_ri_fr_nsmr_wr_immd(
        writer,
        header,
        registration,
        pages,
    )?)
}

/// Writes one `FW_RI_RDMA_WRITE_CMPL_WR` for `write` and `send`, which have `indices` in the queue,
/// and returns the summary of the send. If they do not fit that WQE, nothing is written.
#[inline]
pub(super) fn write_cmpl_wqe<D: Dev>(
    qp: &Qp,
    writer: &mut Writer<'_>,
    indices: [usize; 2],
    write: &SendRequest<D>,
    send: &SendRequest<D>,
) -> Option<WqeSummary> {
    let Operation::Write {
        remote,
        immediate: None,
    } = write.operation()
    else {
        return None;
    };
    let [write_index, send_index] = indices;
    let cmpl = cmpl_send(send, header(qp, send, send_index))?;
    if write.buffers().first()?.length() == 0 || write.inline_data().is_some() {
        return None;
    }
    let header = header(qp, write, write_index);
    let data = wqe::Isgl(to_fw_sges(write.buffers()));
    wqe::fw_ri_rdma_write_cmpl_wr(writer, header, tagged(remote), data, &cmpl).ok()?;
    Some(WqeSummary::of_send(cmpl.stag_inv))
}

/// Describes `send` as the second half of a `FW_RI_RDMA_WRITE_CMPL_WR`, if it can be that.
fn cmpl_send(send: &SendRequest<impl Dev>, header: WqeHeader) -> Option<wqe::CmplSend> {
    let Operation::Send { invalidate } = send.operation() else {
        return None;
    };
    let [sge] = send.buffers() else {
        return None;
    };
    // The combined WQE has no place for the send's solicited and fence flags.
    if sge.length() as usize != wqe::T4_WRITE_CMPL_MAX_CQE || send.solicited() || send.fenced() {
        return None;
    }
    let inline = send.inline_data().and_then(|mut pieces| pieces.next());
    let payload = match inline.and_then(|data| data.try_into().ok()) {
        Some(data) => wqe::CmplPayload::Immd(data),
        None => wqe::CmplPayload::Isgl(to_fw_sge(sge)),
    };
    Some(wqe::CmplSend {
        header,
        stag_inv: invalidate,
        payload,
    })
}
