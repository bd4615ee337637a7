//! Trees, and the options that came with them, as another crate sees them. Each test runs on host arrays, and with
//! `--include-ignored` on a GPU too, real or simulated.

use gpuferry::*;

struct Test {
    space: Space,
    place: Place,
}

/// Nothing outlasts the test.
fn plain() -> Options<'static> {
    Options::new().lifetime(Lifetime::Process)
}

macro_rules! on_host_and_gpu {
    ($($name:ident),* $(,)?) => {
        mod host {
            $(#[test]
            fn $name() -> gpuferry::Result<()> {
                super::$name(&super::Test::new(stringify!($name), gpuferry::Place::Host))
            })*
        }
        mod gpu {
            $(#[test]
            #[ignore = "it needs a driver"]
            fn $name() -> gpuferry::Result<()> {
                super::$name(&super::Test::new(stringify!($name), gpuferry::Place::Gpu(0)))
            })*
        }
    };
}

on_host_and_gpu!(
    trees_fold_by_path_with_an_operation_for_each_branch,
    a_total_of_trees_weighs_its_additions_and_leaves_out_nan,
    an_allocated_tree_is_published_and_imported_in_place,
    a_branch_and_a_box_are_read_alone,
    tiles_are_averaged_where_they_overlap,
    trees_concatenate_and_numbers_become_vectors,
    a_number_is_not_joined_to_float8_values,
    branches_that_are_imported_in_place_are_told_apart,
    an_import_stays_read_only_beside_one_of_its_branches,
    an_addition_that_is_refused_for_a_host_leaf_leaves_the_total_whole,
);

impl Test {
    fn new(name: &str, place: Place) -> Self {
        Self {
            space: Space::open(Some(&format!("trees-{}-{name}-{place}", std::process::id()))).unwrap(),
            place,
        }
    }

    fn array<T: Element>(&self, values: &[T], shape: &[usize]) -> Array {
        Array::copy_of(Source::from(values).with_shape(shape, Order::RowMajor), self.place).unwrap()
    }

    /// `{w, steps, loss, unit}`, in that order or the reverse.
    fn model(&self, w: [f32; 3], steps: i64, loss: f64, is_reversed: bool) -> Tree<Array> {
        let number =
            Array::copy_of(Source::from(&[loss]).with_shape([], Order::RowMajor), Place::Host).unwrap();
        let mut nodes = vec![
            ("w", Node::Array(self.array(&w, &[3]))),
            ("steps", Node::Array(self.array(&[steps], &[]))),
            ("loss", Node::Number(number)),
            ("unit", Node::Text("nats")),
        ];
        nodes.sort_by_key(
            |(key, _)| if is_reversed { std::cmp::Reverse(*key) } else { std::cmp::Reverse("") },
        );
        let mut tree = Tree::new(Node::Map).unwrap();
        nodes.into_iter().for_each(|(key, node)| _ = tree.add(0, key, node).unwrap());
        tree
    }

    fn export(&self, tree: &Tree<Array>) -> Key {
        self.space.export(None, &sources(tree), &plain()).unwrap().into()
    }
}

fn sources(tree: &Tree<Array>) -> Tree<Source<'_>> {
    tree.map(|_, array| Ok(array.into())).unwrap()
}

fn leaf<T: Element + bytemuck::Pod>(tree: &Tree<Array>, key: &str) -> Vec<T> {
    tree.array(&[key.into()]).unwrap().to_vec().unwrap()
}

fn trees_fold_by_path_with_an_operation_for_each_branch(test: &Test) -> Result<()> {
    let keys = [
        test.export(&test.model([1., 2., 3.], 10, 0.5, false)),
        test.export(&test.model([5., 6., 7.], 15, 2., true)),
    ];
    let mut operations = Tree::<Array>::new(Node::Map)?;
    for (key, op) in [("w", "mean"), ("steps", "mean")] {
        operations.add(0, key, Node::Text(op))?;
    }
    let query = Query::Reduce(Op::ByBranch, &keys);
    let refusal = test.space.fetch_tree(query, &plain().operations(&operations).release(true)).unwrap_err();
    assert!(refusal.to_string().contains("at .loss: no operation"), "{refusal}");

    operations.add(0, "loss", Node::Text("max"))?;
    let mut model = test.model([0.; 3], 0, 0., true);
    let mut targets = model.map_mut(|_, array| Ok(Target::from(array)))?;
    test.space.read(query, &mut targets, &plain().operations(&operations).weights(&[1., 3.]))?;
    assert_eq!((leaf::<f32>(&model, "w"), leaf::<i64>(&model, "steps")), (vec![4., 5., 6.], vec![14]));
    assert_eq!(leaf::<f64>(&model, "loss"), [2.]);

    let wide = test.space.fetch_tree(Query::Reduce(Op::Mean, &keys), &plain().element(Type::F64))?;
    assert_eq!((leaf::<f64>(&wide, "w"), leaf::<f64>(&wide, "steps")), (vec![3., 4., 5.], vec![12.5]));
    let places = ["w", "loss"].map(|key| wide.array(&[key.into()]).unwrap().place());
    assert_eq!(places, [test.place, Place::Host]);
    Ok(())
}

