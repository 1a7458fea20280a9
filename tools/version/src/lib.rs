// SPDX-License-Identifier: GPL-2.0

//! The version that the programs share with the module and the package.

#![forbid(unsafe_code)]

/// What `scripts/version` printed for this build, such as `1.2.3` or `1.2.3+45.g6789abc`.
pub static VERSION: &str = env!("C4IW_VERSION");

/// `version` without the commit that a build from a clone adds.
pub fn release(version: &str) -> &str {
    version.split_once('+').map_or(version, |parts| parts.0)
}
