// SPDX-License-Identifier: GPL-2.0

//! The arguments of commands.

use std::time::Duration;

use crate::cpl::{retval, status};
use crate::rdma::cqe::{self, Cqe};
use crate::script::{Answer, Ask};

pub type Parsed<T> = Result<T, String>;

/// A decimal number, or a hexadecimal one after `0x`.
pub fn number<T: TryFrom<u64>>(word: &str) -> Parsed<T> {
    let value = word
        .strip_prefix("0x")
        .map_or_else(|| word.parse(), |hex| u64::from_str_radix(hex, 16));
    let value = value.map_err(|_| format!("{word} is not a number"))?;
    T::try_from(value).map_err(|_| format!("{word} is too large"))
}

pub fn milliseconds(word: &str) -> Parsed<Duration> {
    Ok(Duration::from_millis(number::<u32>(word)?.into()))
}

pub fn hex(word: &str) -> Parsed<Vec<u8>> {
    let byte = |at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok();
    let bytes: Option<_> = (0..word.len()).step_by(2).map(byte).collect();
    bytes.ok_or_else(|| format!("{word} is not a string of hexadecimal bytes"))
}

pub fn name<T: Copy>(names: &[(&str, T)], word: &str) -> Parsed<T> {
    let found = names
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = names.iter().map(|(name, _)| *name).collect();
        format!("{word} is none of: {}", names.join(" "))
    })
}

pub fn switch(word: &str) -> Parsed<bool> {
    name(&[("on", true), ("off", false)], word)
}

/// A number, or a name with or without its prefix.
fn code(names: &[(&str, u8)], prefix: &str, word: &str) -> Parsed<u8> {
    if word.starts_with(|first: char| first.is_ascii_digit()) {
        return number(word);
    }
    name(names, word.strip_prefix(prefix).unwrap_or(word))
}

pub fn cpl_status(word: &str) -> Parsed<u8> {
    code(status::NAMES, "CPL_ERR_", word)
}

pub fn answer(ask: Ask, word: &str) -> Parsed<Answer> {
    use Ask::{ActOpen, FwActive, FwPassive, Listen, MemWrite, Resource, RiFini, RiInit, Unlisten};
    Ok(
        match (word.split_once(':').unwrap_or((word, "CONN_RESET")), ask) {
            (("ok", _), _) => Answer::Ok,
            (("silent", _), _) => Answer::Silent,
            (("abort", status), _) if ask.names_tid() => Answer::Abort(cpl_status(status)?),
            (_, ActOpen | Listen | Unlisten) => Answer::Refuse(cpl_status(word)?),
            (_, FwActive | FwPassive | RiInit | RiFini | Resource | MemWrite) => {
                Answer::Refuse(code(retval::NAMES, "FW_", word)?)
            }
            _ => return Err(format!("this request cannot be answered with {word}")),
        },
    )
}

/// An error CQE from a status and, optionally, an opcode and a direction.
pub fn error(status: &str, detail: &[&str]) -> Parsed<Cqe> {
    let (opcode, direction) = match *detail {
        [] => ("SEND", "sq"),
        [opcode] => (opcode, "sq"),
        [opcode, direction] => (opcode, direction),
        _ => return Err("an error has an opcode and a direction, no more".into()),
    };
    Ok(Cqe {
        status: code(cqe::status::NAMES, "T4_ERR_", status)?,
        opcode: code(cqe::opcode::NAMES, "FW_RI_", opcode)?,
        outbound: name(&[("sq", true), ("rq", false)], direction)?,
        ..Cqe::default()
    })
}