fn a_total_of_trees_weighs_its_additions_and_leaves_out_nan(test: &Test) -> Result<()> {
    let (space, nan) = (&test.space, f32::NAN);
    let total = Key::from(space.new_total(None, Op::NanMean, &plain())?);
    for round in 0..2 {
        for (w, steps, weight) in [([1., nan, nan], 10, 1.), ([5., 6., nan], 20, 2.), ([5., 3., nan], 30, 1.)]
        {
            let model = test.model(w, steps, 1., steps == 20 + round);
            space.accumulate(&total, &sources(&model), &plain().weights(&[weight]))?;
        }
        let mut other = test.model([0.; 3], 0, 0., false);
        other.add(0, "extra", Node::Nothing)?;
        let refusal = space.accumulate(&total, &sources(&other), &plain()).unwrap_err();
        assert!(refusal.to_string().contains("this addition has .extra, but the total's first"), "{refusal}");

        let mean = space.fetch_tree(Query::Collect(&total, 3), &plain())?;
        assert_eq!(format!("{:?}", leaf::<f32>(&mean, "w")), "[4.0, 5.0, NaN]");
        assert_eq!(leaf::<i64>(&mean, "steps"), [20]);
        assert!(matches!(mean.node(mean.find(0, &["unit".into()])?), Node::Text("nats")));
    }

    let total = Key::from(space.new_total(None, Op::Mean, &plain())?);
    space.accumulate(&total, &test.array(&[1u8, 2], &[2]), &plain())?;
    space.accumulate(&total, &test.array(&[5u8, 10], &[2]), &plain().weights(&[3.]))?;
    assert_eq!(space.fetch(Query::Collect(&total, 2), &plain())?.to_vec::<f64>()?, [4., 8.]);
    Ok(())
}

fn an_allocated_tree_is_published_and_imported_in_place(test: &Test) -> Result<()> {
    let (space, model) = (&test.space, test.model([1., 2., 3.], 4, 5., false));
    let mut buffer = space.alloc_tree(&model.map(|_, array| array.describe())?, &plain().writable(true))?;
    let key = Key::from(buffer.publish(None, &plain())?);
    let imported = space.import(&key, &plain().writable(true).place(test.place))?;
    space.read(Query::Array(&test.export(&model)), &mut buffer, &plain())?;

    let seen = space.fetch_tree(Query::Array(&space.export(None, &imported, &plain())?.into()), &plain())?;
    assert_eq!((leaf::<f32>(&seen, "w"), leaf::<f64>(&seen, "loss")), (vec![1., 2., 3.], vec![5.]));
    assert_eq!(space.list("", &plain())?[0].leaves, Some(4));
    Ok(())
}

fn a_branch_and_a_box_are_read_alone(test: &Test) -> Result<()> {
    let mut tree = Tree::new(Node::Map)?;
    let list = tree.add(0, "layers", Node::List(&[]))?;
    tree.push(list, Node::Nothing)?;
    tree.push(list, Node::Array(test.array(&Vec::from_iter(0..12), &[3, 4])))?;
    let (key, path) = (test.export(&tree), [Step::Name("layers"), Step::Index(1)]);
    let part = [Slice::Index(-1), Slice::Range { first: 3, count: 2, step: -2 }];
    let options = plain().path(&path).part(&part);
    assert_eq!(test.space.fetch(Query::Array(&key), &options)?.to_vec::<i32>()?, [11, 9]);
    assert_eq!(Array::copy_of(&test.space.import(&key, &options)?, Place::Host)?.to_vec::<i32>()?, [11, 9]);
    let whole = test.space.import(&key, &plain().path(&path))?;
    assert_eq!(Array::copy_of(&whole, Place::Host)?.to_vec::<i32>()?, Vec::from_iter(0..12));
    let refusal = test.space.fetch(Query::Array(&key), &plain().path(&["layer".into()])).unwrap_err();
    assert!(refusal.to_string().ends_with("there is no .layer. There is only .layers"), "{refusal}");
    Ok(())
}

fn tiles_are_averaged_where_they_overlap(test: &Test) -> Result<()> {
    let export = |values: &[f32]| {
        test.space.export(None, &test.array(values, &[1, values.len()]), &plain()).map(Key::from)
    };
    let keys = [export(&[1., 2., 3.])?, export(&[5., 7.])?];
    let image = test.space.fetch(Query::Reduce(Op::Mean, &keys), &plain().tiles(&[0, 0, 0, 2], &[1, 5]))?;
    assert_eq!(image.to_vec::<f32>()?, [1., 2., 4., 7., 0.]);
    Ok(())
}

