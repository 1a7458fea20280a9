// SPDX-License-Identifier: GPL-2.0

//! A row of `failures`: `key=value` words. Unknown keys are passed over, so that more can come.

use super::{time, value};
use crate::{
    names,
    report::{Address, Failure, Kind},
};
use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use std::{collections::HashMap, net::SocketAddr, str::FromStr};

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

pub fn parse(line: &str) -> Result<Failure> {
    let fields = Fields::of(line)?;
    let errno = fields.get("errno")?;
    let kind = fields
        .0
        .get("kind")
        .map(|&text| Kind::from_str(text, false).map_err(|_| anyhow!("kind cannot be {text:?}")));
    let device = fields.0.get("device").filter(|&&name| name != "-");
    Ok(Failure {
        time: time(fields.text("time")?)?,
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
        device: device.map(ToString::to_string),
        kind: kind.transpose()?,
        host: None,
    })
}
