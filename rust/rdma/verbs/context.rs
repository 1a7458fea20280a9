// SPDX-License-Identifier: GPL-2.0

//! User contexts: one for each time that a process opens the device.

use crate::{
    types::{
        Objects,
        Unsupported, //
    },
    user::Udata, //
};
use abstractions::compat::errors::EOPNOTSUPP;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The driver's part of a user context. It is dropped after all objects of the context.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use rdma::{context::UserContext, user::Udata, Objects};
/// struct Context;
///
/// impl<D: Objects> UserContext<D> for Context {
///     fn create(_: &Arc<D>, mut udata: Udata<'_>) -> Result<Self> {
///         const FEATURES: u32 = 1;
///         udata.respond(&FEATURES).map(|()| Self)
///     }
/// }
/// ```
pub trait UserContext<D: Objects>: Send + Sync + Sized {
    /// False only for [`Unsupported`].
    #[doc(hidden)]
    const SUPPORTED: bool = true;

    /// Creates a context.
    fn create(device: &Arc<D>, udata: Udata<'_>) -> Result<Self>;
}

impl<D: Objects> UserContext<D> for Unsupported {
    const SUPPORTED: bool = false;

    fn create(_: &Arc<D>, _: Udata<'_>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }
}
