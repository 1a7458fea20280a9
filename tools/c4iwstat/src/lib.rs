// SPDX-License-Identifier: GPL-2.0

//! `c4iwstat`: reads iw_cxgb4's files, live or saved, and spells them out.
//!
//! It is a library only so that the fuzzers can call its readers.

#![forbid(unsafe_code)]

mod archive;
mod check;
mod cli;
mod dump;
mod fallback;
mod files;
mod filter;
mod host;
mod live;
mod metrics;
mod names;
mod parse;
mod program;
mod rates;
mod report;
mod saved;
mod sharing;
mod show;

pub use metrics::text as show_metrics;
pub use program::run;
pub use report::View;
pub use saved::read as read_saved;
pub use show::reports as show_reports;
