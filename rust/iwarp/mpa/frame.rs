// SPDX-License-Identifier: GPL-2.0

//! Request and reply frames: their layout, and their reassembly from a TCP stream.

use crate::{
    Error,
    Result, //
};
use core::{
    fmt,
    hash::{
        Hash,
        Hasher, //
    }, //
};

const KEY_LEN: usize = 16;
const HEADER_LEN: usize = KEY_LEN + 4;
const ENHANCED_LEN: usize = 4;
/// The most that may follow the header, the enhanced header included.
const MAX_BODY: usize = 256;
/// The most private data that the RDMA core can carry, whose length is a byte.
const MAX_PRIVATE: usize = u8::MAX as usize;

/// The length of the longest frame.
pub const MAX_FRAME: usize = HEADER_LEN + MAX_BODY;

const FLAG_MARKERS: u8 = 0x80;
const FLAG_CRC: u8 = 0x40;
const FLAG_REJECT: u8 = 0x20;
const FLAG_ENHANCED: u8 = 0x10;

const IRD_PEER_TO_PEER: u16 = 0x8000;
const ORD_WRITE_RTR: u16 = 0x8000;
const ORD_READ_RTR: u16 = 0x4000;
const DEPTH_MASK: u16 = 0x3fff;

/// The first revision that can carry the enhanced header.
pub(super) const ENHANCED_REVISION: u8 = 2;

/// Whether a frame is the MPA request or the MPA reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// From the side that connected.
    Request,
    /// From the side that listened.
    Reply,
}

impl Kind {
    fn key(self) -> &'static [u8; KEY_LEN] {
        match self {
            Self::Request => b"MPA ID Req Frame",
            Self::Reply => b"MPA ID Rep Frame",
        }
    }
}

/// How many RDMA reads may be outstanding in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Depths {
    /// The incoming reads that this end serves at a time.
    pub ird: u16,
    /// The outgoing reads that this end issues at a time.
    pub ord: u16,
}

impl Depths {
    /// The same limits as the other end sees them.
    pub fn mirrored(self) -> Self {
        Self {
            ird: self.ord,
            ord: self.ird,
        }
    }
}

/// The enhanced header, which leads the private data of a revision 2 frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Enhanced {
    /// The sender's read depths, of 14 bits each.
    pub depths: Depths,
    /// Either side may send first, once the initiator has said that it is ready to receive.
    pub peer_to_peer: bool,
    /// The ready-to-receive message may be an empty RDMA write.
    pub write_rtr: bool,
    /// The ready-to-receive message may be an empty RDMA read.
    pub read_rtr: bool,
}

/// Returns `bit` if `set`, and otherwise zero.
fn flag<T: Default>(set: bool, bit: T) -> T {
    if set {
        bit
    } else {
        T::default()
    }
}

impl Enhanced {
    fn parse([a, b, c, d]: [u8; ENHANCED_LEN]) -> Self {
        let ird = u16::from_be_bytes([a, b]);
        let ord = u16::from_be_bytes([c, d]);
        Self {
            depths: Depths {
                ird: ird & DEPTH_MASK,
                ord: ord & DEPTH_MASK,
            },
            peer_to_peer: ird & IRD_PEER_TO_PEER != 0,
            write_rtr: ord & ORD_WRITE_RTR != 0,
            read_rtr: ord & ORD_READ_RTR != 0,
        }
    }

    fn encode(self) -> [u8; ENHANCED_LEN] {
        let ird = self.depths.ird.min(DEPTH_MASK) | flag(self.peer_to_peer, IRD_PEER_TO_PEER);
        let ord = self.depths.ord.min(DEPTH_MASK)
            | flag(self.write_rtr, ORD_WRITE_RTR)
            | flag(self.read_rtr, ORD_READ_RTR);
        let [a, b] = ird.to_be_bytes();
        let [c, d] = ord.to_be_bytes();
        [a, b, c, d]
    }
}

/// A request or a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    /// Request or reply.
    pub kind: Kind,
    /// The MPA revision.
    pub revision: u8,
    /// The sender wants markers in what it receives.
    pub markers: bool,
    /// The sender wants CRCs.
    pub crc: bool,
    /// The reply refuses the connection.
    pub reject: bool,
    /// The enhanced header, if there is one.
    pub enhanced: Option<Enhanced>,
    /// The consumer's data, without the enhanced header.
    pub private: &'a [u8],
}

/// What a request asks for. It displays as a list with commas, as does [`Terms`](super::Terms).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    revision: u8,
    markers: bool,
    crc: bool,
    enhanced: Option<Enhanced>,
}

/// Appends each word whose condition holds to a list.
pub(super) fn list(f: &mut fmt::Formatter<'_>, words: &[(bool, &str)]) -> fmt::Result {
    let mut words = words.iter().filter(|(holds, _)| *holds);
    words.try_for_each(|(_, word)| write!(f, ",{word}"))
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rev:{}", self.revision)?;
        if let Some(header) = &self.enhanced {
            write!(f, ",ird:{},ord:{}", header.depths.ird, header.depths.ord)?;
            list(
                f,
                &[
                    (header.read_rtr, "rtr:read"),
                    (header.write_rtr, "rtr:write"),
                ],
            )?;
        }
        list(f, &[(self.crc, "crc"), (self.markers, "markers")])
    }
}

