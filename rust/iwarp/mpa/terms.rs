// SPDX-License-Identifier: GPL-2.0

//! Negotiates a connection's terms from our policy, the consumer's read depths and the peer's
//! frame.

use super::{
    frame::{
        self,
        Depths,
        Frame, //
    },
    Terminate, //
};
use crate::{
    Error,
    Result, //
};

/// The message with which the initiator says that it is ready to receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rtr {
    /// An empty RDMA write.
    Write,
    /// An empty RDMA read.
    Read,
}

/// What the administrator and the adapter allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The revision that we ask for, and the latest that we accept.
    pub revision: u8,
    /// Ask for CRCs.
    pub crc: bool,
    /// Ask for markers.
    pub markers: bool,
    /// Our ready-to-receive message, or `None` for the client-server model.
    pub rtr: Option<Rtr>,
    /// The most reads that may be outstanding in either direction.
    pub max_depth: u16,
}

/// What both ends run with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    /// We sent the request.
    pub initiator: bool,
    /// FPDUs carry a CRC.
    pub crc: bool,
    /// What we receive has markers.
    pub receive_markers: bool,
    /// What we send has markers.
    pub send_markers: bool,
    /// The ready-to-receive message, if there is to be one.
    pub rtr: Option<Rtr>,
    /// Our read depths.
    pub depths: Depths,
}

impl core::fmt::Display for Terms {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "ird:{},ord:{}", self.depths.ird, self.depths.ord)?;
        let words = [
            (self.rtr == Some(Rtr::Read), "rtr:read"),
            (self.rtr == Some(Rtr::Write), "rtr:write"),
            (self.crc, "crc"),
            (self.receive_markers, "markers:in"),
            (self.send_markers, "markers:out"),
        ];
        frame::list(f, &words)
    }
}

/// What the endpoint keeps of a peer's MPA request while the consumer decides on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    revision: u8,
    /// The peer's depths, cut to our limit, if it sent the enhanced header.
    depths: Option<Depths>,
    crc: bool,
    markers: bool,
    rtr: Option<Rtr>,
}

fn enhanced(depths: Depths, rtr: Option<Rtr>) -> frame::Enhanced {
    frame::Enhanced {
        depths,
        peer_to_peer: rtr.is_some(),
        write_rtr: rtr == Some(Rtr::Write),
        read_rtr: rtr == Some(Rtr::Read),
    }
}

/// Picks from the ready-to-receive messages that `header` allows, `preferred` if possible.
fn pick_rtr(header: &frame::Enhanced, preferred: Option<Rtr>) -> Option<Rtr> {
    match (header.peer_to_peer, header.write_rtr, header.read_rtr) {
        (true, true, true) => preferred.or(Some(Rtr::Write)),
        (true, true, false) => Some(Rtr::Write),
        (true, false, true) => Some(Rtr::Read),
        _ => None,
    }
}

impl Policy {
    /// Whether our request carries the enhanced header.
    pub fn is_enhanced(&self) -> bool {
        self.revision >= frame::ENHANCED_REVISION
    }

    /// Checks a consumer's read depths against the limit.
    pub fn depths(&self, ird: u32, ord: u32) -> Result<Depths> {
        let check = |depth| match u16::try_from(depth) {
            Ok(depth) if depth <= self.max_depth => Ok(depth),
            _ => Err(Error::Invalid),
        };
        Ok(Depths {
            ird: check(ird)?,
            ord: check(ord)?,
        })
    }

    /// The depths that a consumer is told for a peer that did not state its own.
    pub fn unstated_depths(&self) -> Depths {
        Depths {
            ird: self.max_depth,
            ord: self.max_depth,
        }
    }

    /// The depths that we ask for: the ready-to-receive message may need a read of its own.
    pub fn initiator_depths(&self, wanted: Depths) -> Depths {
        Depths {
            ird: wanted.ird,
            ord: wanted.ord.max(self.rtr.is_some().into()),
        }
    }

