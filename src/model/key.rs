//! Tickets and names.
//!
//! A ticket reads `gpuferry:1:MACHINE:SPACE:KEEPER:SERIAL:CHECK`. The 1 is its format. In every format the last
//! field is a checksum (see `pasted.rs`), so a garbled ticket never stands for another export.
//!
//! A keeper starts counting where every serial has the same width, so its tickets have 71 characters. Those of a
//! 0.1.0 keeper are shorter, and every version prints a ticket alike. A keeper leaves no file, so one that was killed
//! can't be told from one that exited when empty: a ticket of either gives `KeeperLost`.
//!
//! Pasted text is taken for a ticket only if its checksum is right, and then can't be a name. Other text, such as
//! `GPUFERRY:results`, is a name exactly as given, unless it starts with `gpuferry:`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result, bail, error};
use super::limits::check_name;
use super::pasted::{checked_fields, checksum};
use super::quoted::Quoted;

const PREFIX: &str = "gpuferry:";
const FORMAT: &str = "1";

/// Numbers a keeper's exports in the order made.
pub type Serial = u64;
/// A keeper counts on from here, so that its tickets have one width for centuries, and MATLAB can stack them as rows.
/// Leading zeros would do that too, but releases would then print one ticket in two ways.
pub const SERIAL_BASE: Serial = 10u64.pow(15);

/// Tells a keeper from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub machine: u32,
    pub space: u32,
    pub keeper: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reference {
    Serial(Serial),
    Name(String),
}

/// Stands for one export forever. It travels between processes as its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub(crate) origin: Origin,
    pub(crate) serial: Serial,
}

impl Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Origin { machine, space, keeper } = self.origin;
        let body = format!("{PREFIX}{FORMAT}:{machine:08x}:{space:08x}:{keeper:016x}:{}", self.serial);
        write!(f, "{body}:{}", checksum(&body))
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl Ticket {
    /// From its text, as printed or as pasted: with quotes, in any case, or after a byte-order mark.
    pub fn parse(text: &str) -> Result<Self> {
        Self::recognize(text).unwrap_or_else(|| Err(garbled(text)))
    }

    /// `None` unless the text is a whole ticket, of any format.
    fn recognize(text: &str) -> Option<Result<Self>> {
        let fields = checked_fields(text, PREFIX)?;
        match *fields.split(':').collect::<Vec<_>>() {
            [FORMAT, machine, space, keeper, serial] => {
                let origin = Origin {
                    machine: u32::from_str_radix(machine, 16).ok()?,
                    space: u32::from_str_radix(space, 16).ok()?,
                    keeper: u64::from_str_radix(keeper, 16).ok()?,
                };
                Some(Ok(Self { origin, serial: serial.parse().ok()? }))
            }
            [FORMAT, ..] => None,
            _ => Some(Err(error!(
                VersionMismatch,
                "{:?} was made by a newer gpuferry than this one",
                text.trim()
            ))),
        }
    }

    /// Its serial, if it comes from `here`, the keeper of `space`.
    pub(crate) fn serial_in(&self, here: Origin, space: &str) -> Result<Serial> {
        let own = self.origin;
        if own.machine != here.machine {
            bail!(
                NotFound,
                "the ticket was made on another machine, or before a reboot. A ticket works only where it was made"
            );
        }
        if own.space != here.space {
            let space = Quoted(space);
            bail!(
                NotFound,
                "the ticket belongs to another space than {space}, or another user. Give both calls the same space, or check GPUFERRY_SPACE in both processes"
            );
        }
        if own.keeper != here.keeper {
            bail!(
                KeeperLost,
                "the ticket's keeper has ended: it was killed, or it exited after all of its exports were released or expired"
            );
        }
        Ok(self.serial)
    }
}

fn garbled(text: &str) -> Error {
    if let count @ 2.. = text.matches(PREFIX).count() {
        return error!(
            InvalidArgument,
            "the key is {count} tickets that were joined. Pass each as a key of its own"
        );
    }
    error!(
        InvalidArgument,
        "{:?} is not a ticket, or was garbled or cut short",
        format!("{:.130}", text.trim())
    )
}

/// What an export or a total is found by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// It stands for one export.
    Ticket(Ticket),
    /// It points to the newest export that was given the name.
    #[non_exhaustive]
    Name(String),
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl From<Ticket> for Key {
    fn from(ticket: Ticket) -> Self {
        Key::Ticket(ticket)
    }
}

impl Key {
    /// From a ticket's text, or else a name. Pasted text is a ticket only if it is a whole one.
    pub fn parse(text: &str) -> Result<Self> {
        match Ticket::recognize(text) {
            Some(ticket) => ticket.map(Key::Ticket),
            None if text.trim_start().starts_with(PREFIX) => Err(garbled(text)),
            None => check_name("the name", text).map(|()| Key::Name(text.to_owned())),
        }
    }

