// SPDX-License-Identifier: GPL-2.0

//! Posting the requests of consumers in the kernel.

use super::{
    Dev,
    Inner,
    PostedSend,
    Qp,
    Side, //
};
use crate::{
    hw::ring::{
        buffer,
        buffers,
        Writer, //
    },
    mr, //
};
use cxgb4::params;
use kernel::{
    prelude::*,
    warn_on, //
};
use queues::Sent;
use rdma::wr::{
    Chain,
    FastRegistration,
    Front,
    Operation,
    ReceiveRequest,
    SendRequest, //
};
use t4::{
    cqe::Opcode,
    tpt,
    wqe::{
        self,
        flag, //
    }, //
};

/// What has to be remembered of a request: [`PostedSend::opcode`] and [`PostedSend::detail`].
type Summary = (Opcode, u32);

#[inline]
fn send_opcode(invalidate: Option<u32>) -> Opcode {
    invalidate.map_or(Opcode::SEND, |_| Opcode::SEND_INVALIDATE)
}

/// The buffer of the commonest request: a send of just one, with nothing else to it.
#[inline(always)]
fn plain_send(request: &SendRequest<impl Dev>) -> Option<wqe::Buffer> {
    let send = matches!(request.operation(), Operation::Send { invalidate: None });
    let plain = send && request.inline_data().is_none() && !request.fenced();
    match request.buffers() {
        [only] if plain => Some(buffer(only)),
        _ => None,
    }
}

/// Calls `$write` with the data of `$request` as its last argument.
macro_rules! with_data {
    ($request:expr, $write:path, $writer:expr, $($argument:expr),*) => {
        match ($request.inline_data(), $request.buffers()) {
            (Some(pieces), _) => $write($writer, $($argument,)* wqe::Inline(pieces)),
            (None, []) => $write($writer, $($argument,)* wqe::Inline(core::iter::empty())),
            (None, list) => $write($writer, $($argument,)* wqe::Gather(buffers(list))),
        }
    };
}

impl Qp {
    #[inline]
    pub(crate) fn post_send(&self, requests: &mut Chain<SendRequest<impl Dev>>) -> Result {
        let mut guard = self.inner.lock();
        let inner = &mut *guard;
        if inner.ended {
            let result = self.accept_late_sends(inner, requests);
            self.flush_late(guard, Side::Send);
            return result;
        }

        let mut writer = self.sends.writer(inner.send_producer)?;
        if self.hw.limits.write_and_send {
            writer.apart(|writer| self.try_write_and_send(inner, writer, requests));
        }
        let result = self.write_sends(inner, &mut writer, requests);
        let written = writer.finish(&mut inner.send_producer);
        self.ring_written(&mut guard, (Side::Send, &self.sends), &written);
        result
    }

    #[inline]
    fn write_sends(
        &self,
        inner: &mut Inner,
        writer: &mut Writer<'_>,
        requests: &mut Chain<SendRequest<impl Dev>>,
    ) -> Result {
        while let Some(request) = requests.front() {
            let queue = inner.sends.requests();
            if queue.room() == 0 {
                return Err(ENOMEM);
            }
            let header = self.header(&request, queue.tail());
            let summary = match plain_send(&request) {
                Some(buffer) => {
                    wqe::send(writer, header, None, buffer)?;
                    (Opcode::SEND, 0)
                }
                None => writer.apart(|writer| self.write_send(writer, header, &request))?,
            };
            writer.end_request();
            self.record(inner, request, summary);
        }
        Ok(())
    }

    #[inline]
    fn header(&self, request: &SendRequest<impl Dev>, index: usize) -> wqe::Header {
        let bit = |wanted, flag| if wanted { flag } else { 0 };
        wqe::Header {
            // A queue has fewer entries than that.
            index: index.try_into().unwrap_or(u16::MAX),
            flags: bit(request.signalled() || self.signal_all, flag::SIGNALLED)
                | bit(request.solicited(), flag::SOLICITED),
        }
    }

