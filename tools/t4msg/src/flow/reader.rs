// SPDX-License-Identifier: GPL-2.0

//! Turns each request into values that do not depend on one run's choices.

use std::collections::HashMap;
use std::mem;

use super::{Flow, Flows, Request, Value, Values};
use crate::decode::{page_count, page_size};
use crate::ids::{Ids, Kind, Object};
use crate::{Field, Masks, Message, Profile, Queue, Record, decode};

/// Adapter memory is written in units of 32 bytes, which hold four page addresses.
const UNIT: u64 = 32;
const PAGES_PER_UNIT: u64 = 4;
const TCP_SYN_RECV: u64 = 3;
/// The statuses of `ACT_OPEN_RPL` that come without a TID.
const NO_TID: [u64; 9] = [0, 1, 2, 3, 21, 22, 35, 36, 37];

/// A piece of a PBL that no TPT entry has claimed yet.
struct PageWrite {
    queue: Queue,
    unit: u64,
    units: u64,
    pages: Vec<u64>,
    request: Request,
}

pub(super) struct Reader<'a> {
    profile: &'a Profile,
    masks: &'a Masks,
    ids: Ids,
    /// What cxgb4 has written to each L2 table entry.
    l2_table: HashMap<u64, String>,
    /// The client's port of each passive firmware open, by cookie.
    passive_opens: HashMap<u64, Option<Object>>,
    page_writes: Vec<PageWrite>,
    flows: Flows,
}

impl<'a> Reader<'a> {
    pub(super) fn new(profile: &'a Profile, masks: &'a Masks) -> Self {
        Self {
            profile,
            masks,
            ids: Ids::default(),
            l2_table: HashMap::new(),
            passive_opens: HashMap::new(),
            page_writes: Vec::new(),
            flows: Flows::default(),
        }
    }

    pub(super) fn into_flows(mut self) -> Vec<Flow> {
        for write in self.page_writes {
            self.flows
                .push(write.queue.to_string(), None, write.request);
        }
        self.flows.list
    }

    pub(super) fn read(&mut self, record: &Record) {
        let m = &decode(self.profile, record.queue, &record.bytes);
        if !record.queue.carries_requests() {
            self.reply(record.line, m);
        } else if m.name == "L2T_WRITE_REQ" {
            // cxgb4 writes an L2T entry only if its cache lacks it, so the write is not compared.
            // An open is compared by the contents of the entry that it names.
            let port = m.taken("port");
            let vlan = m.taken("vlan");
            let mac = m.taken("dst_mac");
            let entry = format!("port {port} vlan {vlan:#x} to {mac:012x}");
            self.l2_table.insert(m.taken("index"), entry);
        } else {
            self.request(record, m);
        }
    }

    /// Learns the TIDs that the adapter hands out, and whom they belong to.
    fn reply(&mut self, line: usize, m: &Message<'_>) {
        let atid = self.ids.find(Kind::Atid, m.taken("atid"));
        match m.name {
            "ACT_OPEN_RPL" if !NO_TID.contains(&m.taken("status")) => {
                self.new_tid(line, m.taken("tid"), atid);
            }
            "ACT_ESTABLISH" => {
                self.new_tid(line, m.taken("tid"), atid);
                if let Some(port) = self.ids.facts(atid).holds {
                    self.ids.end(port);
                }
            }
            "PASS_ACCEPT_REQ" => {
                let stid = self.ids.find(Kind::Stid, m.taken("stid"));
                self.new_tid(line, m.taken("tid"), stid);
            }
            "FW_OPEN_RPL" if (m.taken("t_state"), m.taken("retval")) == (TCP_SYN_RECV, 0) => {
                let port = self.passive_opens.remove(&m.taken("cookie")).flatten();
                self.new_tid(line, m.taken("id"), port);
            }
            "RX_PKT" => {
                let port = self.ids.find_or_create(Kind::Port, m.taken("client_port"));
                self.ids
                    .update(Some(port), |facts| facts.rcv_isn = m.taken("seq"));
            }
            _ => {}
        }
        if m.name.ends_with("_ESTABLISH") {
            let tid = self.ids.find(Kind::Tid, m.taken("tid"));
            self.ids.update(tid, |facts| {
                facts.snd_isn = m.taken("snd_isn");
                facts.rcv_isn = m.taken("rcv_isn");
            });
        }
    }

    fn new_tid(&mut self, line: usize, number: u64, origin: Option<Object>) {
        let tid = self.ids.create(Kind::Tid, number);
        let origin = origin.map_or_else(|| Value::Exact("unknown".into()), Value::Id);
        let request = Request {
            line,
            name: "new TID",
            values: vec![("tid".into(), Value::Id(tid)), ("for".into(), origin)],
        };
        self.flows.push("adapter".into(), Some(tid), request);
    }