    /// Refuses what [`parse`](Self::parse) would not take for a name.
    pub(crate) fn parse_name(text: &str) -> Result<String> {
        check_name("the name", text)?;
        if text.trim_start().starts_with(PREFIX) {
            bail!(InvalidArgument, "the name {} starts with {PREFIX:?}, as only tickets may", Quoted(text));
        }
        if Ticket::recognize(text).is_some() {
            bail!(InvalidArgument, "the name {text:?} is a ticket, which stands for another export");
        }
        Ok(text.to_owned())
    }

    /// Whether it is a name that was probably meant as a ticket.
    pub(crate) fn resembles_a_ticket(&self) -> bool {
        matches!(self, Key::Name(name) if name.to_ascii_lowercase().contains(&format!("{PREFIX}{FORMAT}:")))
    }

    /// What to call one of a call's keys in a message.
    pub(crate) fn label(keys: &[Key], index: usize) -> String {
        match keys {
            [only] => format!("key {only}"),
            _ => format!("key {} of {} ({})", index + 1, keys.len(), keys[index]),
        }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Ticket(ticket) => write!(f, "\"{ticket}\""),
            Key::Name(name) => Quoted(name).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error::Status;
    use crate::model::pasted::pasted_forms;

    const TICKET: Ticket =
        Ticket { origin: Origin { machine: 0xa1, space: 0xb2, keeper: 0xfedc_ba98_7654_3210 }, serial: 42 };
    const TEXT: &str = "gpuferry:1:000000a1:000000b2:fedcba9876543210:42:1dadc607";

    #[test]
    fn format_1_never_changes() {
        assert_eq!(TICKET.to_string(), TEXT);
        assert_eq!(Key::parse(&format!(" {TEXT}\r\n")), Ok(Key::Ticket(TICKET)));
    }

    #[test]
    fn recorded_tickets_keep_their_meaning() {
        let record = |text: &str| {
            let Ticket { origin: Origin { machine, space, keeper }, serial } = Ticket::parse(text).unwrap();
            format!("{text} machine={machine} space={space} keeper={keeper} serial={serial}")
        };
        let least = Ticket { origin: Origin { machine: 0, space: 0, keeper: 0 }, serial: 1 };
        let most = Ticket {
            origin: Origin { machine: u32::MAX, space: u32::MAX, keeper: u64::MAX },
            serial: u64::MAX,
        };
        let current = [TICKET, least, most].map(|ticket| record(&ticket.to_string()));
        crate::testing::compat::check_records(
            "tickets.txt",
            |line| record(line.split(' ').next().unwrap()),
            current,
        );
    }

    #[test]
    fn no_changed_or_lost_character_passes() {
        for at in PREFIX.len()..TEXT.len() {
            for garbled in [TEXT[..at].to_owned(), format!("{}{}", &TEXT[..at], &TEXT[at + 1..])] {
                assert_eq!(Key::parse(&garbled).unwrap_err().status, Status::InvalidArgument, "{garbled}");
            }
            let changed =
                format!("{}{}{}", &TEXT[..at], if &TEXT[at..=at] == "7" { 8 } else { 7 }, &TEXT[at + 1..]);
            assert_eq!(Key::parse(&changed).unwrap_err().status, Status::InvalidArgument, "{changed}");
        }
    }

    #[test]
    fn a_pasted_ticket_is_that_ticket_and_no_name() {
        for text in pasted_forms(TEXT) {
            assert_eq!(Key::parse(&text), Ok(Key::Ticket(TICKET)), "{text:?}");
            assert_eq!(Ticket::parse(&text), Ok(TICKET), "{text:?}");
            assert_eq!(Key::parse_name(&text).unwrap_err().status, Status::InvalidArgument, "{text:?}");
        }
        assert_eq!(Key::parse(&format!("'{TEXT:^999}'")), Ok(Key::Ticket(TICKET)), "longer than any name");
    }

    #[test]
    fn a_name_that_is_no_whole_ticket_stays_a_name_as_it_is() {
        let wrong_fields = format!("gpuferry:1:x:{}", checksum("gpuferry:1:x"));
        let cases =
            [("gpuferry:results", false), ("gpuferry:", false), (&TEXT[..50], true), (&wrong_fields, true)];
        for (bare, resembles) in cases {
            for name in pasted_forms(bare).into_iter().filter(|it| !it.trim_start().starts_with(PREFIX)) {
                let key = Key::Name(name.clone());
                assert_eq!(key.resembles_a_ticket(), resembles, "{name:?}");
                assert_eq!((Key::parse(&name), Key::parse_name(&name)), (Ok(key), Ok(name.clone())));
                assert_eq!(Ticket::parse(&name).unwrap_err().status, Status::InvalidArgument);
            }
        }
    }

    #[test]
    fn joined_tickets_are_named_as_such() {
        assert!(Key::parse(&TEXT.repeat(3)).unwrap_err().message.contains("3 tickets that were joined"));
    }

    #[test]
    fn a_later_format_is_told_from_a_garbled_ticket() {
        let later = format!("gpuferry:2:anything:{}", checksum("gpuferry:2:anything"));
        for text in pasted_forms(&later) {
            assert_eq!(Key::parse(&text).unwrap_err().status, Status::VersionMismatch, "{text:?}");
        }
    }
}
