// SPDX-License-Identifier: GPL-2.0

//! Polls and arms the CQs of kernel consumers, under the CQ's spinlock, in any context.
//!
//! Each CQE is passed to its QP, which says which WQEs it completes. Their completions go straight
//! to the consumer if it is polling, and otherwise to a *backlog* that the next poll empties first.
//! A flush thus moves the ring's CQEs to the backlog, and puts the flushed WQEs behind them. A WQE
//! whose completion finds no room there stays in its QP, so that no completion is ever lost.
//!
//! A CQ's lock is taken before a QP's. The locks of two CQs, or of two QPs, are never held
//! together.

use super::{
    backlog::Backlog,
    Cq, //
};
use abstractions::{
    compat::barrier::{
        dma_mb,
        Read, //
    },
    pages::Word, //
};
use core::mem;
use iwarp::qp::Owner;
use kernel::{
    impl_has_work,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    cq::{
        Completion,
        Completions,
        Notify, //
    },
    qp, //
};
use t4::{
    cqe::{
        self,
        Cqe, //
    },
    doorbell, //
};

/// A queue pair, as a CQ knows it.
pub(crate) trait Member: Send + Sync + Sized + 'static {
    fn number(&self) -> u32;

    fn consumer(&self) -> &qp::Handle;

    /// Locks the QP. The caller holds the CQ's lock.
    fn completer(&self) -> impl Completer;

    /// Tells the QP, in process context, that the CQ has overrun and may have lost its CQEs.
    fn overrun(&self);
}

/// A [`Member`] that is locked.
pub(crate) trait Completer {
    /// Handles a CQE of the CQ that `sink` belongs to. `sink` has room for at least one completion.
    fn complete(&mut self, cqe: Cqe, sink: &mut Sink<'_>);

    /// Passes `sink` the completions for its CQ that are still held in the QP.
    fn release(&mut self, sink: &mut Sink<'_>);
}

/// The part of a CQ that is under its lock.
pub(super) struct PollState<M> {
    pub(super) cursor: queues::Cursor,
    pub(super) backlog: Backlog,
    /// The queue pairs that complete here, by number.
    members: RBTree<u32, Arc<M>>,
    /// Set if a QP may hold completions for which the backlog had no room.
    starved: bool,
    /// Set if the adapter has overrun the ring, and no poll has returned that error yet.
    pub(super) overrun: bool,
}

impl<M> PollState<M> {
    pub(super) fn new(entries: u16, owner: Owner) -> Result<Self> {
        let backlog = match owner {
            Owner::User => 0,
            Owner::Kernel => entries.into(),
        };
        Ok(Self {
            cursor: queues::Cursor::new(entries, doorbell::CIDXINC_M),
            backlog: Backlog::new(backlog)?,
            members: RBTree::new(),
            starved: false,
            overrun: false,
        })
    }

    #[inline]
    fn split<'a>(
        &'a mut self,
        cq: u32,
        consumer: Option<&'a mut Completions>,
    ) -> PollContext<'a, M> {
        PollContext {
            cursor: &mut self.cursor,
            members: &self.members,
            overrun: &mut self.overrun,
            sink: Sink {
                cq,
                bits_type_ts: 0,
                consumer,
                backlog: &mut self.backlog,
                starved: &mut self.starved,
            },
        }
    }
}

/// A [`PollState`], borrowed field by field, so that a QP in `members` can write to the sink.
struct PollContext<'a, M> {
    cursor: &'a mut queues::Cursor,
    members: &'a RBTree<u32, Arc<M>>,
    overrun: &'a mut bool,
    sink: Sink<'a>,
}

/// Where a QP puts its completions: in the polling consumer's array, or else in the backlog.
pub(crate) struct Sink<'a> {
    /// The id of the CQ.
    pub(crate) cq: u32,
    /// The `bits_type_ts` of the CQE that is being handled, or 0 if there is none.
    pub(crate) bits_type_ts: u64,
    /// The array of a consumer that is polling. The backlog is emptied into it first, so it has
    /// room only if the backlog is empty.
    consumer: Option<&'a mut Completions>,
    backlog: &'a mut Backlog,
    starved: &'a mut bool,
}

impl Sink<'_> {
    /// Tells whether one more completion fits. If not, a later poll asks the QP again.
    #[inline]
    pub(crate) fn has_room(&mut self) -> bool {
        let room = self.backlog.completions.room() != 0;
        if !room {
            *self.starved = true;
        }
        room
    }

    /// Takes a completion, for which [`Self::has_room`] has said that there is room.
    #[inline(always)]
    pub(crate) fn push(&mut self, qp: &impl Member, completion: Completion) {
        match &mut self.consumer {
            Some(consumer) if !consumer.is_full() => consumer.push(qp.consumer(), completion),
            _ => self.backlog.push(qp.number(), completion),
        }
    }

    /// Tells whether the destination is full, so that further CQEs must stay in the ring.
    #[inline]
    fn is_full(&self) -> bool {
        match &self.consumer {
            Some(consumer) => consumer.is_full(),
            None => self.backlog.completions.room() == 0,
        }
    }
}

