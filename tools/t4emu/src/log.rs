// SPDX-License-Identifier: GPL-2.0

//! The trace of messages, and the record of the rules that the driver has broken.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::profile::Config;
use crate::rules::{Result, Rule, Violation};

/// A handle on the adapter's log.
#[derive(Clone)]
pub struct Log(Arc<Mutex<State>>);

struct State {
    profile: t4msg::Profile,
    trace: Option<File>,
    /// Messages are left out of the trace. Markers and notes are not.
    quiet: bool,
    /// The writes to the doorbells and GTS registers of RDMA queues count as messages.
    doorbells: bool,
    tolerated: HashSet<Rule>,
    complaints: Vec<Rule>,
}

impl State {
    fn write(&mut self, line: impl FnOnce(&t4msg::Profile) -> String) {
        let Some(trace) = &mut self.trace else {
            return;
        };
        if let Err(error) = trace.write_all((line(&self.profile) + "\n").as_bytes()) {
            eprintln!("t4emu: the trace ends here: {error}");
            self.trace = None;
        }
    }
}

impl Log {
    pub fn new(config: &Config, trace: Option<File>) -> Self {
        let mut state = State {
            profile: t4msg::Profile {
                chip: config.chip.traits().trace,
                stags: config.sizes.stag_memory.clone(),
                pbls: config.sizes.pbl_memory.clone(),
            },
            trace,
            quiet: false,
            doorbells: false,
            tolerated: HashSet::new(),
            complaints: Vec::new(),
        };
        state.write(t4msg::Profile::header);
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }

    pub fn record(&self, queue: t4msg::Queue, message: &[u8]) {
        let mut state = self.state();
        if !state.quiet && (state.doorbells || !queue.is_register()) {
            state.write(|profile| t4msg::record(profile, queue, message));
        }
    }

    pub fn trace_messages(&self, on: bool) {
        self.state().quiet = !on;
    }

    pub fn trace_doorbells(&self, on: bool) {
        self.state().doorbells = on;
    }

    pub fn mark(&self, text: &str) {
        self.state().write(|_| t4msg::marker(text));
    }

    pub fn note(&self, text: &str) {
        self.state().write(|_| t4msg::note(text));
    }

    /// Fails the run, unless a test has said that it breaks this rule on purpose.
    pub fn complain(&self, violation: &Violation) {
        let mut state = self.state();
        state.write(|_| t4msg::note(&violation.to_string()));
        if !state.tolerated.contains(&violation.rule) {
            eprintln!("t4emu: {violation}");
            state.complaints.push(violation.rule);
        }
    }

    /// Complains if `result` is an error.
    pub fn check<T>(&self, result: Result<T>) -> Option<T> {
        result
            .inspect_err(|violation| self.complain(violation))
            .ok()
    }

    pub fn tolerate(&self, rules: HashSet<Rule>) {
        self.state().tolerated = rules;
    }

    /// The rule of each complaint so far.
    pub fn complaints(&self) -> Vec<Rule> {
        self.state().complaints.clone()
    }
}
