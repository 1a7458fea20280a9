// SPDX-License-Identifier: GPL-2.0

//! Active opens, by the hardware and by the firmware.

use std::net::IpAddr;
use std::time::Instant;

use super::{Offload, parse_tuple};
use crate::bytes::{Fields, bit, bits};
use crate::cpl::{self, SYN_SENT, retval, status};
use crate::net::Tuple;
use crate::rules::{Result, exact_length, require};
use crate::script::{Request, Tell};
use crate::tables::{Connection, Options, State};

/// The atid in the cookie that CPL_ACT_OPEN_RPL and CPL_ACT_ESTABLISH echo.
pub(super) fn atid(cookie: u32) -> u32 {
    bits(cookie, 0, 14)
}

/// The contents of FW_OFLD_CONNECTION_WR.
pub(super) struct FirmwareOpen {
    pub tuple: Tuple,
    /// The atid or the stid.
    pub id: u32,
    pub rcv_nxt: u32,
    pub options: Options,
}

impl FirmwareOpen {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        exact_length(bytes, 128, "a firmware open")?;
        require!(
            !bit(bytes.be32(32), 31),
            Malformed,
            "the firmware opens only IPv4 connections"
        );
        let end = |ip, port| (IpAddr::from(bytes.array::<4>(ip)), bytes.be16(port)).into();
        Ok(Self {
            tuple: Tuple {
                local: end(52, 44),
                peer: end(48, 46),
            },
            id: bits(bytes.be32(80), 0, 24),
            rcv_nxt: bytes.be32(88),
            options: Options(bytes.be64(96), bytes.be32(104)),
        })
    }
}

impl Offload<'_> {
    pub fn open(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        let bytes = &request.bytes;
        let cookie = request.id();
        let (tuple, at) = parse_tuple(request);
        exact_length(bytes, at + 16 + self.chip.open_extra, "an active open")?;
        let options = Options(bytes.be64(at), bytes.be32(at + 12));
        let iss = bytes.be32(at + 8);
        let queue = self.sge.offload_queue(cookie >> 14)?;
        self.check_open(tuple, cookie, options)?;

        let tid = self.free_tid(tuple);
        let taken = self
            .tables
            .by_tuple
            .contains_key(&tuple)
            .then_some(status::CONN_EXIST);
        let (tid, status) = match (tid, refusal.or(taken)) {
            (Some(tid), None) => return self.connect(tid, tuple, cookie, options, iss),
            (Some(tid), Some(status)) => (tid, status),
            (None, _) => (0, status::TCAM_FULL),
        };
        // For any other status the reply names a free TID, so a driver that releases it is caught.
        if status::holds_tid(status) && !status::is_advice(status) {
            self.add_connection(
                tid,
                Connection {
                    active: true,
                    ..Connection::new(tuple, State::Aborted, queue)
                },
            );
        }
        self.tell(
            Tell::ActOpenRpl,
            None,
            queue,
            cpl::act_open_rpl(tid, cookie, status),
        );
        Ok(())
    }

    pub fn open_by_firmware(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        let FirmwareOpen {
            tuple, id, options, ..
        } = FirmwareOpen::parse(&request.bytes)?;
        require!(
            self.config.fw_offload,
            State,
            "the firmware has no region for connections"
        );
        self.check_open(tuple, id, options)?;

        let taken = self
            .tables
            .by_tuple
            .contains_key(&tuple)
            .then_some(retval::EADDRINUSE);
        let retval = match (self.free_tid(tuple), refusal.or(taken)) {
            (Some(tid), None) => return self.connect(tid, tuple, id, options, 0),
            (_, refusal) => refusal.unwrap_or(retval::ENOMEM),
        };
        let reply = cpl::firmware_open_reply(request.cookie(), id, SYN_SENT, retval);
        self.tell(Tell::FwOpenRpl, None, options.queue(), reply);
        Ok(())
    }

    fn check_open(&mut self, tuple: Tuple, cookie: u32, options: Options) -> Result {
        let atid = atid(cookie);
        require!(
            !self.tables.atids.contains(&atid),
            Atid,
            "atid {atid} is still opening"
        );
        self.tables.check_clip(tuple.local.ip())?;
        self.route(options).map(drop)
    }

    fn connect(
        &mut self,
        tid: u32,
        tuple: Tuple,
        cookie: u32,
        options: Options,
        iss: u32,
    ) -> Result {
        let since = Instant::now();
        let mut connection =
            Connection::new(tuple, State::Opening { cookie, since }, options.queue());
        // A `Network` does not report the peer's initial sequence number, so make one up.
        connection.first_received = tid.wrapping_mul(0x85eb_ca6b);
        self.add_connection(tid, connection);
        self.tables.atids.insert(atid(cookie));
        self.send_syn(tid, options, iss)
    }

    /// Takes a network's timeout. An active open that has time left sends its SYN again, and the
    /// driver gets negative advice.
    pub(super) fn time_out(&mut self, tid: u32) -> Result {
        let limit = self
            .script
            .syn_timeout
            .unwrap_or(self.config.profile.syn_timeout);
        let connection = self.tables.get(tid)?;
        match connection.state {
            State::Opening { since, .. } if since.elapsed() < limit => {
                let options = connection.options;
                let iss = connection.first_sent.wrapping_sub(1);
                if let Some(stream) = connection.stream.take() {
                    self.tables.by_stream.remove(&stream.id);
                    self.switch.release(stream, false);
                }
                self.send_syn(tid, options, iss)?;
                self.lose(tid, status::RTX_NEG_ADVICE, false)
            }
            State::Established => self.lose(tid, status::XMIT_TIMEDOUT, false),
            _ => self.lose(tid, status::CONN_TIMEDOUT, false),
        }
    }

    fn send_syn(&mut self, tid: u32, options: Options, iss: u32) -> Result {
        let (link, route) = self.route(options)?;
        let tuple = self.tables.get(tid)?.tuple;
        let stream = self.attach(tid, link, options, iss)?;
        self.switch.network(link).connect(stream.id, tuple, route);
        Ok(())
    }
}
