// SPDX-License-Identifier: GPL-2.0

//! Sorts a span's requests into flows: one for each queue and object.
//!
//! Order means something within a flow. Between flows it depends on scheduling.

mod reader;

use std::borrow::Cow;
use std::collections::HashMap;

use crate::decode::is_l2_write;
use crate::ids::Object;
use crate::{Masks, Span};

/// What is compared of a field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    /// Must be the same on both sides.
    Number(u64),
    /// Must be the same on both sides, but is text: it is too wide for a number, or is none.
    Exact(String),
    /// Must be the same object, whatever its number.
    Id(Object),
    /// An allowance lets the other side have any value.
    Any,
}

impl Value {
    /// Whether the right side may have `other` where the left has this. Objects are not renamed.
    pub(crate) fn admits(&self, other: &Self) -> bool {
        self == other || *self == Self::Any
    }
}

/// The values of a request, by label.
pub(crate) type Values = Vec<(Cow<'static, str>, Value)>;

/// A request as it is compared.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) line: usize,
    pub(crate) name: &'static str,
    pub(crate) values: Values,
}

impl Request {
    /// Replaces the first value that has this label, if there is one.
    pub(crate) fn set(&mut self, label: &str, value: Value) {
        if let Some(entry) = self.values.iter_mut().find(|entry| entry.0 == label) {
            entry.1 = value;
        }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.values.iter().filter_map(|(_, value)| match value {
            Value::Id(object) => Some(*object),
            Value::Number(_) | Value::Exact(_) | Value::Any => None,
        })
    }
}

/// The requests about one object on one queue.
#[derive(Debug)]
pub(crate) struct Flow {
    pub(crate) queue: String,
    pub(crate) subject: Option<Object>,
    pub(crate) requests: Vec<Request>,
}

impl Flow {
    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.requests.iter().flat_map(Request::objects)
    }
}

/// The flows of a span, in the order in which they began.
#[derive(Default)]
struct Flows {
    list: Vec<Flow>,
    index: HashMap<(String, Option<Object>), usize>,
}

impl Flows {
    fn push(&mut self, queue: String, subject: Option<Object>, request: Request) {
        let key = (queue.clone(), subject);
        let index = *self.index.entry(key).or_insert_with(|| {
            self.list.push(Flow {
                queue,
                subject,
                requests: Vec::new(),
            });
            self.list.len() - 1
        });
        self.list[index].requests.push(request);
    }
}

pub(crate) fn flows(span: Span<'_>, masks: &Masks) -> Vec<Flow> {
    let mut reader = reader::Reader::new(span.profile, masks);
    let l2_writes = span
        .before
        .iter()
        .filter(|r| is_l2_write(r.queue, &r.bytes));
    for record in l2_writes.chain(span.records) {
        reader.read(record);
    }
    reader.into_flows()
}
