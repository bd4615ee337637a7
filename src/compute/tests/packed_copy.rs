//! Copies into and out of packed values, against the indices of each element.

use super::rig::{Array, LANE_BYTES, Rig, indices, on_each_processor, pack, position, reserve};
use crate::compute::{ArrayCopy, Placed, Unpacked, queue_copies, unpack_arrays, unpack_box};
use crate::model::{Layout, Order, Status, Type};
use crate::transfer::Processor;

on_each_processor!(
    copies_keep_the_indices_of_elements,
    unpacking_keeps_the_indices_of_elements,
    a_box_has_the_elements_that_it_names,
    neighbours_travel_as_one_piece,
    a_narrow_box_fetches_only_its_rows,
    large_copies_are_shared_out_whole,
);

fn random_bytes(rig: &mut Rig, element: Type, shape: &[u64]) -> Vec<u8> {
    let mut bytes = vec![0; shape.iter().product::<u64>() as usize * element.size_bytes()];
    rig.rng.fill(&mut bytes);
    bytes
}

/// Mostly dense in the order of `layout`.
fn random_array(rig: &mut Rig, layout: &Layout, contents: Option<&[u8]>) -> Array {
    let order = [None, Some(layout.order().other())].get(rig.rng.usize(..8)).copied();
    rig.array(layout.element(), layout.shape(), order.unwrap_or(Some(layout.order())), contents)
}

fn random_layouts(rig: &mut Rig, round: usize) -> Vec<Layout> {
    let (count, most_elements) = if round == 0 { (400, 30) } else { (rig.rng.usize(..8), 5000) };
    let mut layout =
        || Layout::new(rig.rng.choice(Type::ALL).unwrap(), rig.order(), rig.shape(most_elements));
    (0..count).map(|_| layout().unwrap()).collect()
}

fn copies_keep_the_indices_of_elements(rig: &mut Rig) {
    for round in 0..20 {
        rig.clear();
        let (layouts, mut copies, mut expected) = (random_layouts(rig, round), Vec::new(), Vec::new());
        for layout in &layouts {
            let bytes = random_bytes(rig, layout.element(), layout.shape());
            let (source, target) = (random_array(rig, layout, Some(&bytes)), random_array(rig, layout, None));
            copies.push(ArrayCopy { layout, source: source.placed, target: target.placed.clone() });
            expected.push((target, bytes));
        }
        let processor = Processor::new(rig.gpu.as_ref()).unwrap();
        // SAFETY: the arrays are alive and apart.
        unsafe { queue_copies(&processor, &copies) }.and_then(|()| processor.wait()).unwrap();
        assert!(expected.iter().all(|(target, bytes)| rig.contents(target) == *bytes), "round {round}");
    }
}

fn unpacking_keeps_the_indices_of_elements(rig: &mut Rig) {
    for round in 0..40 {
        rig.clear();
        let (layouts, mut arrays, mut expected) = (random_layouts(rig, round), Vec::new(), Vec::new());
        let mut parts = [vec![0], vec![0]];
        for layout in &layouts {
            let (bytes, part) = (random_bytes(rig, layout.element(), layout.shape()), rig.rng.usize(..5) / 4);
            let mut stored = pack(&mut parts[part], layout.element(), layout.shape(), layout.order(), &bytes);
            stored.part = part;
            let target = random_array(rig, layout, None);
            arrays.push(Unpacked { shape: layout.shape(), stored, target: target.placed.clone() });
            expected.push((target, bytes));
        }
        if round % 4 == 3 {
            rig.rng.shuffle(&mut arrays);
        }
        let regions = parts.map(|mut part| rig.upload(&mut part));
        // SAFETY: the arrays are alive and apart.
        unsafe { unpack_arrays(rig.any_sources(&regions, round as u64), &arrays) }.unwrap();
        assert!(expected.iter().all(|(target, bytes)| rig.contents(target) == *bytes), "round {round}");
    }
}

