// SPDX-License-Identifier: GPL-2.0

//! Delivers an endpoint's events to iw_cm, under the endpoint's lock.

use super::DriverHost;
use crate::{
    cm::{
        endpoint::{
            resources::KernelResources,
            PendingRequest, //
        },
        errno,
        listener::BacklogSlot,
        machine_error, //
    },
    hw::cookie::CookieKind, //
};
use iwarp::{
    endpoint::IwCm,
    mpa::Depths, //
};
use kernel::prelude::*;
use rdma::iwarp::{
    Accepting,
    Connected,
    Connecting,
    Disconnected,
    Peer, //
};

fn peer(depths: Depths, private: &[u8]) -> Peer<'_> {
    let Depths { ird, ord } = depths;
    Peer { ird, ord, private }
}

impl IwCm<KernelResources> for DriverHost<'_> {
    #[inline(never)]
    fn connect_request(
        &mut self,
        mut slot: BacklogSlot,
        depths: Depths,
        private: &[u8],
    ) -> iwarp::Result {
        let cookie = self
            .endpoint
            .cookie(CookieKind::Hwtid, self.books.info.hwtid);
        let offered = slot.offer(cookie, &self.endpoint.ends, &peer(depths, private));
        self.books.circumstances.backlog_full = offered.backlog_was_full && offered.result.is_err();
        if offered.result.is_ok() {
            self.books.pending_request = Some(PendingRequest {
                _slot: slot,
                backlog_was_full: offered.backlog_was_full,
            });
        }
        offered.result.map_err(machine_error)
    }

    #[inline(never)]
    fn connect_reply(
        &mut self,
        id: Connecting,
        depths: Depths,
        private: &[u8],
    ) -> Result<Connected, Connecting> {
        id.succeed(&self.endpoint.ends, &peer(depths, private))
    }

    #[inline(never)]
    fn connect_failed(&mut self, id: Connecting, error: iwarp::Error, private: &[u8]) {
        let rejection = peer(Depths::default(), private);
        id.fail(errno(error), &self.endpoint.ends, Some(&rejection));
    }

    fn established(&mut self, id: Accepting, peer: Depths) -> Connected {
        id.succeed(peer.ird, peer.ord)
    }

    fn accept_failed(&mut self, id: Accepting, error: iwarp::Error) {
        id.fail(errno(error));
    }

    fn disconnect(&mut self, id: Connected) -> Disconnected {
        id.disconnect()
    }

    fn skip_disconnect(&mut self, id: Connected) -> Disconnected {
        id.skip_disconnect()
    }

    fn close(&mut self, id: Disconnected, result: iwarp::Result) {
        id.close(result.map_err(errno));
    }
}
