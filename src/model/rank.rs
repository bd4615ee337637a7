//! The ranks of a group, in sets and in messages.
//!
//! A message can reach ranks that count from 0 and ranks that count from 1. So its numbers are marked, and each
//! rank puts its own in.

use std::fmt::{self, Display};

pub const MAX_RANKS: usize = 256;

/// [`Quoted`](super::Quoted) escapes it, so no user's text has it.
const MARK: char = '\u{e000}';

/// Prints as "rank 3".
#[derive(Clone, Copy)]
pub struct Rank(pub usize);

impl Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {MARK}{}", self.0)
    }
}

/// Prints as "rank 3", or "ranks 1, 4 and 5".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankSet(pub [u64; MAX_RANKS / 64]);

impl RankSet {
    pub fn contains(self, rank: usize) -> bool {
        self.0[rank / 64] >> (rank % 64) & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..MAX_RANKS).filter(move |&rank| self.contains(rank))
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl FromIterator<usize> for RankSet {
    fn from_iter<I: IntoIterator<Item = usize>>(ranks: I) -> Self {
        let mut set = Self::default();
        ranks.into_iter().for_each(|rank| set.0[rank / 64] |= 1 << (rank % 64));
        set
    }
}

impl Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_NAMED: usize = 32;
        let mut names = Vec::from_iter(self.iter().map(|rank| format!("{MARK}{rank}")));
        if names.len() > MAX_NAMED + 1 {
            let others = names.split_off(MAX_NAMED);
            names.push(format!("{} more", others.len()));
        }
        match &names[..] {
            [] => f.write_str("no rank"),
            [only] => write!(f, "rank {only}"),
            [earlier @ .., last] => write!(f, "ranks {} and {last}", earlier.join(", ")),
        }
    }
}

/// The message as a reader needs it whose ranks count from `first`.
pub fn number_ranks(message: &str, first: usize) -> String {
    let mut pieces = message.split(MARK);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
        match piece[..piece.len() - rest.len()].parse::<usize>() {
            Ok(rank) => format!("{text}{}{rest}", rank.saturating_add(first)),
            Err(_) => text + piece,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Quoted;

    #[test]
    fn only_ranks_are_renumbered() {
        let (name, missing) = (Quoted("rank 2 \u{e000}7"), RankSet::from_iter([0, 9, 255]));
        let message = format!("{} of {name} waited 5 ms for {missing}", Rank(3));
        let expected = r#"rank 4 of "rank 2 \u{e000}7" waited 5 ms for ranks 1, 10 and 256"#;
        assert_eq!(number_ranks(&message, 1), expected);
        assert!(number_ranks(&RankSet::from_iter(0..256).to_string(), 0).ends_with("30, 31 and 224 more"));
    }
}
