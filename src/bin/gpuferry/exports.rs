//! `gpuferry ls` and `gpuferry rm`.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use bytesize::ByteSize;
use gpuferry::unstable::{Usage, usage};
use gpuferry::{Entry, Key, Lifetime, ListedQueue, Options, Space, Status};
use serde_json::json;

use crate::table::{self, printable};
use crate::{Result, groups};

pub fn list(space: Option<&str>, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let space = Space::open(space)?;
    let entries = space.list("", &Options::new())?;
    if as_json {
        let entries = Vec::from_iter(entries.iter().map(to_json));
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&entries)?)?);
    }
    let rows = Vec::from_iter(entries.iter().map(|entry| {
        [
            printable(&key(entry)),
            match entry.total {
                Some(total) => format!("{} ({} of {})", type_name(entry), total.op, total.count),
                None if entry.queue.is_some_and(|queue| queue.is_closed) => "queue (closed)".into(),
                None => type_name(entry),
            },
            shape_text(entry),
            ByteSize(entry.size_bytes).to_string(),
            short_place(&entry.place),
            humantime::format_duration(Duration::from_secs(entry.age.as_secs())).to_string(),
            format!("{} ({})", printable(&entry.exporter_program), entry.exporter_pid),
        ]
    }));
    table::print(out, ["KEY", "TYPE", "SHAPE", "BYTES", "PLACE", "AGE", "EXPORTER"], &rows)?;
    groups::append(&space, out)?;
    match usage(&space) {
        Ok(places) if !places.is_empty() => {
            writeln!(out)?;
            print_usage(&places, out)
        }
        // An older keeper can't say.
        Err(cause) if cause.status() != Status::VersionMismatch => Err(cause.into()),
        _ => Ok(()),
    }
}

pub fn list_memory(space: Option<&str>, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let places = usage(&Space::open(space)?)?;
    if !as_json {
        return print_usage(&places, out);
    }
    let places = Vec::from_iter(places.iter().map(|(place, Usage { blocks, held_bytes, live_bytes })| {
        json!({ "place": place, "held_bytes": held_bytes, "live_bytes": live_bytes, "blocks": blocks })
    }));
    Ok(writeln!(out, "{}", serde_json::to_string_pretty(&places)?)?)
}

fn print_usage(places: &BTreeMap<String, Usage>, out: &mut dyn Write) -> Result<()> {
    for (place, &Usage { blocks, held_bytes, live_bytes }) in places {
        let (place, held, live) = (short_place(place), ByteSize(held_bytes), ByteSize(live_bytes));
        let plural = if blocks == 1 { "" } else { "s" };
        writeln!(out, "{place}: {held} held in {blocks} block{plural}, {live} live")?;
    }
    Ok(())
}

/// As much of a UUID as tells GPUs apart, and as CUDA_VISIBLE_DEVICES accepts.
fn short_place(place: &str) -> String {
    format!("{place:.12}")
}

fn type_name(entry: &Entry) -> String {
    match (entry.queue, entry.leaves) {
        (Some(_), _) => "queue".into(),
        (_, Some(_)) => "tree".into(),
        _ => entry.description.layout.element().to_string(),
    }
}

fn shape_text(entry: &Entry) -> String {
    match (entry.queue, entry.leaves) {
        (Some(ListedQueue { depth, capacity: Some(capacity), .. }), _) => {
            format!("depth {depth} of {capacity}")
        }
        (Some(ListedQueue { depth, .. }), _) => format!("depth {depth}"),
        (_, Some(count)) => format!("{count} leaves"),
        _ => entry.description.layout.shape_text(),
    }
}

fn key(entry: &Entry) -> String {
    entry.name.clone().unwrap_or_else(|| entry.ticket.to_string())
}

fn to_json(entry: &Entry) -> serde_json::Value {
    let layout = &entry.description.layout;
    json!({
        "key": key(entry),
        "ticket": entry.ticket.to_string(),
        "name": entry.name,
        "type": type_name(entry),
        "leaves": entry.leaves,
        "order": layout.order().to_string(),
        "shape": layout.shape(),
        "bytes": entry.size_bytes,
        "total": entry.total.map(|total| json!({ "op": total.op.to_string(), "count": total.count, "partials": total.partials })),
        "queue": entry.queue.map(|queue| json!({ "depth": queue.depth, "capacity": queue.capacity, "closed": queue.is_closed })),
        "place": entry.place,
        "age_seconds": entry.age.as_secs_f64(),
        "lifetime": match entry.lifetime {
            Lifetime::Process => "process",
            Lifetime::Space => "space",
            _ => "kept",
        },
        "exporter": { "pid": entry.exporter_pid, "program": entry.exporter_program },
    })
}

pub fn remove(space: Option<&str>, keys: &[String], prefix: Option<&str>, all: bool) -> Result<()> {
    // A garbled key stops the command before anything is released.
    let keys = keys.iter().map(|key| Key::parse(key)).collect::<std::result::Result<Vec<_>, _>>()?;
    if prefix == Some("") {
        return Err("the prefix is empty. To release everything, use --all".into());
    }
    let space = Space::open(space)?;
    if all || prefix.is_some() {
        space.clear(prefix, &Options::new())?;
    }
    Ok(keys.iter().try_for_each(|key| space.release(key, &Options::new()))?)
}
