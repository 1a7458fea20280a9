// SPDX-License-Identifier: GPL-2.0

//! Differences that are meant. An allowance turns what the left side sent into what the right side
//! must send instead.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

use crate::flow::{Flow, Request, Value};

/// A rule of the form `MESSAGE [FIELD=NUMBER...] -> OUTCOME`.
#[derive(Clone, Debug)]
pub struct Allowance {
    text: String,
    message: String,
    conditions: Vec<(String, Value)>,
    outcome: Outcome,
    uses: usize,
}

#[derive(Clone, Debug)]
enum Outcome {
    /// `FIELD=NUMBER` or `FIELD=*`, once or more: the right side has these values instead.
    Changed(Vec<(String, Value)>),
    /// `nothing`: the right side does not send it.
    Nothing,
    /// `ignored`: such requests are left out on both sides.
    Ignored,
}

impl Allowance {
    /// Returns how many requests of the left side it has applied to so far.
    pub fn uses(&self) -> usize {
        self.uses
    }

    fn covers(&self, request: &Request) -> bool {
        let holds = |(label, value): &(String, Value)| {
            let mut values = request.values.iter();
            values.any(|other| other.0 == *label && other.1 == *value)
        };
        request.name == self.message && self.conditions.iter().all(holds)
    }

    pub(crate) fn apply(&mut self, left: &mut Vec<Flow>, right: &mut Vec<Flow>) {
        let requests = left.iter().flat_map(|flow| &flow.requests);
        self.uses += requests.filter(|request| self.covers(request)).count();
        match &self.outcome {
            Outcome::Changed(changes) => {
                let requests = left.iter_mut().flat_map(|flow| &mut flow.requests);
                for request in requests.filter(|request| self.covers(request)) {
                    for (label, value) in changes {
                        request.set(label, value.clone());
                    }
                }
            }
            Outcome::Nothing => self.remove(left),
            Outcome::Ignored => {
                self.remove(left);
                self.remove(right);
            }
        }
    }

    fn remove(&self, flows: &mut Vec<Flow>) {
        flows.retain_mut(|flow| {
            flow.requests.retain(|request| !self.covers(request));
            !flow.requests.is_empty()
        });
    }
}

fn assignment(word: &str) -> Result<(String, Value)> {
    let (label, text) = word
        .split_once('=')
        .with_context(|| format!("{word} is not FIELD=VALUE"))?;
    if text == "*" {
        return Ok((label.into(), Value::Any));
    }
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let number = number.with_context(|| format!("the value of {label} is not a number"))?;
    Ok((label.into(), Value::Number(number)))
}

impl FromStr for Allowance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (pattern, outcome) = text.split_once("->").context("the -> is missing")?;
        let mut pattern = pattern.split_whitespace();
        let message = pattern.next().context("no message comes before the ->")?;
        let conditions = pattern.map(assignment).collect::<Result<Vec<_>>>()?;
        let exact = conditions.iter().all(|(_, value)| *value != Value::Any);
        ensure!(exact, "a * can come only after the ->");
        let outcome = match outcome.trim() {
            "" => bail!("nothing comes after the ->"),
            "nothing" => Outcome::Nothing,
            "ignored" => Outcome::Ignored,
            changes => {
                let changes = changes.split_whitespace().map(assignment);
                Outcome::Changed(changes.collect::<Result<_>>()?)
            }
        };
        Ok(Self {
            text: text.into(),
            message: message.into(),
            conditions,
            outcome,
            uses: 0,
        })
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
