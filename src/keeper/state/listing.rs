//! What the space holds, key by key or in sum.

use std::collections::HashMap;

use super::queues::Queues;
use super::store::{Record, Store};
use super::total::Total;
use super::totals::Totals;
use crate::ipc::{
    BlockUsage, Export, ExportedTree, Exporter, Listed, ListedTotal, PAGE_LENGTH, Reply, Summary, version_of,
};
use crate::model::{Block, BlockId, Layout, Recipe, Serial, Type};

/// A queue, a tree, or an export of a type that the reader's `version` lacks is shown as bytes, so that it can still
/// be released.
pub fn list(
    store: &Store,
    totals: &Totals,
    queues: &Queues,
    version: u32,
    prefix: &str,
    after: Serial,
) -> Reply {
    let wanted = store.records_after(after).filter(|(_, record)| {
        !record.is_released && record.name.as_deref().unwrap_or_default().starts_with(prefix)
    });
    let mut listed_queues = Vec::new();
    let page = wanted.take(PAGE_LENGTH).map(|(serial, record)| {
        let mut export = record.export.clone();
        let mut total = totals.get(serial).map(|total| list_total(store, total, &mut export));
        if let Some(queue) = queues.get(serial) {
            let values = || queue.values().map(|value| &store.record(value).export);
            export.location = values().flat_map(Export::slots).next().map(|(location, _)| location.clone());
            export.layout = Layout::of_bytes(size_of_all(values()).min(i64::MAX as u64) as usize);
            listed_queues.push((serial, queue.listed()));
        }
        if export.tree.is_some() {
            let size_bytes = total.map_or(export.size_bytes(), |total| total.size_bytes as usize);
            let first = export.slots().next().map(|(location, _)| location.clone());
            export.location = first;
            export.layout = Layout::of_bytes(size_bytes);
        }
        if version < 3 {
            export.tree = None;
            total.iter_mut().for_each(|total| total.op = total.op.without_nan());
        }
        if version_of(export.layout.element()) > version {
            export.layout = export.layout.with_element(Type::U8).expect("no type is smaller");
        }
        Listed {
            serial,
            name: record.name.clone(),
            export,
            lifetime: record.lifetime,
            age_ms: store.now_ms - record.made_at_ms,
            exporter: Exporter::clone(&record.exporter),
            total,
        }
    });
    let page = page.collect();
    match version < 3 || listed_queues.is_empty() {
        true => Reply::Page(page),
        false => Reply::PageWithQueues(page, listed_queues),
    }
}

/// Also makes `export` describe what collecting would give.
fn list_total(store: &Store, total: &Total, export: &mut Export) -> ListedTotal {
    let serials = total.partials_oldest_first();
    let partials = || serials.iter().map(|&partial| &store.record(partial).export);
    if let Some(Summary { arithmetic, layout, came_from_gpu, extension, .. }) = total.summary() {
        let recipe = Recipe { arithmetic, operations: None, is_weighted: false };
        let result = recipe.rule(layout.element()).and_then(|it| layout.with_element(it.result));
        (export.layout, export.came_from_gpu) = (result.unwrap_or(layout), came_from_gpu);
        export.tree = extension.and_then(|it| it.outlines.first().copied()).map(|outline| {
            let leaves = partials().find_map(|partial| Some(partial.tree.as_ref()?.leaves)).unwrap_or(0);
            Box::new(ExportedTree { outline, leaves, host_bytes: 0, host_location: None })
        });
    }
    export.location = partials().flat_map(Export::slots).next().map(|(location, _)| location.clone());
    ListedTotal {
        op: total.arithmetic.op,
        count: total.count,
        partials: serials.len() as u32,
        size_bytes: size_of_all(partials()),
    }
}

pub fn census(store: &Store) -> Reply {
    Reply::Census {
        keys: store.key_count as u64,
        size_bytes: size_of_all(store.records_after(0).map(|(_, record)| &record.export)),
        spare_bytes: store.blocks.spare_bytes(store.now_ms),
    }
}

pub fn usage(store: &Store) -> Reply {
    let mut live = HashMap::<BlockId, u64>::new();
    for (_, Record { export, .. }) in store.records_after(0) {
        for (location, size_bytes) in export.slots() {
            let live_bytes = live.entry(location.block.id).or_default();
            *live_bytes = live_bytes.saturating_add(size_bytes as u64);
        }
    }
    let usage = |block: &Block| BlockUsage {
        block: block.clone(),
        held_bytes: block.size_bytes as u64,
        live_bytes: live.get(&block.id).copied().unwrap_or(0),
    };
    Reply::Usage(store.blocks.shared().map(usage).collect())
}

/// The sizes are only what clients claim, so their sum can overflow.
fn size_of_all<'a>(exports: impl Iterator<Item = &'a Export>) -> u64 {
    exports.map(|export| export.size_bytes() as u64).fold(0, u64::saturating_add)
}
