//! A tree's description, which a reader and the keeper get from another process, and all that is done with one.

use fastrand::Rng;

use crate::model::{Arithmetic, Kind, Layout, Node, Op, Order, Outline, Pairing, Place, Recipe, Tree, Type};

pub fn check(input: &[u8]) -> bool {
    let Ok(outline) = Outline::decode(input) else { return false };
    let (structure, again) = (&outline.structure, Outline::decode(&outline.encode().unwrap()).unwrap());
    assert_eq!(outline.id(), again.id());
    let packing = &structure.index().unwrap().packing;
    let mut rooms =
        Vec::from_iter(structure.arrays().zip(&packing.offsets).map(|(array, &offset)| {
            (usize::from(array.is_on_gpu), offset, offset + array.layout.size_bytes())
        }));
    rooms.retain(|&(_, start, end)| end > start);
    rooms.sort_unstable();
    assert!(rooms.iter().all(|&(part, start, end)| start % 16 == 0 && end <= packing.part_bytes[part]));
    assert!(rooms.windows(2).all(|pair| pair[0].0 < pair[1].0 || pair[0].2 <= pair[1].1), "arrays overlap");
    for child in (1..structure.node_count()).filter(|&node| structure.parent(node) == 0) {
        let (branch, arrays) = outline.branch(&[structure.step(child)]).unwrap();
        assert_eq!(branch.structure.kind(0), structure.kind(child), "at {}", structure.path(child));
        assert!(arrays.iter().map(|&array| structure.array(array)).eq(branch.structure.arrays()));
        assert!(Pairing::new(&outline, &branch, &|side| side.to_string()).is_err());
    }
    let arithmetic = Arithmetic { op: Op::ByBranch, saturate: false, omit_nan: false, extension: None };
    if let Ok(recipe) = Recipe::new(arithmetic, Some(outline.clone()), false) {
        assert!((0..structure.node_count()).any(|node| *structure.kind(node) == Kind::Text));
        let _ = recipe.rules(&outline, |_| (Type::F32, false));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(1);
    Vec::from_iter((0..20).map(|count| random_tree(&mut rng, count).outline.encode().unwrap()))
}

fn random_tree(rng: &mut Rng, count: i64) -> Tree<(Layout, Place)> {
    let (mut tree, mut containers) = (Tree::new(Node::Map).unwrap(), vec![0]);
    for key in 0..count {
        let (element, place) =
            (rng.choice(Type::ALL).unwrap(), rng.choice([Place::Host, Place::Gpu(0)]).unwrap());
        let array = |shape: &[u64], place| (Layout::new(element, Order::RowMajor, shape).unwrap(), place);
        let node = match rng.u8(..7) {
            0 => Node::Map,
            1 => Node::List(&[]),
            2 => Node::Text("sum"),
            3 => Node::Nothing,
            4 => Node::Number(array(&[], Place::Host)),
            _ => Node::Array(array(&[rng.u64(..4), rng.u64(..300)], place)),
        };
        let (is_container, parent) =
            (matches!(node, Node::Map | Node::List(_)), *rng.choice(&containers).unwrap());
        let added = if rng.bool() {
            tree.add(parent, key, node)
        } else {
            tree.add(parent, &*format!("k{key}"), node)
        };
        containers.extend(added.ok().filter(|_| is_container));
    }
    tree
}
