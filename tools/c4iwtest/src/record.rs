// SPDX-License-Identifier: GPL-2.0

//! What a run prints, and the archive that it leaves.

use crate::side::Speeds;
use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process::Command,
};

const LOG: &str = "c4iwtest.log";
const FIGURES: &str = "c4iwtest.json";

/// What a later run compares itself with.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    /// This host's driver.
    pub driver: String,
    pub speeds: Speeds,
}

impl Figures {
    pub fn from_archive(path: &Path) -> Result<Self> {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(path)?));
        for entry in archive.entries()? {
            let entry = entry?;
            if entry.path()?.ends_with(FIGURES) {
                let figures: Self = serde_json::from_reader(entry)?;
                ensure!(
                    !figures.speeds.is_empty(),
                    "that run ended before it measured a speed"
                );
                return Ok(figures);
            }
        }
        bail!("c4iwtest did not write it")
    }
}

#[derive(Default)]
pub struct Record {
    pub figures: Figures,
    log: String,
}

impl Record {
    /// Shows `text` at once. It may be from the other host, so its control characters are not
    /// passed to the terminal.
    pub fn say(&mut self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && c != '\n', "?");
        // Ignore a closed standard output: the test must still finish and write its archive.
        _ = write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush());
        self.log += &text;
    }

    pub fn compare(&mut self, earlier: &Figures) {
        let now = &self.figures.driver;
        let then = &earlier.driver;
        let width = now.len().max(then.len()).max(10) + 2;
        let mut text = format!(
            "\n{:42}{now:>width$}{then:>width$}   ratio\n",
            "Speed, now and before, by driver"
        );
        for (name, speed) in &self.figures.speeds {
            text += &match earlier.speeds.get(name) {
                Some(old) => format!(
                    "{name:42}{speed:width$.1}{old:width$.1}{:8.2}\n",
                    speed / old
                ),
                None => format!("{name:42}{speed:width$.1}{:>width$}{:>8}\n", "-", "-"),
            };
        }
        self.say(&text);
    }

    /// Has `c4iwstat` write the archive, with the log and the figures in it.
    pub fn archive(&self, path: &Path, mask: bool) -> Result<()> {
        let directory = tempfile::tempdir()?;
        let mut command = Command::new("c4iwstat");
        command.arg("report").args(mask.then_some("--mask"));
        for (name, text) in [
            (LOG, &self.log),
            (FIGURES, &serde_json::to_string(&self.figures)?),
        ] {
            let file = directory.path().join(name);
            fs::write(&file, text)?;
            command.arg("--add").arg(file);
        }
        // c4iwstat also fails if it had to leave a file out, and has then said which.
        let status = command
            .arg("--")
            .arg(path)
            .status()
            .context("cannot run c4iwstat")?;
        ensure!(status.success() || path.exists(), "c4iwstat has failed");
        Ok(())
    }
}