    fn request(&mut self, record: &Record, m: &Message<'_>) {
        self.create_objects(m);
        let mut request = Request {
            line: record.line,
            name: m.name,
            values: Vec::with_capacity(m.fields.len() + 1),
        };
        let queue = match record.queue {
            Queue::Send(id) | Queue::Receive(id) => {
                let value = self.id(Kind::Eq, id.into());
                request.values.push(("queue".into(), value));
                let send = matches!(record.queue, Queue::Send(_));
                String::from(if send { "sq" } else { "rq" })
            }
            Queue::Doorbell(_) | Queue::Gts(_) => {
                let gts = matches!(record.queue, Queue::Gts(_));
                let (name, kind) = if gts {
                    ("gts", Kind::Cq)
                } else {
                    ("db", Kind::Eq)
                };
                let value = self.id(kind, m.taken("first_qid") + m.taken("qid"));
                request.values.push(("queue".into(), value));
                name.into()
            }
            queue => queue.to_string(),
        };
        for field in &m.fields {
            self.field(m, field, &mut request.values);
        }
        if m.name == "PBL_WRITE" {
            return self.page_writes.push(PageWrite {
                queue: record.queue,
                unit: m.taken("unit"),
                units: m.taken("dlen"),
                pages: m.all("page").collect(),
                request,
            });
        }
        let subject = match m.name {
            "FW_PASS_OPEN" => self.ids.find(Kind::Port, m.taken("client_port")),
            _ => request.objects().find(|object| object.kind != Kind::Port),
        };
        if m.name == "TPT_WRITE" {
            self.claim_page_list(m, subject, &mut request);
        }
        self.after_request(m, subject, &request);
        self.flows.push(queue, subject, request);
    }

    fn create_objects(&mut self, m: &Message<'_>) {
        match m.name {
            "ACT_OPEN_REQ" | "ACT_OPEN_REQ6" => {
                self.ids.create(Kind::Atid, m.taken("atid"));
            }
            "PASS_OPEN_REQ" | "PASS_OPEN_REQ6" | "FILTER" if m.taken("delete") == 0 => {
                self.ids.create(Kind::Stid, m.taken("stid"));
            }
            "RI_RES" if m.taken("reset") == 0 => {
                for field in &m.fields {
                    match field.name {
                        "cqid" => self.ids.create(Kind::Cq, m.value(field)),
                        "eqid" => self.ids.create(Kind::Eq, m.value(field)),
                        "srqid" => self.ids.create(Kind::Srq, m.value(field)),
                        _ => continue,
                    };
                }
            }
            "TPT_WRITE" => {
                let stag = self.ids.create(Kind::Stag, self.stag_index(m));
                self.ids.update(Some(stag), |facts| {
                    facts.key = m.taken("stag_key");
                    facts.pbl = m.taken("pbl");
                });
            }
            _ => {}
        }
    }

    fn after_request(&mut self, m: &Message<'_>, subject: Option<Object>, request: &Request) {
        let named = |kind| request.objects().find(|object| object.kind == kind);
        match m.name {
            "TPT_CLEAR" => subject.into_iter().for_each(|stag| self.ids.end(stag)),
            "RI_RES" if m.taken("reset") == 1 => {
                subject.into_iter().for_each(|queue| self.ids.end(queue));
            }
            "TPT_WRITE" | "RI_RES" => self.ids.update(subject, |f| f.holds = named(Kind::Pd)),
            "ACT_OPEN_REQ" | "ACT_OPEN_REQ6" => {
                self.ids.update(subject, |f| f.holds = named(Kind::Port));
            }
            "FW_PASS_OPEN" => {
                self.passive_opens.insert(m.taken("cookie"), subject);
            }
            _ => {}
        }
    }

