//! What other builds have said, this one must understand and say alike. The records lie in `tests/compat`.

mod groups;
mod samples;

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use serde::de::{self, DeserializeOwned, value::StrDeserializer};

use super::fuzz::wire;
use super::fuzz::wire::{KINDS, Message};
use crate::ipc::{Outcome, Reply, Request, SpaceAddress, StagerRequest};
use crate::model::{Block, BlockKind, GpuId, Lifetime, Op, Order, Reference, Status, Type, Wait};

/// Checks that `redo` gives back each line of a file of records, and that the file has the `current` lines.
/// With `RECORD_ADDITIONS` set, it appends those that are missing.
pub fn check_records(name: &str, redo: impl Fn(&str) -> String, current: impl IntoIterator<Item = String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat").join(name);
    let text = std::fs::read_to_string(&path).unwrap();
    let mut recorded = BTreeSet::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        assert_eq!(redo(line), line, "this build breaks a record of {name}");
        recorded.insert(line.to_owned());
    }
    for line in current.into_iter().filter(|line| recorded.insert(line.clone())) {
        assert!(std::env::var_os("RECORD_ADDITIONS").is_some(), "run tests/compat/record to add: {line}");
        writeln!(std::fs::File::options().append(true).open(&path).unwrap(), "{line}").unwrap();
    }
}

/// `KIND FRAME MEANING`. The meaning names the fields and variants, which the frame only puts in order.
fn record<M: Message>(message: &M) -> String {
    let (frame, meaning) = wire::send(message);
    let hex: String = frame.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{} {hex} {meaning}", M::KIND)
}

#[test]
fn recorded_messages_keep_their_bytes_and_meaning() {
    let redo = |line: &str| {
        let (name, frame) = wire::parse_record(line);
        let kind = KINDS.iter().find(|kind| kind.name == name).expect("a kind of message is gone");
        let (sent, meaning) = (kind.relay)(&frame).unwrap_or_else(|cause| panic!("{cause}: {line}"));
        assert_eq!(sent, frame, "{line}");
        format!("{name} {} {meaning}", line.split(' ').nth(1).unwrap())
    };
    check_records("messages.txt", redo, samples::records());
}

/// The names of an enum's variants, which serde gives away when it is asked for one that is not there.
fn variants<E: DeserializeOwned>() -> &'static [&'static str] {
    #[derive(Debug)]
    struct Expected(&'static [&'static str]);
    impl Display for Expected {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{:?}", self.0)
        }
    }
    impl std::error::Error for Expected {}
    impl de::Error for Expected {
        fn custom<T: Display>(cause: T) -> Self {
            panic!("it is no enum: {cause}")
        }
        fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
            Self(expected)
        }
    }
    E::deserialize(StrDeserializer::<Expected>::new("")).err().expect("no variant has an empty name").0
}

#[test]
fn every_variant_has_a_sample() {
    let records = samples::records();
    let check = |kind: &str, names: &[&str]| {
        for name in names {
            let has_it = |line: &String| line.starts_with(kind) && line.contains(&format!("\"{name}\""));
            assert!(records.iter().any(has_it), "src/testing/compat/samples.rs has no {kind} with {name}");
        }
    };
    for names in [
        variants::<Request>(),
        variants::<Reference>(),
        variants::<Lifetime>(),
        variants::<Wait>(),
        variants::<Outcome>(),
        variants::<BlockKind>(),
        variants::<Type>(),
        variants::<Order>(),
        variants::<Op>(),
    ] {
        check("request", names);
    }
    check("reply", variants::<Reply>());
    check("reply", variants::<Status>());
    check("order", variants::<StagerRequest>());
}

#[test]
fn requests_know_their_number_and_their_versions() {
    assert_eq!(Request::VARIANTS as usize, variants::<Request>().len());
    assert!(samples::requests().iter().all(|request| request.version() == 1));
    assert!(samples::requests_of_version_2().iter().all(|request| request.version() == 2));
    assert!(samples::requests_of_version_3().iter().all(|request| request.version() == 3));
    assert!(groups::requests().iter().all(|request| request.version() == 3));
}

#[test]
fn keepers_and_stagers_are_found_where_they_always_were() {
    let fnv = |text: String| {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
    };
    let space = SpaceAddress { name: "größe".into(), folder: None };
    let keeper = format!("gpuferry-{:016x}", fnv(format!("{}:größe", crate::os::user_identity())));
    assert_eq!(space.keeper().name, keeper);
    let gpu = GpuId { uuid: *b"0123456789abcdef", is_mig: false };
    assert_eq!(space.stager(gpu).name, format!("{keeper}-stager1-{:016x}", fnv("0123456789abcdef".into())));
}

/// A reader compares it with what another build wrote, and would blame the peer route for a difference.
#[test]
fn the_test_pattern_never_changes() {
    let block = Block { id: 1_234_567, size_bytes: 2 << 20, kind: BlockKind::Host };
    let pattern = block.pattern();
    assert_eq!((pattern.len(), crc32fast::hash(&pattern)), (4096, 0x22b2_650d));
}
