// SPDX-License-Identifier: GPL-2.0

//! Delivers some short CPLs inside CPL_FW4_MSG or in a free-list buffer, as the profile asks.

use super::ingress::INLINE;
use super::{Delivery, Ingress, Role};
use crate::bytes::Fields;
use crate::cpl;
use crate::profile::{Profile, Share};

/// The room that CPL_FW4_MSG and the inner RSS header leave in an entry.
const WRAPPED: usize = INLINE - 16;

pub struct Packing {
    pub wraps: bool,
    pub buffered_replies: Share,
    /// How many messages there have been that could be wrapped, and that could be buffered.
    wrappable: u64,
    replies: u64,
}

/// Chooses every third message. An even period could always fall on the same end of a connection.
fn is_chosen(count: &mut u64) -> bool {
    *count += 1;
    *count % 3 == 0
}

impl Packing {
    pub fn new(profile: &Profile) -> Self {
        Self {
            wraps: false,
            buffered_replies: profile.buffered_replies,
            wrappable: 0,
            replies: 0,
        }
    }

    pub(super) fn pack(&mut self, queue: &Ingress, delivery: Delivery) -> Delivery {
        let Delivery::Inline(message) = &delivery else {
            return delivery;
        };
        let offload = queue.role == Role::Offload && queue.free_list.is_some();
        if message.byte(0) == cpl::FW6_MSG {
            let buffered = offload
                && match self.buffered_replies {
                    Share::None => false,
                    Share::Some => is_chosen(&mut self.replies),
                    Share::All => true,
                };
            if buffered {
                return Delivery::Buffered(message.array::<INLINE>(0).to_vec());
            }
        } else if self.wraps && message.len() <= WRAPPED {
            // On its own queues, cxgb4 unwraps only this one.
            let update = message.byte(0) == cpl::SGE_EGR_UPDATE;
            if update || offload && is_chosen(&mut self.wrappable) {
                return Delivery::Inline(cpl::wrapped(message));
            }
        }
        delivery
    }
}