fn trees_concatenate_and_numbers_become_vectors(test: &Test) -> Result<()> {
    let keys = [
        test.export(&test.model([1., 2., 3.], 10, 0.5, false)),
        test.export(&test.model([5., 6., 7.], 15, 2., true)),
    ];
    let joined = test.space.fetch_tree(Query::Concat(0, &keys), &plain())?;
    assert_eq!(
        (leaf::<f32>(&joined, "w"), leaf::<f64>(&joined, "loss")),
        (vec![1., 2., 3., 5., 6., 7.], vec![0.5, 2.])
    );
    let stacked = test.space.fetch_tree(Query::Concat(1, &keys), &plain().order(Order::RowMajor))?;
    assert_eq!(leaf::<f32>(&stacked, "w"), [1., 5., 2., 6., 3., 7.]);
    Ok(())
}

fn pair<A: Leaf>(a: A, b: A) -> Result<Tree<A>> {
    let mut tree = Tree::new(Node::Map)?;
    tree.add(0, "a", Node::Array(a))?;
    tree.add(0, "b", Node::Array(b)).map(|_| tree)
}

fn a_number_is_not_joined_to_float8_values(test: &Test) -> Result<()> {
    let number = Tree::new(Node::Number(Source::from(&[3i64])))?;
    let bytes = Source::from(&[1u8, 2]).with_layout(Layout::new(Type::F8E5M2, Order::RowMajor, [2])?);
    let keys = [
        test.space.export(None, &number, &plain())?.into(),
        test.space.export(None, bytes, &plain())?.into(),
    ];
    let refusal = test.space.fetch_tree(Query::Concat(0, &keys), &plain()).unwrap_err();
    assert_eq!(refusal.status(), Status::Mismatch, "{refusal}");
    Ok(())
}

fn branches_that_are_imported_in_place_are_told_apart(test: &Test) -> Result<()> {
    let (space, writable) = (&test.space, plain().writable(true).place(test.place));
    let values = pair(test.array(&[1f32, 2.], &[2]), test.array(&[3f32, 4.], &[2]))?;
    let buffer = space.alloc_tree(&values.map(|_, array| array.describe())?, &writable)?;
    let key = Key::from(buffer.publish(None, &plain())?);
    let import = |name: &str| space.import(&key, &writable.path(&[name.into()]));
    let (mut a, mut b) = (import("a")?, import("b")?);
    let mut targets = pair(Target::from(&mut a), Target::from(&mut b))?;
    space.read(Query::Array(&test.export(&values)), &mut targets, &plain())?;

    let seen = space.fetch_tree(Query::Array(&key), &plain())?;
    assert_eq!((leaf::<f32>(&seen, "a"), leaf::<f32>(&seen, "b")), (vec![1., 2.], vec![3., 4.]));
    Ok(())
}

fn an_import_stays_read_only_beside_one_of_its_branches(test: &Test) -> Result<()> {
    let (space, in_place) = (&test.space, plain().place(test.place));
    // Too large to go through the host.
    let large = vec![1u8; 3 << 20];
    let mut tree = pair(test.array(&large, &[large.len()]), test.array(&[2u8], &[1]))?;
    tree.add(0, "c", Node::Array(test.array(&[3u8], &[1])))?;
    let key = test.export(&tree);
    let (whole, _branch) =
        (space.import(&key, &in_place)?, space.import(&key, &in_place.path(&["b".into()]))?);
    // SAFETY: the buffer is open, and the write is refused.
    let target = unsafe { Target::from_raw(whole.raw_tree()?.array(&["c".into()])?.clone(), None) };
    let refusal = copy(target, &[9u8], &plain()).unwrap_err();
    assert!(refusal.to_string().contains("overlaps an imported buffer"), "{refusal}");
    Ok(())
}

fn an_addition_that_is_refused_for_a_host_leaf_leaves_the_total_whole(test: &Test) -> Result<()> {
    let (space, first, words) = (&test.space, test.array(&[1f32, 2.], &[2]), [0u32; 4]);
    let total = Key::from(space.new_total(None, Op::Sum, &plain())?);
    space.accumulate(&total, &pair(Source::from(&first), Source::from(&[3f32, 4.]))?, &plain())?;

    let (data, layout) = (words.as_ptr().wrapping_byte_add(1).cast_mut().cast(), first.layout().clone());
    // SAFETY: both elements lie within `words`.
    let unaligned = unsafe { Source::from_raw(RawArray { data, place: Place::Host, layout }, Some(&[2])) };
    let refusal = space.accumulate(&total, &pair(Source::from(&first), unaligned)?, &plain()).unwrap_err();
    assert!(refusal.to_string().contains("at .b: "), "{refusal}");

    let sum = space.fetch_tree(Query::Collect(&total, 1), &plain())?;
    assert_eq!((leaf::<f32>(&sum, "a"), leaf::<f32>(&sum, "b")), (vec![1., 2.], vec![3., 4.]));
    Ok(())
}
