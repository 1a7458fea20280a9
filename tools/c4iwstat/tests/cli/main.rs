// SPDX-License-Identifier: GPL-2.0

//! Runs the program as a user would: on dumps, and on a made-up `/sys`.

mod archive;
mod check;
mod dumps;
mod fallback;
mod filters;
mod live;
mod machine;
mod mailed;
mod manual;
mod masking;
mod metrics;
mod pasted;
mod released;
mod sharing;
mod watch;

use serde_json::Value;
use std::{
    io::Write,
    process::{Command, Stdio},
};

const EPS: &str = include_str!("../data/eps");
const STATS: &str = include_str!("../data/stats");
const FAILURES: &str = include_str!("../data/failures");

#[derive(Debug, PartialEq)]
struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Outcome {
    fn of(command: &mut Command, input: &[u8]) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.stderr(Stdio::piped()).spawn().unwrap();
        // The program may end without reading.
        _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        Self {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn text(self) -> String {
        assert_eq!((self.status, self.err.as_str()), (Some(0), ""));
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    fn fails(&self, status: i32, message: &str) {
        assert!(self.err.contains(message), "no {message:?} in {self:?}");
        assert_eq!(self.status, Some(status));
    }
}

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_c4iwstat"));
    command.args(arguments.split_whitespace());
    command
}

fn run(arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
    Outcome::of(&mut command(arguments), input.as_ref())
}

/// The lines of `text`, with single spaces between their words.
fn lines(text: &str) -> Vec<String> {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.lines().map(squeeze).collect()
}