    /// Builds our MPA request.
    pub fn request<'a>(&self, depths: Depths, private: &'a [u8]) -> Frame<'a> {
        Frame {
            kind: frame::Kind::Request,
            revision: self.revision,
            markers: self.markers,
            crc: self.crc,
            reject: false,
            enhanced: self.is_enhanced().then(|| enhanced(depths, self.rtr)),
            private,
        }
    }

    /// Revision 1 cannot negotiate a ready-to-receive message, so both ends go by their settings.
    fn implied_rtr(&self, frame: &Frame<'_>) -> Option<Rtr> {
        self.rtr.filter(|_| frame.revision == 1)
    }

    /// The terms that follow from an accepting `reply` to our request for `asked`.
    ///
    /// If we cannot meet them, this also gives the Terminate to send, and the terms serve only
    /// to send it.
    pub fn terms_from_reply(&self, asked: Depths, reply: &Frame<'_>) -> (Terms, Option<Terminate>) {
        let mut terms = Terms {
            initiator: true,
            crc: self.crc || reply.crc,
            receive_markers: self.markers,
            send_markers: reply.markers,
            rtr: self.implied_rtr(reply),
            depths: asked,
        };
        let Some(header) = &reply.enhanced else {
            return (terms, None);
        };

        terms.depths = Depths {
            ird: header.depths.ord.min(self.max_depth),
            ord: asked.ord.min(header.depths.ird),
        };
        let rtr = pick_rtr(header, self.rtr);
        if self.rtr.is_some() && rtr != self.rtr {
            return (terms, Some(Terminate::NO_MATCHING_RTR));
        }
        if header.depths.ord > self.max_depth {
            return (terms, Some(Terminate::INSUFFICIENT_IRD));
        }
        (Terms { rtr, ..terms }, None)
    }

    /// Reads a peer's request.
    pub fn offer_from_request(&self, request: &Frame<'_>) -> Offer {
        Offer {
            revision: request.revision,
            depths: request.enhanced.map(|header| Depths {
                ird: header.depths.ird.min(self.max_depth),
                ord: header.depths.ord.min(self.max_depth),
            }),
            crc: self.crc || request.crc,
            markers: request.markers,
            rtr: match &request.enhanced {
                Some(header) => self.rtr.and(pick_rtr(header, self.rtr)),
                None => self.implied_rtr(request),
            },
        }
    }
}

impl Offer {
    /// The peer's read depths, if it stated them.
    pub fn depths(&self) -> Option<Depths> {
        self.depths
    }

    /// The most private data that the reply can carry.
    pub fn max_private(&self) -> usize {
        Frame::max_private(self.depths.is_some())
    }

    /// The terms on which we accept, for a consumer that asks for `wanted`.
    pub fn accept(&self, policy: &Policy, wanted: Depths) -> Terms {
        let mut depths = wanted;
        if let Some(peer) = self.depths {
            depths.ord = depths.ord.min(peer.ird);
            depths.ird = depths.ird.max(peer.ord);
        }
        // The ready-to-receive message may be a read, which we must be able to serve.
        if self.rtr == Some(Rtr::Read) || (self.rtr.is_some() && self.depths.is_none()) {
            depths.ird = depths.ird.max(1);
        }
        Terms {
            initiator: false,
            crc: self.crc,
            receive_markers: policy.markers,
            send_markers: self.markers,
            rtr: self.rtr,
            depths,
        }
    }

    /// The reply that accepts on `terms`.
    pub fn reply<'a>(&self, terms: &Terms, private: &'a [u8]) -> Frame<'a> {
        Frame {
            kind: frame::Kind::Reply,
            revision: self.revision,
            markers: terms.receive_markers,
            crc: terms.crc,
            reject: false,
            enhanced: self.depths.map(|_| enhanced(terms.depths, terms.rtr)),
            private,
        }
    }

    /// The reply that refuses.
    pub fn rejection<'a>(&self, policy: &Policy, private: &'a [u8]) -> Frame<'a> {
        Frame {
            kind: frame::Kind::Reply,
            revision: self.revision,
            markers: false,
            crc: false,
            reject: true,
            enhanced: self.depths.map(|depths| enhanced(depths, policy.rtr)),
            private,
        }
    }
}