    /// Accepts a request for which the queue has room.
    #[inline]
    fn record(
        &self,
        inner: &mut Inner,
        request: Front<'_, SendRequest<impl Dev>>,
        (opcode, detail): Summary,
    ) {
        let signalled = request.signalled() || self.signal_all;
        self.time_posting(inner, Side::Send);
        let posted = PostedSend {
            id: request.accept(),
            opcode,
            detail,
        };
        let sent = Sent::new(posted, signalled, opcode == Opcode::READ_REQUEST);
        warn_on!(inner.sends.push(sent).is_err());
    }

    #[inline(never)]
    fn write_send(
        &self,
        writer: &mut Writer<'_>,
        mut header: wqe::Header,
        request: &SendRequest<impl Dev>,
    ) -> Result<Summary> {
        let fence = |flag| if request.fenced() { flag } else { 0 };

        match request.operation() {
            Operation::Send { invalidate } => {
                header.flags |= fence(flag::READ_FENCE);
                with_data!(request, wqe::send, writer, header, invalidate)?;
                Ok((send_opcode(invalidate), 0))
            }
            Operation::Write { remote, immediate } => {
                if immediate.is_some() && !self.hw.limits.write_with_immediate {
                    return Err(EINVAL);
                }
                let sink = (remote.key, remote.address);
                with_data!(request, wqe::write, writer, header, sink, immediate)?;
                Ok((Opcode::WRITE, 0))
            }
            Operation::Read { remote, invalidate } => {
                if request.buffers().len() > 1 {
                    return Err(EINVAL);
                }
                let sink = buffers(request.buffers()).next().unwrap_or_default();
                if invalidate {
                    self.regions.invalidate(sink.key);
                }
                let source = (remote.key, remote.address);
                wqe::read(writer, header.index, source, sink, invalidate);
                Ok((Opcode::READ_REQUEST, sink.length))
            }
            Operation::Register(registration) => {
                self.write_registration(writer, header, &registration)?;
                Ok((Opcode::FAST_REGISTER, registration.key))
            }
            Operation::Invalidate(key) => {
                header.flags |= fence(flag::LOCAL_FENCE);
                wqe::invalidate(writer, header, key);
                self.regions.invalidate(key);
                Ok((Opcode::LOCAL_INVALIDATE, 0))
            }
            Operation::Other => Err(EINVAL),
        }
    }

    fn write_registration(
        &self,
        writer: &mut Writer<'_>,
        header: wqe::Header,
        wanted: &FastRegistration<'_, impl Dev>,
    ) -> Result {
        let (region, count) = (wanted.region, wanted.region.page_count());
        let (list, list_address) = region.page_list().ok_or(EINVAL)?;
        let mut pages = list.iter().map(|page| u64::from_be(page.get()));
        let shift = wanted.page_size.checked_ilog2().unwrap_or(0);
        let new = tpt::Region {
            valid: true,
            key: wanted.key.to_le_bytes()[0],
            registered: true,
            rights: mr::rights(wanted.access),
            page_order: shift.checked_sub(tpt::MIN_PAGE_SHIFT).ok_or(EINVAL)?,
            iova: wanted.iova,
            length: wanted.length,
            ..region.stag.region
        };
        let registration = (wanted.key, &new);

        // An entry is written without a look at the old one, so that must be known to be free.
        let was_free = region.stag.mark_registered();
        if was_free && count <= wqe::MAX_ENTRY_PAGES && self.hw.limits.register_entry {
            let pages = core::array::from_fn(|_| pages.next().unwrap_or(0));
            wqe::register_entry(writer, header, registration, pages);
            return Ok(());
        }
        let long = wqe::page_list_size(count) > params::MAX_FR_IMMD.get() as usize;
        if long && mr::can_fetch(self.hw.adapter.info()) {
            wqe::register_indirect(writer, header, registration, list_address, count);
            return Ok(());
        }
        wqe::register(writer, header, registration, pages)
    }

