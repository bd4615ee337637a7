//! Trees: how long the keeper keeps their outlines, which additions a total admits, and what old processes see.

use super::support::{
    ask, block, commit, export, hello, hold, named, publish, search, send, sync, three_processes,
};
use crate::ipc::{
    Addition, AdditionExtension, Collection, Export, ExportedTree, Hello, Publication, Reply, Request,
};
use crate::keeper::state::{ConnectionId, State};
use crate::model::{
    Arithmetic, Layout, Location, Node, Op, Order, OutlineId, Place, Reference, Result, Status, Tree, Type,
    Wait,
};

/// Adds the outline of `{x: length bytes, label: text}`.
fn add_outline(state: &mut State, user: ConnectionId, length: u64, text: &str) -> OutlineId {
    let mut tree = Tree::new(Node::Map).unwrap();
    tree.add(0, "x", Node::Array((Layout::new(Type::U8, Order::RowMajor, [length]).unwrap(), Place::Host)))
        .unwrap();
    tree.add(0, "label", Node::Text(text)).unwrap();
    let id = tree.outline.id().unwrap();
    assert_eq!(
        ask(state, user, Request::AddOutline(id, tree.outline.encode().unwrap().into())),
        Ok(Reply::Done)
    );
    id
}

/// It has 2 bytes in one part and 3 in the other.
fn tree(owner: ConnectionId, outline: OutlineId) -> Export {
    let host_location = Some(Location { block: block(owner as u64), offset_bytes: 256 });
    let tree = Some(Box::new(ExportedTree { outline, leaves: 2, host_bytes: 3, host_location }));
    Export { tree, ..export(owner as u64, 2) }
}

fn add(state: &mut State, adder: ConnectionId, outline: OutlineId) -> Result<Reply> {
    let extension = Some(AdditionExtension { outline: Some(outline), weight: 2.0.into(), id: None });
    let addition =
        Addition { layout: Layout::of_bytes(0), came_from_gpu: false, extension, partial: outline.short() };
    ask(
        state,
        adder,
        Request::SwapPartial { total: 1, addition, base: None, export: tree(adder, outline), tag: 1 },
    )
}

fn with_total() -> State {
    let mut state = three_processes();
    let total = Some(Arithmetic { op: Op::Mean, saturate: false, omit_nan: false, extension: None });
    publish(&mut state, 3, Publication { export: export(3, 0), total, ..named(3, "total", 0) });
    state
}

fn seal() -> Request {
    Request::Seal { total: 1, collection: Collection { expected: 0, wait: Wait::Never, hold: true } }
}

#[test]
fn an_outline_ends_with_its_last_user() {
    let state = &mut three_processes();
    let id = add_outline(state, 1, 2, "");
    publish(state, 1, Publication { export: tree(1, id), ..named(1, "a", 7) });
    ask(state, 1, Request::DropOutline(id)).unwrap();
    let held = hold(state, 2, &["a"]);
    ask(state, 3, Request::Release(Reference::Name("a".into()))).unwrap();
    assert!(matches!(ask(state, 2, Request::Outline(id)), Ok(Reply::Outline(_))));
    send(state, 2, commit(held, false, None));
    assert_eq!(
        (ask(state, 2, Request::Outline(id)), sync(state, 1)),
        (Ok(Reply::Missing { index: 0 }), vec![7])
    );
    let unknown = ask(state, 1, Request::Publish(Publication { export: tree(1, id), ..named(1, "a", 8) }));
    assert_eq!(unknown.unwrap_err().status, Status::InternalError);

    add_outline(state, 1, 2, "");
    [1, 11].into_iter().for_each(|connection| state.leave(connection));
    assert!(state.store.outlines.is_empty());
}

#[test]
fn a_total_fixes_its_text_until_it_is_collected_and_its_shapes_for_good() {
    let state = &mut with_total();
    let [first, renamed, longer] =
        [(2, "a"), (2, "b"), (3, "b")].map(|(length, text)| add_outline(state, 1, length, text));
    add(state, 1, first).unwrap();
    let refusal = add(state, 2, renamed).unwrap_err().message;
    assert!(
        refusal.starts_with("at .label: this addition is \"b\", but the total's first addition is \"a\""),
        "{refusal}"
    );

    let Ok(Reply::Sealed { summary, hold, .. }) = ask(state, 3, seal()) else { panic!("it is not sealed") };
    let extension = summary.extension.unwrap();
    assert_eq!((extension.outlines, extension.weight), (vec![first], 2.0.into()));
    send(state, 3, commit(hold, false, None));
    let refusal = add(state, 2, longer).unwrap_err().message;
    assert_eq!(refusal, "at .x: this addition is uint8 3, but the total's first addition is uint8 2");
    add(state, 2, renamed).unwrap();

    ask(state, 3, Request::Release(Reference::Serial(1))).unwrap();
    [1, 11].into_iter().for_each(|connection| state.leave(connection));
    assert!(state.store.outlines.is_empty());
}

#[test]
fn an_old_process_is_refused_trees_but_can_list_them_as_bytes() {
    let state = &mut with_total();
    state.join(4, Hello { versions: (1, 1), ..hello(4) }).unwrap();
    let id = add_outline(state, 1, 2, "");
    publish(state, 1, Publication { export: tree(1, id), ..named(1, "a", 7) });
    add(state, 2, id).unwrap();
    for request in
        [Request::Find(search(&["a"], Wait::Never)), Request::Find(search(&["total"], Wait::Never)), seal()]
    {
        assert_eq!(ask(state, 4, request).unwrap_err().status, Status::Mismatch);
    }
    let Ok(Reply::Page(page)) = ask(state, 4, Request::List { prefix: "".into(), after: 0 }) else {
        panic!("no page")
    };
    let listed =
        Vec::from_iter(page.into_iter().map(|listed| (listed.export.version(), listed.export.layout)));
    assert_eq!(listed, [(1, Layout::of_bytes(5)), (1, Layout::of_bytes(5))]);
}
