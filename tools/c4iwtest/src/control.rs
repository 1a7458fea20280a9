// SPDX-License-Identifier: GPL-2.0

//! The plain TCP connection over which the two ends keep in step. It does not use RDMA, so each end
//! can still report a failure of RDMA to the other.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use socket2::{Domain, Socket, Type};
use std::{
    fmt,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

const PAUSE: Duration = Duration::from_millis(200);
const ATTEMPT: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: u64 = 1 << 16;

/// A step's remark, or why it failed.
pub type Outcome = Result<String, String>;

#[derive(Serialize, Deserialize)]
enum Message {
    Meet(Value),
    /// `None` if the sender stopped only because the other end had.
    Finished(Option<Outcome>),
}

/// The other end has left the step, and will say why.
#[derive(Debug)]
struct Left;

impl fmt::Display for Left {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the other end has left the step")
    }
}

pub struct Control {
    stream: BufReader<TcpStream>,
    /// How the other end has finished the step, if it has.
    finished: Option<Option<Outcome>>,
}

/// Callers from any address but `peer` are turned away.
pub fn answer(listener: &TcpListener, peer: IpAddr, wait: Duration) -> Result<TcpStream> {
    let start = Instant::now();
    listener.set_nonblocking(true)?;
    while start.elapsed() < wait {
        match listener.accept() {
            Ok((stream, from)) if from.ip() == peer => return Ok(stream),
            Ok((_, from)) => eprintln!("c4iwtest: turned away a caller from {}", from.ip()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(PAUSE),
            Err(error) => return Err(error.into()),
        }
    }
    bail!("{peer} has not called in {} s", wait.as_secs())
}

pub fn call(from: IpAddr, to: SocketAddr, wait: Duration) -> Result<TcpStream> {
    let start = Instant::now();
    loop {
        let socket = Socket::new(Domain::for_address(to), Type::STREAM, None)?;
        socket.bind(&SocketAddr::new(from, 0).into())?;
        match socket.connect_timeout(&to.into(), ATTEMPT) {
            Ok(()) => return Ok(socket.into()),
            Err(_) if start.elapsed() < wait => thread::sleep(PAUSE),
            Err(error) => bail!("{to} has not answered in {} s: {error}", wait.as_secs()),
        }
    }
}

impl Control {
    pub fn new(stream: TcpStream, patience: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // Before it answers, the other end may have to reach its own timeout, and then clean up.
        stream.set_read_timeout(Some(4 * patience))?;
        Ok(Self {
            stream: BufReader::new(stream),
            finished: None,
        })
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.stream
            .get_ref()
            .write_all(line.as_bytes())
            .context("the other end has gone")
    }

    /// Returns `None` once the other end has finished the step.
    fn receive(&mut self) -> Result<Option<Value>> {
        let mut line = String::new();
        let read = self
            .stream
            .by_ref()
            .take(LONGEST_MESSAGE)
            .read_line(&mut line);
        ensure!(
            read.context("the other end has fallen silent")? > 0,
            "the other end has gone"
        );
        match serde_json::from_str(&line).context("the other end is no c4iwtest")? {
            Message::Meet(news) => return Ok(Some(news)),
            Message::Finished(outcome) => self.finished = Some(outcome),
        }
        Ok(None)
    }

    /// Waits until the other end has reached the same point, and exchanges a value with it.
    pub fn meet<T: Serialize + DeserializeOwned>(&mut self, news: T) -> Result<T> {
        self.send(&Message::Meet(serde_json::to_value(news)?))?;
        let theirs = self.receive()?.context(Left)?;
        serde_json::from_value(theirs).context("the other end is out of step")
    }

    /// Ends a step. Returns our outcome and the other end's. An end that stopped only because the
    /// other had has `None`.
    pub fn finish(&mut self, result: Result<String>) -> [Option<Outcome>; 2] {
        let ours = match result {
            Err(error) if error.is::<Left>() => None,
            result => Some(result.map_err(|error| format!("{error:#}"))),
        };
        let mut exchange = || {
            self.send(&Message::Finished(ours.clone()))?;
            loop {
                match self.finished.take() {
                    Some(outcome) => return Ok(outcome),
                    None => self.receive()?,
                };
            }
        };
        let theirs =
            exchange().unwrap_or_else(|error: anyhow::Error| Some(Err(format!("{error:#}"))));
        [ours, theirs]
    }
}
