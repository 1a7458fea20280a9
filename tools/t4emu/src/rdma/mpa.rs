// SPDX-License-Identifier: GPL-2.0

//! MPA framing: lengths, padding, markers and CRCs (RFC 5044).

use super::cqe::status;
use super::{Outcome, ensure};
use crate::bytes::Fields;

const MARKER_INTERVAL: usize = 512;
/// Markers, CRCs and the unit of padding all have this size.
const WORD: usize = 4;
const LENGTH: usize = 2;

/// One direction of a stream.
pub struct Framing {
    crc: bool,
    markers: bool,
    /// Bytes since the first FPDU began.
    position: usize,
}

impl Framing {
    pub fn new(crc: bool, markers: bool) -> Self {
        Self {
            crc,
            markers,
            position: 0,
        }
    }

    /// The longest ULPDU whose FPDU fits in a segment of `mss` bytes.
    pub fn capacity(&self, mss: usize) -> usize {
        let markers = if self.markers {
            mss.div_ceil(MARKER_INTERVAL)
        } else {
            0
        };
        (mss / WORD).saturating_sub(markers + 1).max(16) * WORD - LENGTH
    }

    fn marker_at(&self, offset: usize) -> bool {
        self.markers && (self.position + offset) % MARKER_INTERVAL == 0
    }

    /// The offset of the next FPDU's length field, which a marker may precede.
    fn start(&self) -> usize {
        if self.marker_at(0) { WORD } else { 0 }
    }

    fn marker(&self, offset: usize) -> [u8; WORD] {
        (offset.saturating_sub(self.start()) as u32).to_be_bytes()
    }

    /// The size of the next FPDU, if its ULPDU has `len` bytes.
    fn size(&self, len: usize) -> usize {
        let words = (LENGTH + len).div_ceil(WORD) + 1;
        if !self.markers {
            return words * WORD;
        }
        (0..words).fold(0, |size, _| {
            size + if self.marker_at(size) { 2 * WORD } else { WORD }
        })
    }

    pub fn frame(&mut self, ulpdu: &[u8]) -> Vec<u8> {
        let mut fpdu = Vec::with_capacity(self.size(ulpdu.len()));
        fpdu.extend((ulpdu.len() as u16).to_be_bytes());
        fpdu.extend_from_slice(ulpdu);
        fpdu.resize(fpdu.len().next_multiple_of(WORD) + WORD, 0);
        if self.markers {
            fpdu = self.insert_markers(&fpdu);
        }
        if self.crc {
            let (covered, crc) = fpdu.split_last_chunk_mut().expect("it ends in a CRC");
            *crc = crc32c::crc32c(covered).to_le_bytes();
        }
        self.position += fpdu.len();
        fpdu
    }

    fn insert_markers(&self, plain: &[u8]) -> Vec<u8> {
        let mut marked = Vec::new();
        for word in plain.chunks(WORD) {
            if self.marker_at(marked.len()) {
                marked.extend(self.marker(marked.len()));
            }
            marked.extend_from_slice(word);
        }
        marked
    }

    /// Takes the next FPDU off the front of `stream` if all of it is there, and returns its ULPDU.
    pub fn unframe(&mut self, stream: &mut &[u8]) -> Outcome<Option<Vec<u8>>> {
        let len = usize::from(stream.be16(self.start()));
        let Some((fpdu, rest)) = stream.split_at_checked(self.size(len)) else {
            return Ok(None);
        };
        let (covered, crc) = fpdu.split_at(fpdu.len() - WORD);
        ensure(
            !self.crc || crc == crc32c::crc32c(covered).to_le_bytes(),
            status::CRC,
        )?;

        let ulpdu = if self.markers {
            self.remove_markers(covered)?[LENGTH..][..len].to_vec()
        } else {
            covered[LENGTH..][..len].to_vec()
        };
        self.position += fpdu.len();
        *stream = rest;
        Ok(Some(ulpdu))
    }

    fn remove_markers(&self, marked: &[u8]) -> Outcome<Vec<u8>> {
        let mut plain = Vec::with_capacity(marked.len());
        for (offset, word) in (0..).step_by(WORD).zip(marked.chunks(WORD)) {
            if self.marker_at(offset) {
                ensure(word[2..] == self.marker(offset)[2..], status::MARKER)?;
            } else {
                plain.extend_from_slice(word);
            }
        }
        Ok(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::Framing;
    use crate::rdma::Fault;
    use crate::rdma::cqe::status;

    /// A Send of 24 zeros.
    fn send(msn: u8) -> [u8; 42] {
        let mut ulpdu = [0; 42];
        ulpdu[0] = 0x41;
        ulpdu[1] = 0x43;
        ulpdu[13] = msn;
        ulpdu
    }

    #[test]
    fn matches_the_examples_of_rfc_5044() {
        let first = Framing::new(true, true).frame(&send(1));
        assert_eq!(first[..6], [0, 0, 0, 0, 0, 42]);
        assert_eq!(first[48..], [0x52, 0x23, 0x99, 0x83]);

        let second = Framing {
            position: 0x1ec,
            ..Framing::new(true, true)
        }
        .frame(&send(2));
        assert_eq!(second[20..24], [0, 0, 0, 0x14]);
        assert_eq!(second[48..], [0x84, 0x92, 0x58, 0x98]);
    }

    #[test]
    fn every_length_survives_and_is_awaited_whole() {
        for markers in [false, true] {
            let mut out = Framing::new(true, markers);
            let mut back = Framing::new(true, markers);
            for len in 0..=out.capacity(1460) {
                let ulpdu: Vec<u8> = (0..len).map(|index| (index * 7 + len) as u8).collect();
                let fpdu = out.frame(&ulpdu);
                assert!(fpdu.len() <= 1460);
                for cut in [0, 1, 5, fpdu.len() - 1] {
                    assert_eq!(back.unframe(&mut &fpdu[..cut]), Ok(None));
                }
                let mut stream = fpdu.as_slice();
                assert_eq!(back.unframe(&mut stream), Ok(Some(ulpdu)));
                assert!(stream.is_empty());
            }
        }
    }

    #[test]
    fn damage_is_named() {
        for (crc, at, status) in [(true, 100, status::CRC), (false, 515, status::MARKER)] {
            let mut fpdu = Framing::new(crc, true).frame(&[7; 600]);
            fpdu[at] ^= 4;
            let outcome = Framing::new(crc, true).unframe(&mut fpdu.as_slice());
            assert_eq!(outcome, Err(Fault::Status(status)));
        }
    }
}