    /// Appends what is compared of `field`. The field's name says how it is treated.
    fn field(&mut self, m: &Message<'_>, field: &Field, values: &mut Values) {
        let number = m.value(field);
        let facts = |kind, name| self.ids.facts(self.ids.find(kind, m.taken(name)));
        let value = match field.name {
            "atid" => self.id(Kind::Atid, number),
            "tid" => self.id(Kind::Tid, number),
            "stid" => self.id(Kind::Stid, number),
            "flowid" if m.get("tid").is_some() => self.id(Kind::Tid, number),
            "cqid" | "cq" => self.id(Kind::Cq, number),
            "eqid" | "eq" => self.id(Kind::Eq, number),
            "srqid" | "srq" => self.id(Kind::Srq, number),
            "pdid" if number != 0 => Value::Id(self.ids.protection_domain(number)),
            "client_port" => Value::Id(self.ids.find_or_create(Kind::Port, number)),
            "snd_seq" => offset(number, facts(Kind::Tid, "tid").snd_isn, u32::MAX),
            "rcv_seq" => offset(number, facts(Kind::Tid, "tid").rcv_isn, u32::MAX),
            "syn_next" => offset(number, facts(Kind::Port, "client_port").rcv_isn, u32::MAX),
            "l2t" => match self.l2_table.get(&number) {
                Some(entry) => Value::Exact(entry.clone()),
                None => Value::Exact(format!("unwritten entry {number}")),
            },
            "unit" if m.name.starts_with("TPT_") => self.id(Kind::Stag, self.stag_index(m)),
            "stag_key" | "pbl" => {
                let index = m.get("lkey").map_or(self.stag_index(m), |stag| stag >> 8);
                let stag = self.ids.facts(self.ids.find(Kind::Stag, index));
                match field.name {
                    "pbl" => offset(number, stag.pbl, u32::MAX),
                    _ => offset(number, stag.key, u8::MAX.into()),
                }
            }
            // Their sum is compared, as the request's queue.
            "first_qid" | "qid" => return,
            "cookie" if m.taken("compl") == 0 => Value::Number(number),
            "lkey" | "rkey" => return self.stag(field.name, number, values),
            _ => self.masked(m, field),
        };
        values.push((field.label(), value));
    }

    /// An id that nothing has created is not renamed.
    fn id(&self, kind: Kind, number: u64) -> Value {
        match self.ids.find(kind, number) {
            Some(object) => Value::Id(object),
            None => Value::Number(number),
        }
    }

    fn stag(&mut self, name: &'static str, stag: u64, values: &mut Values) {
        let value = match self.ids.find(Kind::Stag, stag >> 8) {
            Some(object) => {
                let first_key = self.ids.facts(Some(object)).key;
                let key = offset(stag, first_key, u8::MAX.into());
                values.push(("key".into(), key));
                Value::Id(object)
            }
            None if name == "rkey" && stag >> 8 != 0 => {
                Value::Id(self.ids.find_or_create(Kind::PeerStag, stag))
            }
            None => Value::Number(stag),
        };
        values.push((name.into(), value));
    }

    fn masked(&self, m: &Message<'_>, field: &Field) -> Value {
        match self.masks.of(m.name, field.name) {
            0 if field.bits.len() > 64 => Value::Exact(m.text(field)),
            u64::MAX => Value::Exact(format!("{} masked bits", field.bits.len())),
            mask => Value::Number(m.value(field) & !mask),
        }
    }

    fn stag_index(&self, m: &Message<'_>) -> u64 {
        let first = u64::from(self.profile.stags.start) / UNIT;
        m.taken("unit").wrapping_sub(first)
    }

    /// Moves the PBL that a TPT entry points to into the flow of its stag, with addresses that
    /// count from the start of the list.
    fn claim_page_list(&mut self, m: &Message<'_>, stag: Option<Object>, entry: &mut Request) {
        let pbl = m.taken("pbl");
        let first = u64::from(self.profile.pbls.start) / UNIT + pbl / PAGES_PER_UNIT;
        let end = first.saturating_add(page_count(m).div_ceil(PAGES_PER_UNIT));
        let mut next = first;
        let mut pages = Vec::new();
        for mut write in mem::take(&mut self.page_writes) {
            if write.unit == next && next < end && pbl % PAGES_PER_UNIT == 0 {
                let place = offset(next, first, u32::MAX);
                write.request.set("unit", place);
                next += write.units;
                pages.append(&mut write.pages);
                self.flows
                    .push(write.queue.to_string(), stag, write.request);
            } else {
                self.page_writes.push(write);
            }
        }
        if next == first {
            let unfilled = m.taken("state") == 0;
            let mask = self.masks.of(m.name, "pbl_block");
            let place = if unfilled { pbl & !mask } else { pbl };
            entry.set("pbl", Value::Number(place));
        }
        entry.values.push(("page_list".into(), fit(m, &pages)));
    }
}

/// Says whether `pages` is the list that a TPT entry needs. That can be compared even if the two
/// sides have chosen different sizes of page.
fn fit(entry: &Message<'_>, pages: &[u64]) -> Value {
    let needed = page_count(entry);
    Value::Exact(if pages.iter().any(|page| page % page_size(entry) != 0) {
        "misaligned".into()
    } else if pages.len() as u64 == needed {
        "whole".into()
    } else {
        format!("{} of {needed} pages", pages.len())
    })
}

fn offset(value: u64, base: u64, wrap: u32) -> Value {
    Value::Exact(format!("+{}", value.wrapping_sub(base) & u64::from(wrap)))
}