    /// Posts the chain as one request if it is just a write and a short send.
    #[inline]
    fn try_write_and_send(
        &self,
        inner: &mut Inner,
        writer: &mut Writer<'_>,
        requests: &mut Chain<SendRequest<impl Dev>>,
    ) -> Option<()> {
        let write = requests.front()?;
        let send = (write.following()).filter(|send| send.following().is_none())?;
        let sink = match write.operation() {
            Operation::Write { remote, immediate } if immediate.is_none() => {
                (remote.key, remote.address)
            }
            _ => return None,
        };
        let queue = inner.sends.requests();
        let headers = [(&*write, 0), (send, 1)].map(|(request, place)| {
            self.header(request, queue.index(queue.len().wrapping_add(place)))
        });
        let trailer = trailer(send, headers[1])?;
        let empty = write.buffers().first()?.length() == 0;
        if empty || write.inline_data().is_some() || queue.room() < 2 {
            return None;
        }

        let data = wqe::Gather(buffers(write.buffers()));
        wqe::write_and_send(writer, headers[0], sink, data, &trailer).ok()?;
        writer.end_request();
        self.record(inner, write, (Opcode::WRITE, 0));
        let summary = (send_opcode(trailer.invalidate), 0);
        self.record(inner, requests.front()?, summary);
        Some(())
    }

    /// Queues requests that the adapter is not to see, to be flushed behind the others.
    ///
    /// A full queue takes one more. The flush that makes room waits for the adapter, but consumers
    /// post the request with which they drain a queue right after the move to the error state.
    #[cold]
    fn accept_late_sends(
        &self,
        inner: &mut Inner,
        requests: &mut Chain<SendRequest<impl Dev>>,
    ) -> Result {
        while let Some(request) = requests.front() {
            let summary = match request.operation() {
                Operation::Send { invalidate } => (send_opcode(invalidate), 0),
                Operation::Write { .. } => (Opcode::WRITE, 0),
                Operation::Read { .. } => (Opcode::READ_REQUEST, 0),
                Operation::Register(registration) => (Opcode::FAST_REGISTER, registration.key),
                Operation::Invalidate(_) => (Opcode::LOCAL_INVALIDATE, 0),
                Operation::Other => return Err(EINVAL),
            };
            if inner.sends.requests().is_brimful() {
                return Err(ENOMEM);
            }
            self.record(inner, request, summary);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        let ring = self.ring(Side::Receive).ok_or(EINVAL)?;
        let mut guard = self.inner.lock();
        let inner = &mut *guard;
        if inner.ended {
            let result = self.accept_receives(inner, requests, |_, _| ());
            self.flush_late(guard, Side::Receive);
            return result;
        }

        let mut writer = ring.writer(inner.receive_producer)?;
        let result = self.accept_receives(inner, requests, |index, request| {
            match request.buffers() {
                [only] => wqe::receive_one(&mut writer, index, buffer(only)),
                list => writer.apart(|writer| wqe::receive(writer, index, buffers(list))),
            }
            writer.end_request();
        });
        let written = writer.finish(&mut inner.receive_producer);
        self.ring_written(&mut guard, (Side::Receive, ring), &written);
        result
    }

    #[inline]
    fn accept_receives(
        &self,
        inner: &mut Inner,
        requests: &mut Chain<ReceiveRequest>,
        mut write: impl FnMut(u16, &ReceiveRequest),
    ) -> Result {
        while let Some(request) = requests.front() {
            let queue = inner.receives.requests();
            wqe::check_receive(buffers(request.buffers()))?;
            // As with late sends, a full queue has room for the request that drains it.
            if queue.room() == 0 && (!inner.ended || queue.is_brimful()) {
                return Err(ENOMEM);
            }
            write(queue.tail().try_into()?, &request);
            self.time_posting(inner, Side::Receive);
            warn_on!(inner.receives.push(request.accept()).is_err());
        }
        Ok(())
    }
}

/// Describes `send`, if it is one that can ride on a write.
fn trailer(send: &SendRequest<impl Dev>, header: wqe::Header) -> Option<wqe::Trailer> {
    let Operation::Send { invalidate } = send.operation() else {
        return None;
    };
    let buffer = buffers(send.buffers()).next()?;
    let fits = send.buffers().len() == 1 && buffer.length as usize == wqe::COMBINED_SEND;
    let inline = send.inline_data().and_then(|mut pieces| pieces.next());

    // The combined request has no place for these flags.
    (fits && !send.solicited() && !send.fenced()).then(|| wqe::Trailer {
        header,
        invalidate,
        inline: inline.and_then(|data| data.try_into().ok()),
        buffer,
    })
}
