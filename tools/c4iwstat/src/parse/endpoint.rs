// SPDX-License-Identifier: GPL-2.0

//! A row of `eps`. Older kernels have no `conn_na` and `abort_na`, and the oldest no mapped ports.

use super::value;
use crate::{
    names::{self, Bits},
    report::{Address, Endpoint, Role},
};
use anyhow::{Context, Result, ensure};
use std::{iter::Peekable, str::FromStr, str::SplitWhitespace};

struct Words<'a>(Peekable<SplitWhitespace<'a>>);

impl<'a> Words<'a> {
    fn at(&mut self, name: &str) -> bool {
        self.0.peek() == Some(&name)
    }

    fn next(&mut self, what: &str) -> Result<&'a str> {
        let word = self.0.next();
        word.with_context(|| format!("the row ends before {what}"))
    }

    /// The word after `name`, which must come next.
    fn after(&mut self, name: &str) -> Result<&'a str> {
        let found = self.next(name)?;
        ensure!(found == name, "expected {name}, found {found:?}");
        self.next(&format!("what follows {name}"))
    }

    fn number<T: FromStr>(&mut self, name: &str) -> Result<T> {
        value(name, self.after(name)?)
    }

    fn bits(&mut self, name: &str, table: &'static [(u32, &str)]) -> Result<Bits> {
        let text = self.after(name)?;
        let digits = text.strip_prefix("0x");
        let bits = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let bits = bits.with_context(|| format!("{name} cannot be {text:?}"))?;
        Ok(Bits(bits, table))
    }
}

/// `IP:port` or `IP:port/mapped port`, with no brackets around an IPv6 address.
fn address(text: &str) -> Result<Address> {
    let parts = text.rsplit_once(':');
    let (ip, ports) = parts.with_context(|| format!("{text:?} is not an address and a port"))?;
    let (port, mapped_port) = ports.split_once('/').unwrap_or((ports, ports));
    Ok(Address {
        ip: value("an address", ip)?,
        port: value("a port", port)?,
        mapped_port: value("a port", mapped_port)?,
    })
}

fn connection(words: &mut Words) -> Result<(Address, Role)> {
    let history = words.bits("history", names::HISTORY)?;
    let hwtid = words.number("hwtid")?;
    let atid = words.number("atid")?;
    let (conn_na, abort_na) = if words.at("conn_na") {
        (words.number("conn_na")?, words.number("abort_na")?)
    } else {
        (0, 0)
    };
    let local = words.next("the addresses")?;
    let peer = words.after("<->")?;
    ensure!(
        local.contains('/') == peer.contains('/'),
        "only one address has a mapped port"
    );
    let role = Role::Connection {
        peer: address(peer)?,
        history,
        hwtid,
        atid,
        conn_na,
        abort_na,
    };
    Ok((address(local)?, role))
}

fn listener(words: &mut Words) -> Result<(Address, Role)> {
    let stid = words.number("stid")?;
    let backlog = words.number("backlog")?;
    let local = address(words.next("the address")?)?;
    Ok((local, Role::Listener { stid, backlog }))
}

pub fn parse(line: &str) -> Result<Endpoint> {
    let mut words = Words(line.split_whitespace().peekable());
    let ep = words.after("ep")?.to_owned();
    words.after("cm_id")?;
    let connects = words.at("qp");
    if connects {
        words.after("qp")?;
    }
    let state = names::state(words.number("state")?);
    let flags = words.bits("flags", names::FLAGS)?;
    let (local, role) = if connects { connection } else { listener }(&mut words)?;
    ensure!(words.0.next().is_none(), "the row goes on after its end");
    Ok(Endpoint {
        ep,
        state,
        local,
        flags,
        role,
        host: None,
        owner: None,
        shared_with: Vec::new(),
    })
}
