// SPDX-License-Identifier: GPL-2.0

//! Follows the life of each id through a trace.
//!
//! Two drivers choose different numbers, and use them again in different orders. So the comparison
//! looks at objects instead: an object begins with the message that creates it, and a number means
//! the latest object that was given it.

use std::collections::HashMap;

/// A space of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Atid,
    Tid,
    Stid,
    /// The ephemeral port of the side that connects.
    Port,
    Cq,
    /// A send queue or a receive queue.
    Eq,
    Srq,
    Pd,
    Stag,
    /// An stag of another host, with its key.
    PeerStag,
}

/// What an id stands for, from the message that creates it until the id is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) number: u64,
    /// Counts the objects of a trace in the order of their creation.
    serial: usize,
}

/// The values that later requests about an object are relative to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    /// A connection's first sequence numbers. For a port, `rcv_isn` is that of its SYN.
    pub(crate) snd_isn: u64,
    pub(crate) rcv_isn: u64,
    /// An stag's first key, and its PBL.
    pub(crate) key: u64,
    pub(crate) pbl: u64,
    /// The PD that this object keeps alive, or the port of an active open.
    pub(crate) holds: Option<Object>,
}

/// The objects that are alive.
#[derive(Default)]
pub(crate) struct Ids {
    alive: HashMap<(Kind, u64), (Object, Facts)>,
    created: usize,
}

impl Ids {
    pub(crate) fn create(&mut self, kind: Kind, number: u64) -> Object {
        self.created += 1;
        let object = Object {
            kind,
            number,
            serial: self.created,
        };
        self.alive
            .insert((kind, number), (object, Facts::default()));
        object
    }

    pub(crate) fn find(&self, kind: Kind, number: u64) -> Option<Object> {
        self.alive.get(&(kind, number)).map(|(object, _)| *object)
    }

    pub(crate) fn find_or_create(&mut self, kind: Kind, number: u64) -> Object {
        self.find(kind, number)
            .unwrap_or_else(|| self.create(kind, number))
    }

    /// Returns a PD. No message creates or ends one, so it lasts while an stag or SRQ holds it.
    pub(crate) fn protection_domain(&mut self, number: u64) -> Object {
        let held = |pd| self.alive.values().any(|(_, f)| f.holds == Some(pd));
        match self.find(Kind::Pd, number) {
            Some(pd) if held(pd) => pd,
            _ => self.create(Kind::Pd, number),
        }
    }

    pub(crate) fn end(&mut self, object: Object) {
        if self.find(object.kind, object.number) == Some(object) {
            self.alive.remove(&(object.kind, object.number));
        }
    }

    pub(crate) fn facts(&self, object: Option<Object>) -> Facts {
        object
            .and_then(|object| self.alive.get(&(object.kind, object.number)))
            .map_or_else(Facts::default, |(_, facts)| *facts)
    }

    pub(crate) fn update(&mut self, object: Option<Object>, change: impl FnOnce(&mut Facts)) {
        let entry = object.and_then(|object| self.alive.get_mut(&(object.kind, object.number)));
        if let Some((_, facts)) = entry {
            change(facts);
        }
    }
}
