//! The groups in `gpuferry ls`, and who waits for whom.

use std::io::Write;

use gpuferry::unstable::{GroupListing, RankListing, groups};
use gpuferry::{Space, Status};
use serde_json::json;

use crate::Result;
use crate::table::{self, printable};

pub fn list(space: Option<&str>, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let groups = groups(&Space::open(space)?)?;
    if !as_json {
        return print(&groups, out);
    }
    let groups = Vec::from_iter(groups.iter().map(to_json));
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(&groups)?)?)
}

/// Prints nothing if there are none.
pub fn append(space: &Space, out: &mut dyn Write) -> Result<()> {
    match groups(space) {
        Ok(groups) if !groups.is_empty() => {
            writeln!(out)?;
            print(&groups, out)
        }
        // An older keeper has none.
        Err(cause) if cause.status() != Status::VersionMismatch => Err(cause.into()),
        _ => Ok(()),
    }
}

fn print(groups: &[GroupListing], out: &mut dyn Write) -> Result<()> {
    let rows = Vec::from_iter(groups.iter().flat_map(|group| {
        group.ranks.iter().enumerate().map(move |(number, rank)| {
            let process = rank.as_ref().map(|rank| format!("{} ({})", printable(&rank.program), rank.pid));
            let doing = match rank.as_ref().and_then(|rank| rank.waits.as_ref()) {
                Some((call, awaited)) => format!("in {call}, waiting for {}", rank_list(awaited)),
                None => state(group, rank.as_ref()).into(),
            };
            let place = format!("{number} of {}", group.ranks.len());
            [printable(&group.name), place, process.unwrap_or("-".into()), doing]
        })
    }));
    Ok(table::print(out, ["GROUP", "RANK", "PROCESS", "STATE"], &rows)?)
}

fn state(group: &GroupListing, rank: Option<&RankListing>) -> &'static str {
    match rank {
        None if group.is_formed => "gone",
        None => "absent",
        Some(rank) if rank.waits.is_some() => "waiting",
        Some(rank) if rank.has_stopped => "stopped",
        Some(_) => "working",
    }
}

/// As "1, 4-9".
fn rank_list(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(", ")
}

fn to_json(group: &GroupListing) -> serde_json::Value {
    let rank = |rank: Option<&RankListing>| {
        let waits = rank.and_then(|rank| rank.waits.as_ref());
        json!({
            "state": state(group, rank),
            "process": rank.map(|rank| json!({ "pid": rank.pid, "program": rank.program })),
            "call": waits.map(|(call, _)| call),
            "waits_for": waits.map_or(&[][..], |(_, awaited)| awaited),
        })
    };
    let ranks = Vec::from_iter(group.ranks.iter().map(Option::as_ref).map(rank));
    json!({ "name": group.name, "formed": group.is_formed, "ranks": ranks })
}
