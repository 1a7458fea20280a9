// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of an endpoint's mailbox, under an adapter that repeats itself.

use super::mailbox::{Mail, Mailbox, Note, STREAM};
use core::iter;
use kernel::prelude::*;

/// Far more than a mailbox holds.
const FLOOD: usize = 100;

#[kunit_tests(iw_cxgb4_mailbox)]
mod tests {
    use super::*;

    #[test]
    fn repeats_do_not_crowd_out_an_answer() {
        let mut mailbox = Mailbox::new();
        for note in [Note::Sent, Note::PeerClosed, Note::CloseAcknowledged] {
            let taken = (0..FLOOD).filter(|_| mailbox.post(note)).count();
            assert!((1..FLOOD).contains(&taken));
        }
        assert!(mailbox.post(Note::AbortAcknowledged(7)));

        let last = iter::from_fn(|| mailbox.take()).last();
        assert!(matches!(last, Some(Mail::Note(Note::AbortAcknowledged(7)))));
    }

    #[test]
    fn a_stream_in_many_pieces_arrives_whole() {
        let (mut mailbox, mut buffer) = (Mailbox::new(), [0; STREAM]);
        let mut sent = (0..=u8::MAX).take(FLOOD);
        assert!(sent.clone().all(|byte| mailbox.post_data(&[byte], 1)));

        while let Some(Mail::Note(Note::Data(len))) = mailbox.take() {
            let piece = mailbox.take_data(len, &mut buffer);
            assert!(piece.iter().all(|byte| sent.next() == Some(*byte)));
        }
        assert_eq!(sent.next(), None);
    }
}
