// SPDX-License-Identifier: GPL-2.0

//! Pairs the flows of two spans under one renaming of their objects.
//!
//! Two spans are equal when every flow has a partner with the same requests, and one one-to-one map
//! of objects serves all pairs. The order of the search only decides which pairs are tried, so a
//! poor choice can never hide a difference.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::flow::{Flow, Request, Value, flows};
use crate::ids::Object;
use crate::{Allowance, Masks, Profile, Span};

/// How many steps a fingerprint follows from flow to flow, through the objects that they share.
const FINGERPRINT_DEPTH: usize = 4;

/// Compares the requests of two spans.
///
/// Returns one line for each difference.
pub fn compare(left: &Side, right: &Side) -> Vec<String> {
    let mut differences = Vec::new();
    if left.profile != right.profile {
        differences.push("the adapters differ".into());
    }
    let mut unpaired: BTreeSet<_> = (0..right.flows.len()).collect();
    let mut renaming = Renaming::default();
    for index in left.search_order() {
        let flow = &left.flows[index];
        let mut candidates: Vec<_> = unpaired.iter().copied().collect();
        candidates.retain(|&other| comparable(flow, &right.flows[other]));
        candidates.sort_by_key(|&other| right.fingerprints[other] != left.fingerprints[index]);
        match renaming.closest(flow, &right.flows, candidates) {
            Some((other, attempt)) => {
                unpaired.remove(&other);
                renaming.adopt(attempt.pairs);
                let lines = attempt.differences.iter();
                differences.extend(lines.map(|line| format!("{flow}: {line}")));
            }
            None => differences.push(only("left", flow)),
        }
    }
    let extra = unpaired.iter().map(|&i| only("right", &right.flows[i]));
    differences.extend(extra);
    differences
}

fn comparable(left: &Flow, right: &Flow) -> bool {
    let kind = |flow: &Flow| flow.subject.map(|subject| subject.kind);
    left.queue == right.queue && kind(left) == kind(right)
}

fn only(side: &str, flow: &Flow) -> String {
    format!("{flow}: only on the {side}: {}", names(&flow.requests))
}

fn names(requests: &[Request]) -> String {
    const SHOWN: usize = 8;
    let mut names: Vec<_> = requests.iter().take(SHOWN).map(|r| r.to_string()).collect();
    match requests.len() {
        0 => names.push("nothing".into()),
        1..=SHOWN => {}
        count => names.push(format!("{} more", count - SHOWN)),
    }
    names.join(", ")
}

/// The requests of a span, ready to be compared.
pub struct Side {
    pub(crate) profile: Profile,
    requests: usize,
    pub(crate) flows: Vec<Flow>,
    /// The flows that name each object.
    users: HashMap<Object, BTreeSet<usize>>,
    /// Equal for flows that look alike and whose neighbours do too.
    fingerprints: Vec<u64>,
}

impl Side {
    /// Reads a span.
    pub fn new(span: Span<'_>, masks: &Masks) -> Self {
        Self::of_flows(span, flows(span, masks))
    }

