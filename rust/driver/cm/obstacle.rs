// SPDX-License-Identifier: GPL-2.0

//! What keeps a connection from getting its path or its atid, in more detail than an errno has.

use abstractions::{
    compat::errors::EHOSTUNREACH,
    net::DeviceName, //
};
use iwarp::Pool;
use kernel::{
    alloc::AllocError,
    fmt,
    prelude::*, //
};

#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// The routing tables have no way to the peer.
    NoRoute,
    /// The route leaves by this device, which is neither a port of the adapter nor a VLAN on one.
    ForeignRoute(DeviceName),
    NoRoom(Pool),
    Other(Error),
}

impl Obstacle {
    pub(super) fn errno(self) -> Error {
        match self {
            Self::NoRoute | Self::ForeignRoute(_) => EHOSTUNREACH,
            Self::NoRoom(_) => ENOMEM,
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        // Only the look-up of a route fails so.
        if error == EHOSTUNREACH {
            Self::NoRoute
        } else {
            Self::Other(error)
        }
    }
}

impl From<AllocError> for Obstacle {
    fn from(error: AllocError) -> Self {
        Self::Other(error.into())
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRoute => f.write_str("there is no route"),
            Self::ForeignRoute(device) => f.write_fmt(fmt!(
                "the route leaves by {}, which is no port of this adapter",
                device.as_c_str()
            )),
            Self::NoRoom(pool) => f.write_fmt(fmt!("the pool {} has no room", pool.name())),
            Self::Other(error) => f.write_fmt(fmt!("{error:?}")),
        }
    }
}
