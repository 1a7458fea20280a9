// SPDX-License-Identifier: GPL-2.0

//! The commands of `t4ctl`.
//!
//! A request is one line: a tag, then the command's words. Each line of the answer repeats the
//! tag, then has `+` and a line of output, `!` and an error, or, last, `=` and the exit status.

mod chaos;
mod choose;
mod inject;
mod parse;
mod report;
mod steer;

use std::fmt::Write;

use crate::adapter::Adapter;

const HELP: &str = include_str!("control/help.txt");

/// What a command prints, or why it cannot be done.
type Output = Result<Vec<String>, String>;

/// The output of a command that prints nothing.
const DONE: Output = Ok(Vec::new());

impl Adapter {
    /// Runs one request, and returns the lines of its answer.
    pub fn answer_line(&mut self, line: &str) -> String {
        let words: Vec<&str> = line.split_whitespace().collect();
        let Some((tag, words)) = words.split_first() else {
            return String::new();
        };
        let (sign, lines, status) = match self.command(words) {
            Ok(lines) if *words == ["leaks"] && !lines.is_empty() => ('+', lines, 1),
            Ok(lines) => ('+', lines, 0),
            Err(error) => ('!', vec![error], 2),
        };
        self.settle();

        let mut answer = String::new();
        for line in lines {
            let _ = writeln!(answer, "{tag} {sign} {line}");
        }
        answer + &format!("{tag} = {status}\n")
    }

    fn command(&mut self, words: &[&str]) -> Output {
        match *words {
            [] | ["help" | "--help" | "-h"] => Ok(HELP.lines().map(str::to_owned).collect()),
            ["mark", ref text @ ..] => {
                self.log.mark(&text.join(" "));
                DONE
            }
            ["count", what] => self.count(what),
            ["time"] => self.time(),
            ["chaos", "counts"] => self.chaos_counts(),
            ["chaos", "aiming"] => self.aiming(),
            ["queue", kind] => self.last_queue(kind),
            ["pending", kind] => self.pending(kind),
            ["held", kind] => self.held(kind),
            ["connections"] => Ok(self.connections()),
            ["listeners"] => Ok(self.listeners()),
            ["clip"] => Ok(self.tables.clip.iter().map(ToString::to_string).collect()),
            ["leaks"] => Ok(self.leaks()),
            _ => {
                self.log.note(&format!("t4ctl {}", words.join(" ")));
                self.change(words)
            }
        }
    }

    fn change(&mut self, words: &[&str]) -> Output {
        match *words {
            ["reply", kind, ref answers @ ..] if !answers.is_empty() => {
                self.queue_answers(kind, answers)
            }
            ["answer", kind, answer] => self.answer_late(kind, answer),
            ["forget", kind] => self.forget(kind),
            ["hold", kind] => self.hold(kind, "1"),
            ["hold", kind, count] => self.hold(kind, count),
            ["release"] => self.release(None, true),
            ["release", kind] => self.release(Some(kind), true),
            ["drop", kind] => self.release(Some(kind), false),
            ["stall", queues, state] => self.stall(queues, state),
            ["stall", "delivery", which, state] => self.stall_delivery(which, state),
            ["stall", part, qpid, state] => self.stall_qp(part, qpid, state),
            ["link", port, state] => self.change_link(port, state),
            ["set", name, value] => self.set(name, value),
            ["tolerate", ref rules @ ..] => self.tolerate(rules),
            ["after", bytes, ref command @ ..] if !command.is_empty() => self.defer(bytes, command),
            ["chaos", "off"] => self.calm_down(),
            ["chaos", "aim", shot, id, count] => self.aim(shot, id, count),
            ["chaos", seed, ref options @ ..] => self.begin_chaos(seed, options),
            ["reset"] => self.reset_script(),
            ["abort", which] => self.inject_abort(which, "CONN_RESET"),
            ["abort", which, status] => self.inject_abort(which, status),
            ["peer-close", which] => self.inject_close(which),
            ["data", which, hex] => self.inject_data(which, hex),
            ["terminate", which] => self.inject_terminate(which, "00000000"),
            ["terminate", which, hex] => self.inject_terminate(which, hex),
            ["error", which, status, ref detail @ ..] => self.inject_error(which, status, detail),
            ["cqe", qpid, status, ref detail @ ..] => self.inject_cqe(qpid, status, detail),
            ["corrupt"] => self.corrupt("0"),
            ["corrupt", offset] => self.corrupt(offset),
            ["overrun", which] => self.inject_overrun(which),
            ["srq-cache", which] => self.cache_buffers(which),
            ["doorbell", ref action @ ..] => self.upset_doorbells(action),
            ["send", "-n", count, ref message @ ..] => self.inject_message(count, message),
            ["send", ref message @ ..] => self.inject_message("1", message),
            ["frame", "-n", count, ref frames @ ..] => self.inject_frames(count, frames),
            ["frame", ref frames @ ..] => self.inject_frames("1", frames),
            ["syn", from, to, ref options @ ..] => self.inject_syns(from, to, options),
            ["fatal"] => {
                self.fail_fatally();
                DONE
            }
            _ => Err(format!(
                "cannot make sense of \"{}\": see t4ctl help",
                words.join(" ")
            )),
        }
    }

    /// Runs the commands that `after` has put off, once they are due.
    pub(crate) fn run_triggers(&mut self) {
        while let Some(index) = self
            .script
            .triggers
            .iter()
            .position(|(due, _)| *due <= self.rdma.placed)
        {
            let (_, command) = self.script.triggers.remove(index);
            if let Err(error) = self.command(&command.split(' ').collect::<Vec<_>>()) {
                eprintln!("t4emu: t4ctl {command}: {error}");
            }
        }
    }
}