fn check_box(rig: &mut Rig, layout: &Layout, axes: &[(u64, i64, u64)], prefetches: bool) {
    let (element, shape, size) = (layout.element(), layout.shape(), layout.element().size_bytes());
    let mut value = vec![0; 7];
    let stored = reserve(&mut value, element, shape, layout.order());
    rig.rng.fill(&mut value);
    let (first, steps, counts): (Vec<_>, Vec<_>, Vec<_>) = axes.iter().copied().collect();
    let target = random_array(rig, &Layout::new(element, layout.order(), counts.clone()).unwrap(), None);
    let region = rig.upload(&mut value);
    let sources = rig.sources(&[region], || prefetches);
    // SAFETY: the arrays are alive and apart.
    unsafe { unpack_box(sources, stored, shape, &first, &steps, &counts, &target.elements) }.unwrap();
    let expected = indices(&counts).flat_map(|at| {
        let index =
            |(&at, &(first, step, _)): (&u64, &(u64, i64, u64))| (first as i64 + at as i64 * step) as u64;
        let at = Vec::from_iter(at.iter().zip(axes).map(index));
        &value[stored.offset_bytes + position(&at, shape, layout.order()) * size..][..size]
    });
    assert!(expected.eq(&rig.contents(&target)), "{axes:?} of {layout:?}");
}

fn a_box_has_the_elements_that_it_names(rig: &mut Rig) {
    for round in 0..200 {
        rig.clear();
        let shape = if round % 8 == 1 { vec![700, 3, 20] } else { rig.shape(20_000) };
        let layout = Layout::new(rig.rng.choice(Type::ALL).unwrap(), rig.order(), shape).unwrap();
        let axis = |&extent: &u64| {
            let (first, step) = (rig.rng.u64(..extent), rig.rng.choice([1, 1, 1, -1, 2, -3, 7_i64]).unwrap());
            let room = if step > 0 { extent - 1 - first } else { first };
            (first, step, rig.rng.u64(..=room / step.unsigned_abs()) + 1)
        };
        let axes = Vec::from_iter(layout.shape().iter().map(axis));
        check_box(rig, &layout, &axes, round % 2 == 1);
    }
}

fn neighbours_travel_as_one_piece(rig: &mut Rig) {
    let (mut value, order) = (Vec::new(), Order::RowMajor);
    let arrays = Vec::from_iter((0..1000).map(|_| Unpacked {
        shape: &[3],
        stored: reserve(&mut value, Type::F32, &[3], order),
        target: rig.array(Type::F32, &[3], Some(order), None).placed,
    }));
    let region = rig.upload(&mut value);
    // SAFETY: the arrays are alive and apart.
    unsafe { unpack_arrays(rig.sources(&[region], || true), &arrays) }.unwrap();
    assert_eq!(rig.fetched.get().span_count, value.len().div_ceil(LANE_BYTES));
}

fn a_narrow_box_fetches_only_its_rows(rig: &mut Rig) {
    let layout = Layout::new(Type::F64, Order::RowMajor, [300, 1000]).unwrap();
    check_box(rig, &layout, &[(299, -1, 300), (500, 1, 10)], true);
    assert_eq!(rig.fetched.get().size_bytes, 300 * 10 * 8);
}

fn large_copies_are_shared_out_whole(rig: &mut Rig) {
    let layouts =
        [3 << 20, 5, (2 << 20) + 1].map(|count| Layout::new(Type::U8, Order::RowMajor, [count]).unwrap());
    let mut contents = layouts.each_ref().map(|layout| random_bytes(rig, Type::U8, layout.shape()));
    let sides = contents.each_mut().map(|bytes| [rig.upload(bytes), rig.upload(&mut vec![0; bytes.len()])]);
    let copy = |at: usize| {
        let [source, target] = sides[at].map(|region| Placed::Dense(region, Order::RowMajor));
        ArrayCopy { layout: &layouts[at], source, target }
    };
    let processor = Processor::new(rig.gpu.as_ref()).unwrap();
    // SAFETY: the arrays are alive and apart.
    let run =
        |copies: &[ArrayCopy]| unsafe { queue_copies(&processor, copies) }.and_then(|()| processor.wait());
    run(&[0, 1, 2].map(copy)).unwrap();
    assert!(sides.map(|[_, target]| rig.download(target)) == contents);
    let too_short = ArrayCopy { target: copy(1).target, ..copy(0) };
    assert_eq!(run(&[too_short]).unwrap_err().status, Status::InternalError);
}
