// SPDX-License-Identifier: GPL-2.0

//! Compares which forms of request two spans hold, whatever their order and number.
//!
//! A form is a request without what timing decides: which object it names, its place in a ring,
//! its payload, and a length but for its power of two.

use std::collections::HashSet;
use std::fmt;

use crate::Side;
use crate::flow::{Request, Value, Values};

/// The `timer` of a GTS write that returns CQEs without arming the CQ.
const CREDIT_ONLY: Value = Value::Number(7);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Form<'a> {
    queue: &'a str,
    name: &'static str,
    values: Values,
}

/// Compares the sets of forms of two spans.
///
/// Returns one line for each form that only one side has.
pub fn compare_forms(left: &Side, right: &Side) -> Vec<String> {
    let mut differences = Vec::new();
    if left.profile != right.profile {
        differences.push("the adapters differ".into());
    }
    let (left, right) = (forms(left), forms(right));
    for (form, line) in &left {
        if !right.iter().any(|(other, _)| form.admits(other)) {
            differences.push(format!("only on the left, first in line {line}: {form}"));
        }
    }
    for (form, line) in &right {
        if !left.iter().any(|(other, _)| other.admits(form)) {
            differences.push(format!("only on the right, first in line {line}: {form}"));
        }
    }
    differences
}

/// Returns each form once, with a line that has it.
fn forms(side: &Side) -> Vec<(Form<'_>, usize)> {
    let mut found = Vec::new();
    for flow in &side.flows {
        let requests = flow.requests.iter().filter(|r| !depends_on_backlog(r));
        found.extend(requests.map(|request| (Form::new(&flow.queue, request), request.line)));
    }
    found.sort_by_key(|(_, line)| *line);
    let mut seen = HashSet::new();
    found.retain(|(form, _)| seen.insert(form.clone()));
    found
}

/// A consumer returns CQEs without arming only if it has fallen far enough behind.
fn depends_on_backlog(request: &Request) -> bool {
    request.name == "GTS" && request.values.contains(&("timer".into(), CREDIT_ONLY))
}

/// Returns what a form keeps of a value.
fn generalise(label: &str, value: &Value) -> Option<Value> {
    match (label, value) {
        ("wrid_low" | "wrid_high" | "send_wrid" | "cidxinc", _) => None,
        ("key" | "stag_key", Value::Exact(_)) | ("va" | "data", _) => None,
        ("length" | "plen" | "len_lo", &Value::Number(length @ 1..)) => {
            Some(Value::Exact(format!("2^{}", length.ilog2())))
        }
        (_, Value::Id(object)) => Some(Value::Exact(format!("{:?}", object.kind).to_lowercase())),
        _ => Some(value.clone()),
    }
}

impl<'a> Form<'a> {
    fn new(queue: &'a str, request: &Request) -> Self {
        let values = request.values.iter();
        let kept =
            values.filter_map(|(label, value)| Some((label.clone(), generalise(label, value)?)));
        Self {
            queue,
            name: request.name,
            values: kept.collect(),
        }
    }

    fn admits(&self, other: &Self) -> bool {
        let mut both = self.values.iter().zip(&other.values);
        (self.queue, self.name, self.values.len()) == (other.queue, other.name, other.values.len())
            && both.all(|(left, right)| left.0 == right.0 && left.1.admits(&right.1))
    }
}

/// Leaves out the fields that are 0, as most are.
impl fmt::Display for Form<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.queue, self.name)?;
        let mut shown = self
            .values
            .iter()
            .filter(|(_, value)| *value != Value::Number(0));
        shown.try_for_each(|(label, value)| write!(f, " {label}={value}"))
    }
}