    /// Reads two spans, and applies the allowances to them.
    pub fn both(spans: [Span<'_>; 2], masks: &Masks, allowances: &mut [Allowance]) -> [Self; 2] {
        let [mut left, mut right] = spans.map(|span| flows(span, masks));
        for allowance in allowances {
            allowance.apply(&mut left, &mut right);
        }
        [
            Self::of_flows(spans[0], left),
            Self::of_flows(spans[1], right),
        ]
    }

    fn of_flows(span: Span<'_>, flows: Vec<Flow>) -> Self {
        let mut users: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (index, flow) in flows.iter().enumerate() {
            for object in flow.objects() {
                users.entry(object).or_default().insert(index);
            }
        }
        let requests = span.records.iter().filter(|r| r.queue.carries_requests());
        let mut side = Self {
            profile: span.profile.clone(),
            requests: requests.count(),
            fingerprints: flows.iter().map(shape).collect(),
            flows,
            users,
        };
        (0..FINGERPRINT_DEPTH).for_each(|_| side.widen_fingerprints());
        side
    }

    /// Returns the number of requests.
    pub fn requests(&self) -> usize {
        self.requests
    }

    fn widen_fingerprints(&mut self) {
        let mut of_object: HashMap<Object, u64> = HashMap::new();
        for (flow, fingerprint) in self.flows.iter().zip(&self.fingerprints) {
            for (place, object) in flow.objects().enumerate() {
                let sum = of_object.entry(object).or_default();
                *sum = sum.wrapping_add(hash((fingerprint, place)));
            }
        }
        for (flow, fingerprint) in self.flows.iter().zip(&mut self.fingerprints) {
            let objects: Vec<_> = flow.objects().map(|object| of_object[&object]).collect();
            *fingerprint = hash((*fingerprint, objects));
        }
    }

    /// Orders the flows so that each, if possible, shares a little-used object with an earlier one.
    /// That object's partner then leaves it few candidates.
    fn search_order(&self) -> Vec<usize> {
        let mut waiting: BTreeSet<_> = (0..self.flows.len()).map(|i| (usize::MAX, i)).collect();
        let mut done = vec![false; self.flows.len()];
        let mut reached = BTreeSet::new();
        let mut order = Vec::new();
        while let Some((_, index)) = waiting.pop_first() {
            if std::mem::replace(&mut done[index], true) {
                continue;
            }
            order.push(index);
            for object in self.flows[index].objects() {
                if reached.insert(object) {
                    let users = &self.users[&object];
                    waiting.extend(users.iter().map(|&user| (users.len(), user)));
                }
            }
        }
        order
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Hashes all of a flow but its objects.
fn shape(flow: &Flow) -> u64 {
    let values = flow.requests.iter().flat_map(|request| &request.values);
    let exact = values.map(|(_, value)| match value {
        Value::Number(number) => *number,
        Value::Exact(text) => hash(text),
        Value::Id(_) | Value::Any => 0,
    });
    hash((&flow.queue, exact.collect::<Vec<_>>()))
}

/// A one-to-one map from objects on the left to objects on the right.
#[derive(Default)]
struct Renaming {
    forward: HashMap<Object, Object>,
    backward: HashMap<Object, Object>,
}

/// What pairing two flows would mean.
#[derive(Default)]
struct Attempt {
    pairs: Renaming,
    differences: Vec<String>,
    /// The number of differences, weighted so that the likeliest partner is the one reported.
    cost: usize,
}

impl Renaming {
    fn allows(&self, left: Object, right: Object) -> bool {
        left.kind == right.kind
            && self.forward.get(&left).is_none_or(|&known| known == right)
            && self.backward.get(&right).is_none_or(|&known| known == left)
    }

    fn adopt(&mut self, pairs: Self) {
        self.forward.extend(pairs.forward);
        self.backward.extend(pairs.backward);
    }

    fn closest(
        &self,
        flow: &Flow,
        others: &[Flow],
        candidates: Vec<usize>,
    ) -> Option<(usize, Attempt)> {
        let mut best: Option<(usize, Attempt)> = None;
        for index in candidates {
            let attempt = self.attempt(flow, &others[index]);
            if attempt.cost == 0 {
                return Some((index, attempt));
            }
            if best.as_ref().is_none_or(|best| attempt.cost < best.1.cost) {
                best = Some((index, attempt));
            }
        }
        best
    }

    fn attempt(&self, left: &Flow, right: &Flow) -> Attempt {
        let mut attempt = Attempt::default();
        let both = left.requests.iter().zip(&right.requests);
        let common = both.clone().take_while(|(l, r)| l.name == r.name).count();
        for (left, right) in both.take(common) {
            self.request(left, right, &mut attempt);
        }
        let left = &left.requests[common..];
        let right = &right.requests[common..];
        if !left.is_empty() || !right.is_empty() {
            attempt.cost += 10;
            let line = format!("left has {}; right has {}", names(left), names(right));
            attempt.differences.push(line);
        }
        attempt
    }

    fn request(&self, left: &Request, right: &Request, attempt: &mut Attempt) {
        let mut differ = |cost: usize, what: String| {
            attempt.cost += cost;
            let line = format!("{left} against line {}: {what}", right.line);
            attempt.differences.push(line);
        };
        for ((label, l), (other_label, r)) in left.values.iter().zip(&right.values) {
            if label != other_label {
                return differ(1, format!("{label}={l} against {other_label}={r}"));
            }
            match (l, r) {
                (&Value::Id(l), &Value::Id(r)) => {
                    if self.allows(l, r) && attempt.pairs.allows(l, r) {
                        attempt.pairs.forward.insert(l, r);
                        attempt.pairs.backward.insert(r, l);
                    } else {
                        differ(20, format!("{label}: {l} is not the counterpart of {r}"));
                    }
                }
                _ if !l.admits(r) => differ(1, format!("{label}: {l} against {r}")),
                _ => {}
            }
        }
        if left.values.len() != right.values.len() {
            differ(1, "the lengths differ".into());
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = format!("{:?}", self.kind).to_lowercase();
        write!(f, "{kind} {}", self.number)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number @ ..10) => number.fmt(f),
            Self::Number(number) => write!(f, "{number:#x}"),
            Self::Exact(text) => text.fmt(f),
            Self::Id(object) => object.fmt(f),
            Self::Any => f.write_str("*"),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (line {})", self.name, self.line)
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subject {
            Some(subject) => write!(f, "{}, {subject}", self.queue),
            None => self.queue.fmt(f),
        }
    }
}
