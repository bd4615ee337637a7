//! Additions with ids, which are counted once.

use super::support::{ask, commit, export, named, publish, replies, send, sync, three_processes};
use crate::ipc::{Addition, AdditionExtension, Collection, Outcome, Publication, Reply, Request, Tag};
use crate::keeper::state::{ConnectionId, State};
use crate::model::{Arithmetic, BlockId, Op, Serial, Wait};

const TOTAL: Serial = 1;

fn with_total() -> State {
    let mut state = three_processes();
    let total = Some(Arithmetic { op: Op::Sum, saturate: false, omit_nan: false, extension: None });
    publish(&mut state, 3, Publication { export: export(3, 0), total, ..named(3, "total", 0) });
    state
}

fn addition(id: i64) -> Addition {
    let extension = Some(AdditionExtension { outline: None, weight: 1.0.into(), id: Some(id) });
    Addition { layout: export(0, 2).layout, came_from_gpu: false, extension, partial: 0 }
}

fn begin(id: i64) -> Request {
    Request::BeginAddition { total: TOTAL, addition: addition(id) }
}

fn end(adder: ConnectionId, tag: Tag) -> Request {
    Request::EndAddition {
        total: TOTAL,
        partial: 0,
        outcome: Outcome::Started(export(adder as BlockId, 2), tag),
    }
}

/// For an adder that has no partial.
fn swap(adder: ConnectionId, id: i64) -> Request {
    let export = export(adder as BlockId, 2);
    Request::SwapPartial { total: TOTAL, addition: addition(id), base: None, export, tag: 0 }
}

/// Gives the count.
fn collect(state: &mut State, succeeds: bool) -> u64 {
    let collection = Collection { expected: 0, wait: Wait::Never, hold: true };
    let Ok(Reply::Sealed { hold, summary, .. }) = ask(state, 3, Request::Seal { total: TOTAL, collection })
    else {
        panic!()
    };
    assert_eq!(summary.extension, None, "ids leave a total readable by old processes");
    let given_up = Request::Finish { hold, succeeded: false, release: false };
    send(state, 3, if succeeds { commit(hold, false, None) } else { given_up });
    summary.count
}

#[test]
fn a_repeat_changes_nothing_until_a_collect_has_succeeded() {
    let state = &mut with_total();
    assert!(matches!(ask(state, 1, swap(1, 7)), Ok(Reply::Swapped { .. })));
    assert_eq!(collect(state, false), 1);
    for repeat in [swap(2, 7), begin(7), Request::PeekPartial { total: TOTAL, addition: addition(7) }] {
        assert_eq!(ask(state, 2, repeat), Ok(Reply::Repeated));
    }
    assert!(state.is_out_of_turn(2, &end(2, 0)), "a repeat begins nothing");
    assert_eq!(collect(state, true), 1);
    assert!(matches!(ask(state, 2, swap(2, 7)), Ok(Reply::Swapped { .. })));
}

#[test]
fn a_repeat_waits_for_the_outcome_of_the_first() {
    let state = &mut with_total();
    ask(state, 1, begin(7)).unwrap();
    assert_eq!((ask(state, 2, swap(2, 7)), send(state, 2, begin(7))), (Ok(Reply::Stale), vec![]));
    assert_eq!(send(state, 1, end(1, 0)), [(2, Ok(Reply::Repeated))]);
}

#[test]
fn an_addition_replaces_its_partial_so_a_death_in_its_middle_spoils_nothing() {
    let state = &mut with_total();
    for id in [1, 2] {
        ask(state, 1, begin(id)).unwrap();
        send(state, 1, end(1, id as Tag));
    }
    assert_eq!(sync(state, 1), [1]);
    ask(state, 1, begin(3)).unwrap();
    assert_eq!(send(state, 2, begin(3)), []);
    [1, 11].into_iter().for_each(|connection| state.leave(connection));
    assert!(matches!(replies(state)[..], [(2, Ok(Reply::Begun { .. }))]));
    send(state, 2, end(2, 0));
    assert_eq!((ask(state, 2, begin(2)), collect(state, true)), (Ok(Reply::Repeated), 3));
}