impl Frame<'_> {
    /// The frame without its private data.
    pub fn proposal(&self) -> Proposal {
        Proposal {
            revision: self.revision,
            markers: self.markers,
            crc: self.crc,
            enhanced: self.enhanced,
        }
    }

    /// The most private data that fits a frame with or without the enhanced header.
    pub const fn max_private(enhanced: bool) -> usize {
        if enhanced {
            MAX_BODY - ENHANCED_LEN
        } else {
            MAX_PRIVATE
        }
    }

    /// Lays the frame out for the wire, unless it has too much private data.
    pub fn encode(&self) -> Result<Encoded> {
        if self.private.len() > Self::max_private(self.enhanced.is_some()) {
            return Err(Error::Invalid);
        }
        let enhanced = self.enhanced.map(Enhanced::encode);
        let enhanced = enhanced.as_ref().map_or(&[][..], |bytes| bytes);
        let body = enhanced.len().saturating_add(self.private.len());
        let body = u16::try_from(body).map_err(|_| Error::Invalid)?;
        let flags = flag(self.markers, FLAG_MARKERS)
            | flag(self.crc, FLAG_CRC)
            | flag(self.reject, FLAG_REJECT)
            | flag(self.enhanced.is_some(), FLAG_ENHANCED);

        let mut out = Bytes::default();
        out.push(self.kind.key())?;
        out.push(&[flags, self.revision])?;
        out.push(&body.to_be_bytes())?;
        out.push(enhanced)?;
        out.push(self.private)?;
        Ok(out)
    }
}

/// Up to `N` bytes, held in place.
#[derive(Clone)]
pub struct Bytes<const N: usize> {
    len: usize,
    bytes: [u8; N],
}

/// A frame as it goes on the wire.
pub type Encoded = Bytes<MAX_FRAME>;

/// A consumer's private data, kept until its frame can be sent.
pub type PrivateData = Bytes<MAX_PRIVATE>;

impl<const N: usize> Bytes<N> {
    /// Appends all of `more`, or nothing if it does not fit.
    pub fn push(&mut self, more: &[u8]) -> Result {
        let end = self.len.checked_add(more.len()).ok_or(Error::Invalid)?;
        let room = self.bytes.get_mut(self.len..end).ok_or(Error::Invalid)?;
        room.copy_from_slice(more);
        self.len = end;
        Ok(())
    }

    /// Forgets the contents.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The contents.
    pub fn as_slice(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Self {
            len: 0,
            bytes: [0; N],
        }
    }
}

impl<const N: usize> fmt::Debug for Bytes<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl<const N: usize> Hash for Bytes<N> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_slice().hash(hasher);
    }
}

/// How a peer's frame breaks the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Malformed {
    /// It does not start with the expected key.
    Key,
    /// Its revision is later than ours.
    Revision,
    /// It has more private data than can be delivered.
    TooLong,
    /// It announces an enhanced header and has no room for one.
    TooShort,
    /// Bytes follow it, though the peer must now wait for us.
    Trailing,
}

impl Malformed {
    /// The fault as one word.
    pub fn name(self) -> &'static core::ffi::CStr {
        match self {
            Self::Key => c"MPA_WRONG_KEY",
            Self::Revision => c"MPA_WRONG_REVISION",
            Self::TooLong => c"MPA_TOO_LONG",
            Self::TooShort => c"MPA_TOO_SHORT",
            Self::Trailing => c"MPA_TRAILING_BYTES",
        }
    }
}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Protocol
    }
}

type Parsed<'a> = core::result::Result<Option<Frame<'a>>, Malformed>;

/// Collects one frame from however many pieces TCP delivers.
#[derive(Clone, Debug, Default, Hash)]
pub struct Reassembler {
    received: Encoded,
    overflowed: bool,
}

impl Reassembler {
    /// Starts on a new stream.
    pub fn reset(&mut self) {
        self.received.clear();
        self.overflowed = false;
    }

    /// Takes the next piece of the stream.
    pub fn push(&mut self, piece: &[u8]) {
        let room = MAX_FRAME.saturating_sub(self.received.len);
        let (fits, excess) = piece.split_at_checked(room).unwrap_or((piece, &[]));
        self.overflowed |= self.received.push(fits).is_err() || !excess.is_empty();
    }

    /// Returns the frame, or `None` while it is valid so far but incomplete.
    ///
    /// The verdict depends only on the bytes, not on how they were split.
    pub fn frame(&self, kind: Kind, max_revision: u8) -> Parsed<'_> {
        let Some((header, body)) = self.received.as_slice().split_first_chunk() else {
            return Ok(None);
        };
        let [key @ .., flags, revision, len_high, len_low]: &[u8; HEADER_LEN] = header;
        if key != kind.key() {
            return Err(Malformed::Key);
        }
        if *revision > max_revision {
            return Err(Malformed::Revision);
        }

        // Earlier revisions reserve the flag, and a receiver ignores reserved bits.
        let is_enhanced = *revision >= ENHANCED_REVISION && flags & FLAG_ENHANCED != 0;
        let len = usize::from(u16::from_be_bytes([*len_high, *len_low]));
        let private_len = len.checked_sub(flag(is_enhanced, ENHANCED_LEN));
        if private_len.ok_or(Malformed::TooShort)? > Frame::max_private(is_enhanced) {
            return Err(Malformed::TooLong);
        }
        if body.len() > len || self.overflowed {
            return Err(Malformed::Trailing);
        }
        if body.len() < len {
            return Ok(None);
        }

        let (enhanced, private) = match body.split_first_chunk() {
            Some((bytes, rest)) if is_enhanced => (Some(Enhanced::parse(*bytes)), rest),
            _ => (None, body),
        };
        Ok(Some(Frame {
            kind,
            revision: *revision,
            markers: flags & FLAG_MARKERS != 0,
            crc: flags & FLAG_CRC != 0,
            reject: flags & FLAG_REJECT != 0,
            enhanced,
            private,
        }))
    }
}