impl<M: Member> PollContext<'_, M> {
    /// Gives the consumer the completions in the backlog, and then those that had found no room
    /// there.
    #[inline(never)]
    fn serve_backlog(&mut self) {
        let sink = &mut self.sink;
        while !sink.is_full() {
            let Some((number, completion)) = sink.backlog.completions.pop() else {
                break;
            };
            if let Some(qp) = self.members.get(&number) {
                sink.push(&**qp, completion);
            }
        }
        if sink.backlog.completions.is_empty() && mem::take(sink.starved) {
            for qp in self.members.values() {
                qp.completer().release(sink);
            }
        }
    }
}

/// The memory of one CQE in the ring, which the adapter may write at any time.
#[derive(Clone, Copy)]
struct CqeSlot<'a>(&'a [Word; cqe::CQE_FLITS]);

impl<'a> CqeSlot<'a> {
    #[inline(always)]
    fn of(ring: &'a [Word], index: u16) -> Option<Self> {
        let start = usize::from(index).wrapping_mul(cqe::CQE_FLITS);
        let words = ring.get(start..start.wrapping_add(cqe::CQE_FLITS))?;
        words.try_into().ok().map(Self)
    }

    #[inline(always)]
    fn bits_type_ts(self) -> u64 {
        u64::from_be(self.0[cqe::BITS_TYPE_TS_FLIT].get())
    }

    #[inline(always)]
    fn cqe(self) -> Cqe {
        let [a, b, c, ..] = self.0;
        Cqe::from_flits([a.get(), b.get(), c.get()])
    }
}

impl<M: Member> Cq<M> {
    #[inline]
    pub(super) fn bits_type_ts(&self, index: u16) -> u64 {
        CqeSlot::of(self.ring.words(), index).map_or(0, CqeSlot::bits_type_ts)
    }

    pub(super) fn cqe(&self, index: u16) -> Cqe {
        CqeSlot::of(self.ring.words(), index).map_or(Cqe::default(), CqeSlot::cqe)
    }

    /// Writes the GTS register, which returns `entries` consumed CQEs to the adapter and may arm
    /// the CQ.
    #[inline]
    fn write_gts(&self, entries: u16, arm: doorbell::Arm) {
        let word = doorbell::gts(self.doorbell.queue, entries, arm);
        self.doorbell.ring(word);
    }

    /// Tells whether the adapter has overwritten the CQE that was consumed last.
    #[inline]
    fn is_overrun(&self, cursor: &queues::Cursor) -> bool {
        self.bits_type_ts(cursor.previous_cidx()) != cursor.last_bits_type_ts()
    }

    /// Passes the ring's new CQEs to their QPs. A QP is locked once for consecutive CQEs of its
    /// own.
    #[inline(always)]
    fn process_cqes(this: &Arc<Self>, context: &mut PollContext<'_, M>) {
        let cursor = &mut *context.cursor;
        let sink = &mut context.sink;
        if this.is_overrun(cursor) {
            *context.overrun = true;
            return Self::recover_from_overrun(this, cursor);
        }
        let ring = this.ring.words();
        let mut current = None;
        // The loop is bounded, in case the adapter keeps writing CQEs that complete no WQE.
        for _ in 0..this.size.usable {
            let slot = CqeSlot::of(ring, cursor.cidx()).filter(|_| !sink.is_full());
            let Some((slot, bits_type_ts)) = slot.map(|slot| (slot, slot.bits_type_ts())) else {
                break;
            };
            if !cursor.is_new(bits_type_ts) {
                break;
            }
            // The adapter writes `bits_type_ts` last, so the rest of the CQE must be read after it.
            dma_mb(Read);
            let cqe = slot.cqe();
            if !matches!(current, Some((number, _)) if number == cqe.qpid()) {
                drop(current.take());
                let member = context.members.get(&cqe.qpid());
                current = member.map(|qp| (cqe.qpid(), qp.completer()));
            }
            // A CQE of a QP that has been destroyed is dropped.
            if let Some((_, completer)) = &mut current {
                sink.bits_type_ts = bits_type_ts;
                completer.complete(cqe, sink);
            }
            if let Some(entries) = cursor.advance(bits_type_ts) {
                this.write_gts(entries, doorbell::Arm::No);
            }
        }
    }

