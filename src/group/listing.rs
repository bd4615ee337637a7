//! The groups of a space, and who in them waits for whom.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::page::{FORMAT, Page, wall_clock_ms};
use super::wait::ACTIVITIES;
use crate::ipc::{RankProcess, Reply, Request, Roster};
use crate::model::{RankSet, Result};
use crate::session::Session;
use crate::transfer::Supplier;

/// A rank that waits says so again several times as often.
const FRESH_MS: u64 = 1_000;

/// A group at one moment.
pub struct GroupListing {
    /// Several groups can have one name, since a group frees it when it forms.
    pub name: String,
    /// Whether all its ranks have come.
    pub is_formed: bool,
    /// `None` for a rank that has yet to come, or has gone.
    pub ranks: Vec<Option<RankListing>>,
}

/// A rank at one moment.
pub struct RankListing {
    /// Its process.
    pub pid: u32,
    /// The name of that process's program.
    pub program: String,
    /// Whether it can only shrink or close the group.
    pub has_stopped: bool,
    /// The call in which it waits, and the ranks that it waits for.
    pub waits: Option<(&'static str, Vec<usize>)>,
}

pub fn list_groups(session: &Session) -> Result<Vec<GroupListing>> {
    match session.client.ask(&Request::ListGroups)? {
        Reply::Groups(rosters) => Ok(rosters.into_iter().map(|roster| list_group(session, roster)).collect()),
        other => Err(other.unexpected()),
    }
}

fn list_group(session: &Session, Roster { name, page, format, is_formed, ranks }: Roster) -> GroupListing {
    // The group may have ended since.
    let open = || Page::open(&page, &session.client.handles(&[page.id])?[0], ranks.len());
    let page = (is_formed && format == FORMAT).then(open).and_then(Result::ok);
    let absent = Vec::from_iter((0..ranks.len()).filter(|&rank| ranks[rank].is_none()));
    let list_rank = |(rank, process): (usize, Option<RankProcess>)| {
        let RankProcess { pid, program, .. } = process?;
        let waits = match &page {
            Some(page) => waits_of(page, rank),
            None => (!is_formed).then(|| ("join", absent.clone())),
        };
        let has_stopped = page.as_ref().is_some_and(|page| page.has_stopped(rank));
        Some(RankListing { pid, program, has_stopped, waits })
    };
    GroupListing { name, is_formed, ranks: ranks.into_iter().enumerate().map(list_rank).collect() }
}

fn waits_of(page: &Page, rank: usize) -> Option<(&'static str, Vec<usize>)> {
    let waiting = &page.rows()[rank].waiting;
    let is_fresh = waiting.noted_at_ms.load(SeqCst).abs_diff(wall_clock_ms()) < FRESH_MS;
    let activity = ACTIVITIES.get(waiting.activity.load(Relaxed) as usize).filter(|_| is_fresh)?;
    Some((activity, RankSet(waiting.awaited.each_ref().map(|word| word.load(Relaxed))).iter().collect()))
}
