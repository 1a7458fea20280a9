// SPDX-License-Identifier: GPL-2.0

//! Takes one end, or on one host both, through the steps.

use crate::{
    cli::Options,
    control::{self, Control},
    record::Record,
    side::{Side, Speeds},
    station::Station,
    steps::{self, NOT_TRIED},
};
use anyhow::{Context, Result, bail, ensure};
use c4iw_version::{VERSION, release};
use std::{
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

/// A step counts as stuck once it has taken this many times `--timeout`.
const STUCK: u32 = 6;

/// What an end tells the main thread, which calls nothing that can get stuck.
enum News {
    Text(String),
    Speed(String, f64),
    Verdict(Result<String>),
}

struct End {
    options: Options,
    control: Control,
    /// On one host, only one of the two ends reports to the main thread.
    news: Option<Sender<News>>,
    peer: IpAddr,
    alike: bool,
    /// The last port that a step has used.
    port: u16,
    passed: usize,
    not_tried: usize,
}

impl End {
    fn tell(&self, news: News) {
        _ = self.news.as_ref().map(|sender| sender.send(news));
    }

    fn say(&self, text: &str) {
        self.tell(News::Text(text.to_owned()));
    }

    fn greet(&mut self, station: &Station) -> Result<()> {
        let terms = self.options.terms();
        let theirs = self.control.meet(VERSION.to_owned())?;
        ensure!(
            release(&theirs) == release(VERSION),
            "the other host has c4iwtest {theirs}, and this one {VERSION}"
        );
        let (theirs, other) = self.control.meet((terms, station.clone()))?;
        ensure!(
            theirs == terms,
            "give both hosts the same --connections, --seconds and --timeout"
        );
        if self.options.peer.is_some() {
            self.say(&format!("{}: {other}\n", self.peer));
        }
        self.alike = other.generation == station.generation;
        Ok(())
    }

    /// Every step in one direction, up to the first that fails.
    fn round(&mut self, leads: bool) -> Result<()> {
        let local = self.options.address;
        let peer = self.peer;
        let (from, to) = if leads { (local, peer) } else { (peer, local) };
        self.say(&format!("\nFrom {from} to {to}\n"));
        for (index, (name, step)) in steps::ALL.iter().enumerate() {
            self.say(&format!("{:2}/{} {name:28}", index + 1, steps::ALL.len()));
            self.port += 1;
            let mut speeds = Speeds::new();
            let result = step(&mut Side {
                control: &mut self.control,
                terms: self.options.terms(),
                leads,
                local: SocketAddr::new(local, self.port),
                peer,
                alike: self.alike,
                speeds: &mut speeds,
                listener: None,
            });
            let outcomes = self.control.finish(result);
            let ends = [(local, leads), (peer, !leads)].into_iter().zip(&outcomes);
            let errors = ends.filter_map(|((address, leads), outcome)| {
                let error = outcome.as_ref()?.as_ref().err()?;
                let role = if leads { "connecting" } else { "listening" };
                Some(format!("\n    at {address}, the {role} end: {error}"))
            });
            let [Some(Ok(remark)), Some(Ok(_))] = &outcomes else {
                self.say("FAILED\n");
                bail!("{name}, from {from} to {to}{}", errors.collect::<String>());
            };
            if remark.starts_with(NOT_TRIED) {
                self.not_tried += 1;
                self.say(&format!("{remark}\n"));
            } else {
                self.passed += 1;
                self.say(&format!("ok: {remark}\n"));
            }
            let way = if leads { "from here" } else { "from the peer" };
            for (name, speed) in speeds {
                self.tell(News::Speed(format!("{way}: {name}"), speed));
            }
        }
        Ok(())
    }

    /// Leads, or follows, in each of `rounds`. Returns a count of the steps.
    fn take_part(&mut self, station: &Station, rounds: &[bool]) -> Result<String> {
        self.greet(station)?;
        rounds.iter().try_for_each(|&leads| self.round(leads))?;
        Ok(match self.not_tried {
            0 => format!("{} steps", self.passed),
            count => format!("{} steps, and {count} {NOT_TRIED}", self.passed),
        })
    }
}

fn follow(news: &Receiver<News>, record: &mut Record, limit: Duration) -> Result<String> {
    loop {
        match news.recv_timeout(limit) {
            Ok(News::Text(text)) => record.say(&text),
            Ok(News::Speed(name, speed)) => _ = record.figures.speeds.insert(name, speed),
            Ok(News::Verdict(verdict)) => return verdict,
            Err(RecvTimeoutError::Timeout) => {
                record.say("FAILED\n");
                bail!(
                    "the step has been stuck for {} s, most likely in the driver",
                    limit.as_secs()
                )
            }
            Err(RecvTimeoutError::Disconnected) => bail!("the test itself has crashed"),
        }
    }
}

/// The control connection of each end that is on this host.
pub enum Ends {
    Both(TcpStream, TcpStream),
    One {
        stream: TcpStream,
        leads_first: bool,
    },
}

/// Waits for the other host, if there is one.
pub fn meet(options: &Options, record: &mut Record) -> Result<Ends> {
    let local = options.address;
    let wait = Duration::from_secs(options.wait);
    let here = SocketAddr::new(local, options.port);
    let listen = || TcpListener::bind(here).with_context(|| format!("cannot listen on {here}"));
    let Some(peer) = options.peer else {
        let listener = listen()?;
        let leader = control::call(local, here, wait)?;
        return Ok(Ends::Both(leader, control::answer(&listener, local, wait)?));
    };
    record.say(&format!(
        "Waiting for 'c4iwtest {peer} {local}' on the other host\n"
    ));
    let leads_first = local < peer;
    let stream = if leads_first {
        control::call(local, SocketAddr::new(peer, options.port), wait)?
    } else {
        control::answer(&listen()?, peer, wait)?
    };
    Ok(Ends::One {
        stream,
        leads_first,
    })
}

pub fn all(
    options: &Options,
    station: &Station,
    ends: Ends,
    record: &mut Record,
) -> Result<String> {
    let patience = options.terms().patience;
    let start = |stream: TcpStream, news, rounds: Vec<bool>| -> Result<()> {
        let mut end = End {
            options: options.clone(),
            control: Control::new(stream, patience)?,
            news,
            peer: options.peer.unwrap_or(options.address),
            alike: true,
            port: options.port,
            passed: 0,
            not_tried: 0,
        };
        let station = station.clone();
        thread::spawn(move || {
            let verdict = end.take_part(&station, &rounds);
            end.tell(News::Verdict(verdict));
        });
        Ok(())
    };

    let (sender, news) = mpsc::channel();
    match ends {
        Ends::One {
            stream,
            leads_first,
        } => start(stream, Some(sender), vec![leads_first, !leads_first])?,
        Ends::Both(leader, follower) => {
            start(leader, Some(sender), vec![true])?;
            start(follower, None, vec![false])?;
        }
    }
    follow(&news, record, STUCK * patience)
}
