// SPDX-License-Identifier: GPL-2.0

//! Hands its arguments to the emulator, from inside the guest, and prints the answer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};

use clap::Parser;

const PORT: &str = "/dev/t4ctl";
const PATIENCE: Duration = Duration::from_secs(60);

// The emulator knows the commands, so `--help` goes to it like any other word.
#[derive(Parser)]
#[command(name = "t4ctl", disable_help_flag = true)]
struct Args {
    /// The adapter's number
    #[arg(short, default_value = "0")]
    adapter: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// Waits while another process has the port open. That keeps two commands from interleaving.
fn open_port(path: &str) -> io::Result<File> {
    let start = Instant::now();
    loop {
        match File::options().read(true).write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && start.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

fn converse(path: &str, command: &str) -> io::Result<u8> {
    let mut port = open_port(path)?;
    // The tag tells this answer from one that an interrupted command has left behind.
    let tag = format!("{} ", process::id());
    port.write_all(format!("\n{tag}{command}\n").as_bytes())?;

    for line in BufReader::new(port).lines() {
        match line?
            .strip_prefix(&tag)
            .and_then(|rest| rest.split_at_checked(2))
        {
            Some(("+ ", text)) => match writeln!(io::stdout(), "{text}") {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                result => result?,
            },
            Some(("! ", text)) => eprintln!("t4ctl: {text}"),
            Some(("= ", status)) => return status.parse().map_err(io::Error::other),
            _ => {}
        }
    }
    Err(io::Error::other("the emulator does not answer"))
}

fn main() -> ExitCode {
    let args = Args::parse();
    let path = match args.adapter.as_str() {
        "0" => PORT.to_owned(),
        number => format!("{PORT}{number}"),
    };
    let command = args.command.join(" ".as_ref());
    let command = command.to_string_lossy().replace('\n', " ");
    let status = converse(&path, &command).unwrap_or_else(|error| {
        eprintln!("t4ctl: {path}: {error}");
        2
    });
    status.into()
}
