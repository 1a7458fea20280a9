// SPDX-License-Identifier: GPL-2.0

//! Chooses endpoints and failures.

use crate::{
    names,
    report::{Address, Kind, Report},
};
use clap::{Args, builder::PossibleValuesParser};
use std::net::IpAddr;

/// A row must match every option that is given, and any one of that option's values.
#[derive(Args)]
#[command(next_help_heading = "Filters (each takes a list with commas)")]
pub struct Filter {
    /// Only endpoints in this state, or failures that happened in it; a name or a number
    #[arg(short, long, global = true, value_delimiter = ',', value_parser = state)]
    state: Vec<String>,

    /// Only those with this IP address at either end
    #[arg(short, long, global = true, value_delimiter = ',')]
    address: Vec<IpAddr>,

    /// Only those with this port, mapped or not, at either end
    #[arg(short, long, global = true, value_delimiter = ',')]
    port: Vec<u16>,

    /// Only failures with this cause
    #[arg(short, long, global = true, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(names::CAUSES.map(|(name, _)| name)))]
    cause: Vec<String>,

    /// Only failures of this kind
    #[arg(short, long, global = true, value_delimiter = ',')]
    kind: Vec<Kind>,
}

fn state(text: &str) -> Result<String, String> {
    let name = text.parse().map_or(text.to_uppercase(), names::state);
    if names::STATES.contains(&name.as_str()) {
        Ok(name)
    } else {
        Err(format!("the states are {}", names::STATES.join(", ")))
    }
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.state.len() + self.address.len() + self.port.len() == 0 && !self.is_for_failures()
    }

    pub fn is_for_failures(&self) -> bool {
        self.cause.len() + self.kind.len() > 0
    }

    fn matches(&self, state: &str, local: Address, peer: Option<Address>) -> bool {
        let ends = || [Some(local), peer].into_iter().flatten();
        allows(&self.state, |wanted| wanted == state)
            && allows(&self.address, |&ip| ends().any(|end| end.ip == ip))
            && allows(&self.port, |&port| {
                ends().any(|end| end.port == port || end.mapped_port == port)
            })
    }

    pub fn apply(&self, report: &mut Report) {
        if let Some(rows) = &mut report.endpoints {
            rows.retain(|row| self.matches(&row.state, row.local, row.peer()));
        }
        if let Some(rows) = &mut report.failures {
            rows.retain(|row| {
                self.matches(&row.stage, row.local, Some(row.peer))
                    && allows(&self.cause, |cause| *cause == row.cause)
                    && allows(&self.kind, |&kind| kind == row.kind())
            });
        }
    }
}
