// SPDX-License-Identifier: GPL-2.0

//! Protection domains. They are created and dropped in process context.

use crate::{
    types::Objects,
    user::User, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The driver's part of a protection domain. It is dropped after all objects in the domain.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use rdma::{pd::ProtectionDomain, user::User, Objects};
/// struct Pd {
///     privileged: bool,
/// }
///
/// impl<D: Objects> ProtectionDomain<D> for Pd {
///     fn create(_: &Arc<D>, user: Option<User<'_, D::Context>>) -> Result<Self> {
///         Ok(Self { privileged: user.is_none() })
///     }
/// }
/// ```
pub trait ProtectionDomain<D: Objects>: Send + Sync + Sized {
    /// Creates a domain for `user`, or for a consumer in the kernel.
    fn create(device: &Arc<D>, user: Option<User<'_, D::Context>>) -> Result<Self>;
}