    /// Skips the overwritten CQEs, and schedules the failure of the CQ's QPs. The ring must become
    /// usable again, because a CQ from the core's pool outlives those QPs.
    #[cold]
    fn recover_from_overrun(this: &Arc<Self>, cursor: &mut queues::Cursor) {
        let id = this.id;
        let size = this.size.usable;
        log_ratelimited!(
            dev_err,
            this.hw.adapter,
            "CQ {id} overrun: more than {size} completions were left unpolled"
        );
        let write_gts = |entries| this.write_gts(entries, doorbell::Arm::No);
        cursor.catch_up(|index| this.bits_type_ts(index), write_gts);
        this.hw.work.enqueue(this.clone());
    }

    /// Fills `completions`. After an overrun, one poll fails with `EOVERFLOW`.
    #[inline]
    pub(crate) fn poll(this: &Arc<Self>, completions: &mut Completions) -> Result {
        let mut state = this.state.lock();
        let mut context = state.split(this.id, Some(completions));

        if !context.sink.backlog.completions.is_empty() || *context.sink.starved {
            context.serve_backlog();
        }
        Self::process_cqes(this, &mut context);
        // A poll cannot return both completions and an error, so the error waits for an empty poll.
        if state.overrun && completions.is_empty() {
            state.overrun = false;
            return Err(EOVERFLOW);
        }
        Ok(())
    }

    /// Arms the CQ, and tells whether a poll would find something already.
    #[inline]
    pub(crate) fn arm(&self, notify: Notify) -> bool {
        let mut state = self.state.lock();
        let arm = if notify == Notify::Solicited {
            doorbell::Arm::Solicited
        } else {
            doorbell::Arm::Next
        };
        self.write_gts(state.cursor.take_cidx_inc(), arm);

        let cursor = &state.cursor;
        let in_ring = cursor.is_new(self.bits_type_ts(cursor.cidx())) || self.is_overrun(cursor);
        in_ring || !state.backlog.completions.is_empty() || state.starved || state.overrun
    }

    /// Lets `finish` add completions behind all that the adapter has written so far, and notifies
    /// the consumer if it has added any. No lock of a queue may be held.
    pub(crate) fn append(this: &Arc<Self>, finish: impl FnOnce(&mut Sink<'_>)) {
        let mut state = this.state.lock();
        let mut context = state.split(this.id, None);

        Self::process_cqes(this, &mut context);
        // The adapter notifies of its own CQEs, as far as the consumer has asked for that.
        let before = context.sink.backlog.completions.len();
        context.sink.bits_type_ts = 0;
        finish(&mut context.sink);
        // Completions for which the backlog has no room stay in their QP, but count as added.
        let added = state.backlog.completions.len() != before || state.starved;
        drop(state);
        if added {
            this.consumer.notify();
        }
    }

    /// Returns the QP with the lowest number that is at least `number`.
    fn member_from(&self, number: u32) -> Option<Arc<M>> {
        let state = self.state.lock();
        let member = state.members.cursor_lower_bound(&number)?;
        Some(member.current().1.clone())
    }
}

impl_has_work! {
    impl{M: Member} HasWork<Self> for Cq<M> { self.overrun }
}

/// After an overrun it is unknown whose CQEs were lost, so every QP of the CQ fails.
impl<M: Member> WorkItem for Cq<M> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.consumer.report_error();
        let mut from = Some(0);
        while let Some(qp) = from.and_then(|from| this.member_from(from)) {
            qp.overrun();
            from = qp.number().checked_add(1);
        }
        this.consumer.notify();
    }
}

/// A kernel QP's registration with a CQ. Dropping it discards the QP's unpolled completions.
pub(crate) struct Membership<M: Member> {
    cq: Arc<Cq<M>>,
    qp: u32,
}

impl<M: Member> Membership<M> {
    pub(crate) fn new(cq: &Arc<Cq<M>>, qp: &Arc<M>) -> Result<Self> {
        let node = RBTreeNode::new(qp.number(), qp.clone(), GFP_KERNEL)?;
        let chain = RBTreeNode::new(qp.number(), queues::QpChain::new(qp.number()), GFP_KERNEL)?;
        // Drain the ring first, because it may still have CQEs of an earlier QP with this number.
        Cq::append(cq, |_| ());
        let mut state = cq.state.lock();
        state.members.insert(node);
        state.backlog.join(chain);
        Ok(Self {
            cq: cq.clone(),
            qp: qp.number(),
        })
    }
}

impl<M: Member> Drop for Membership<M> {
    fn drop(&mut self) {
        let mut state = self.cq.state.lock();
        let node = state.members.remove_node(&self.qp);
        state.backlog.leave(self.qp);
        drop(state);
        drop(node);
    }
}
