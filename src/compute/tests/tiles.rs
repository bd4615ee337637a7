//! Folds of tiles against the reference.

use super::reference::{decode, random_element};
use super::rig::{Rig, indices, on_each_processor, pack, position};
use super::rule_reference::{Total, random_operand_type, random_rule, random_weight};
use crate::compute::{Stored, Tile, fold_tiles};
use crate::model::Order;

on_each_processor!(tiles_fold_as_the_reference_does, many_tiles_are_each_fetched_about_once);

/// Each box is where a tile starts, and its shape. Gives the tiles' size in bytes.
fn check(rig: &mut Rig, shape: &[u64], boxes: Vec<(Vec<u64>, Vec<u64>)>, prefetches: bool) -> usize {
    let (rule, usual_order) = (random_rule(&mut rig.rng), rig.order());
    let usual_element = random_operand_type(&mut rig.rng, rule);
    let mut totals = vec![Total::default(); shape.iter().product::<u64>() as usize];
    let (mut tiles, mut regions) = (Vec::new(), Vec::new());
    for (at, own_shape) in boxes {
        let (element, order) = match rig.rng.u8(..4) {
            0 => (random_operand_type(&mut rig.rng, rule), rig.order()),
            _ => (usual_element, usual_order),
        };
        let (weight, wild) = (random_weight(&mut rig.rng), rig.rng.u8(..4) == 0);
        let (mut contents, mut value) = (Vec::new(), Vec::new());
        for mut index in indices(&own_shape) {
            index.iter_mut().zip(&at).for_each(|(index, start)| *index += start);
            let bytes = random_element(&mut rig.rng, element, wild);
            totals[position(&index, shape, Order::ColumnMajor)].absorb(rule, decode(element, &bytes), weight);
            contents.extend(bytes);
        }
        let stored = Stored { part: tiles.len(), ..pack(&mut value, element, &own_shape, order, &contents) };
        tiles.push(Tile { stored, shape: own_shape, at, weight });
        regions.push(rig.upload(&mut value));
    }
    let order = rig.rng.bool().then(|| rig.order());
    let target = rig.array(rule.result, shape, order, None);
    // SAFETY: the arrays are alive and apart.
    unsafe { fold_tiles(rig.sources(&regions, || prefetches), rule, &tiles, shape, &target.elements) }
        .unwrap();
    for (total, bytes) in totals.iter().zip(rig.contents(&target).chunks(rule.result.size_bytes())) {
        assert!(total.gives(rule, total.1, bytes), "{rule:?} {shape:?} of {} tiles: {bytes:?}", tiles.len());
    }
    regions.iter().map(|region| region.size_bytes()).sum()
}

fn tiles_fold_as_the_reference_does(rig: &mut Rig) {
    for round in 0..200 {
        rig.clear();
        let (shape, tile_count, longest) = match round % 25 {
            0 => (vec![90, 110], 150, 12),
            1 => (vec![2500, 3], 4, 2500),
            2..6 => (rig.shape(300), rig.rng.usize(20..60), 300),
            _ => (rig.shape(2000), rig.rng.usize(..6), 2000),
        };
        let mut axis = |&extent: &u64| {
            let length = rig.rng.u64(1..=extent.min(longest));
            (rig.rng.u64(..=extent - length), length)
        };
        let boxes = (0..tile_count).map(|_| shape.iter().map(&mut axis).collect()).collect();
        check(rig, &shape, boxes, round % 2 == 1);
    }
}

fn many_tiles_are_each_fetched_about_once(rig: &mut Rig) {
    let boxes = indices(&[20, 20]).map(|at| (vec![14 * at[0], 14 * at[1]], vec![16, 16])).collect();
    let size_bytes = check(rig, &[282, 282], boxes, true);
    assert!(rig.fetched.get().size_bytes < 2 * size_bytes, "{:?} of {size_bytes}", rig.fetched);
}
