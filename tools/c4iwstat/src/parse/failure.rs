// SPDX-License-Identifier: GPL-2.0

//! A row of `failures`: `key=value` words. Unknown keys are passed over, so that more can come.

use super::value;
use crate::{
    names,
    report::{Address, Failure},
};
use anyhow::{Context, Result};
use std::{
    collections::HashMap,
    net::SocketAddr,
    str::FromStr,
    time::{Duration, UNIX_EPOCH},
};

/// The first second of the year 10000, which RFC 3339 cannot write.
const END_OF_TIME: u64 = 253_402_300_800;

struct Fields<'a>(HashMap<&'a str, &'a str>);

impl<'a> Fields<'a> {
    fn of(line: &'a str) -> Result<Self> {
        // The last value has spaces.
        let parts = line.split_once(" terminate=");
        let (words, terminate) = parts.context("the row ends before terminate")?;
        let mut fields = HashMap::from([("terminate", terminate)]);
        for word in words.split_whitespace() {
            let pair = word.split_once('=');
            let (key, text) = pair.with_context(|| format!("{word:?} is not key=value"))?;
            fields.insert(key, text);
        }
        Ok(Self(fields))
    }

    fn text(&self, key: &str) -> Result<&'a str> {
        let text = self.0.get(key).copied();
        text.with_context(|| format!("the row has no {key}"))
    }

    fn get<T: FromStr>(&self, key: &str) -> Result<T> {
        value(key, self.text(key)?)
    }

    fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        match self.text(key)? {
            "-" => Ok(None),
            text => value(key, text).map(Some),
        }
    }

    fn address(&self, key: &str) -> Result<Address> {
        let address: SocketAddr = self.get(key)?;
        Ok(Address {
            ip: address.ip(),
            port: address.port(),
            mapped_port: address.port(),
        })
    }
}

/// From seconds since 1970, with six decimals.
fn time(text: &str) -> Option<String> {
    let (seconds, fraction) = text.split_once('.').filter(|parts| parts.1.len() == 6)?;
    let seconds = seconds.parse().ok().filter(|&s| s < END_OF_TIME)?;
    let since = Duration::from_secs(seconds) + Duration::from_micros(fraction.parse().ok()?);
    Some(humantime::format_rfc3339_micros(UNIX_EPOCH + since).to_string())
}

pub fn parse(line: &str) -> Result<Failure> {
    let fields = Fields::of(line)?;
    let (when, errno) = (fields.text("time")?, fields.get("errno")?);
    Ok(Failure {
        time: time(when).with_context(|| format!("time cannot be {when:?}"))?,
        ep: fields.get("ep")?,
        side: fields.get("side")?,
        local: fields.address("local")?,
        peer: fields.address("peer")?,
        stage: fields.get("stage")?,
        by: fields.get("by")?,
        cause: fields.get("cause")?,
        explanation: names::explanation(fields.text("cause")?),
        status: fields.optional("status")?,
        code: fields.optional("code")?,
        retries: fields.get("retries")?,
        errno,
        error: names::errno(errno),
        offered: fields.optional("offered")?,
        agreed: fields.optional("agreed")?,
        terminate: fields.optional("terminate")?,
    })
}
