//! Additions that are folded into spare memory and swapped in, and collectors that cancel.

use super::support::{GPU, ask, commit, export, named, publish, replies, send, sync, three_processes};
use crate::ipc::{Addition, Collection, HoldId, Outcome, Publication, Reply, Request, Revision, Tag};
use crate::keeper::state::total::RETURN_MS;
use crate::keeper::state::{ConnectionId, State};
use crate::model::{Arithmetic, BlockId, Op, Reference, Serial, Status, Wait};

const TOTAL: Serial = 1;

fn with_total() -> State {
    let mut state = three_processes();
    let total = Some(Arithmetic { op: Op::Sum, saturate: false, omit_nan: false, extension: None });
    assert_eq!(
        publish(&mut state, 3, Publication { export: export(3, 0), total, ..named(3, "total", 0) }),
        TOTAL
    );
    state
}

fn addition(length: u64) -> Addition {
    Addition { layout: export(0, length).layout, came_from_gpu: false, extension: None, partial: 0 }
}

fn peek(state: &mut State, adder: ConnectionId) -> Option<Revision> {
    match ask(state, adder, Request::PeekPartial { total: TOTAL, addition: addition(2) }) {
        Ok(Reply::Partial { base, .. }) => base,
        other => panic!("{other:?}"),
    }
}

fn swap(adder: ConnectionId, base: Option<Revision>, tag: Tag) -> Request {
    Request::SwapPartial {
        total: TOTAL,
        addition: addition(2),
        base,
        export: export(adder as BlockId, 2),
        tag,
    }
}

/// Gives the tags that it frees.
fn add(state: &mut State, adder: ConnectionId, tag: Tag) -> Vec<Tag> {
    let base = peek(state, adder);
    match ask(state, adder, swap(adder, base, tag)) {
        Ok(Reply::Swapped { freed }) => freed,
        other => panic!("{other:?}"),
    }
}

fn begin() -> Request {
    Request::BeginAddition { total: TOTAL, addition: addition(2) }
}

fn end(outcome: Outcome) -> Request {
    Request::EndAddition { total: TOTAL, partial: 0, outcome }
}

fn seal(expected: u64, wait: Wait) -> Request {
    Request::Seal { total: TOTAL, collection: Collection { expected, wait, hold: true } }
}

/// Process 3 seals. Gives the hold, and the partials' blocks.
fn collect(state: &mut State, expected: u64) -> (HoldId, Vec<BlockId>) {
    let Ok(Reply::Sealed { hold, partials, .. }) = ask(state, 3, seal(expected, Wait::Never)) else {
        panic!()
    };
    (hold, partials.into_iter().map(|(_, export)| export.location.unwrap().block.id).collect())
}

#[test]
fn a_swap_frees_the_old_tag_and_keeps_the_partials_place() {
    let state = &mut with_total();
    assert_eq!([add(state, 1, 5), add(state, 2, 6), add(state, 1, 7)], [vec![], vec![], vec![5]]);
    assert_eq!(peek(state, 1), Some(Revision { tag: 7, additions: 2 }));
    assert_eq!(collect(state, 3).1, [1, 2]);
}

#[test]
fn a_swap_wakes_a_collector_and_stops_nothing_before_that() {
    let state = &mut with_total();
    assert_eq!(peek(state, 1), None);
    assert_eq!(send(state, 3, seal(1, Wait::Forever)), []);
    let replies = send(state, 2, swap(2, None, 5));
    assert!(matches!(replies[..], [(3, Ok(Reply::Sealed { .. })), (2, Ok(Reply::Swapped { .. }))]));
}

#[test]
fn a_swap_is_stale_once_its_base_was_added_to_or_replaced() {
    let state = &mut with_total();
    add(state, 1, 5);
    let base = peek(state, 1);
    assert_eq!(ask(state, 1, swap(1, None, 6)), Ok(Reply::Stale));
    ask(state, 11, begin()).unwrap();
    assert_eq!(ask(state, 1, swap(1, base, 6)), Ok(Reply::Stale));
    add(state, 2, 5);
    send(state, 11, end(Outcome::Added));
    assert_eq!(ask(state, 1, swap(1, base, 6)), Ok(Reply::Stale));

    let base = peek(state, 1);
    assert_eq!(add(state, 1, 7), [5]);
    assert_eq!(ask(state, 1, swap(1, base, 6)), Ok(Reply::Stale));
    assert_eq!(sync(state, 1), [0; 0]);
    collect(state, 4);
}

#[test]
fn a_partial_that_is_being_collected_is_no_base() {
    for succeeded in [false, true] {
        let state = &mut with_total();
        add(state, 1, 5);
        let (base, (hold, _)) = (peek(state, 1), collect(state, 1));
        assert_eq!(peek(state, 1), None);
        [base, None]
            .into_iter()
            .for_each(|base| assert_eq!(ask(state, 1, swap(1, base, 6)), Ok(Reply::Stale)));
        assert_eq!(sync(state, 1), [0; 0]);

        ask(state, 3, Request::Finish { hold, succeeded, release: false }).unwrap();
        let (stale, present) = if succeeded { (base, None) } else { (None, base) };
        assert_eq!(ask(state, 1, swap(1, stale, 6)), Ok(Reply::Stale));
        assert_eq!(ask(state, 1, swap(1, present, 6)), Ok(Reply::Swapped { freed: vec![5] }));
    }
}

#[test]
fn a_commit_empties_a_total_and_says_nothing_of_where_exports_are_read() {
    let state = &mut with_total();
    add(state, 1, 5);
    let (hold, _) = collect(state, 1);
    assert_eq!(send(state, 2, begin()), []);
    assert!(matches!(send(state, 3, commit(hold, false, Some(GPU)))[..], [(2, Ok(Reply::Begun { .. }))]));
    assert_eq!(peek(state, 1), None);
    let published = ask(state, 1, Request::PublishCopy(named(1, "a", 6)));
    assert!(matches!(published, Ok(Reply::CopyPublished { freed, read_on: None, .. }) if freed == [5]));
}

#[test]
fn a_swap_is_stale_while_a_collector_awaits_its_turn() {
    let state = &mut with_total();
    ask(state, 2, begin()).unwrap();
    assert_eq!(send(state, 3, seal(0, Wait::Milliseconds(9))), []);
    assert_eq!(ask(state, 1, swap(1, None, 5)), Ok(Reply::Stale));
    state.advance(10);
    assert_eq!(replies(state), [(3, Err(Status::Timeout))]);
    assert_eq!(ask(state, 1, swap(1, None, 5)), Ok(Reply::Stale));
    state.advance(10 + RETURN_MS);
    add(state, 1, 5);
}

#[test]
fn additions_go_on_as_soon_as_a_collector_cancels() {
    let state = &mut with_total();
    ask(state, 2, begin()).unwrap();
    assert_eq!(send(state, 3, seal(0, Wait::Forever)), []);
    assert_eq!(send(state, 1, begin()), []);
    let replies = send(state, 3, Request::Cancel);
    assert!(matches!(replies[..], [(1, Ok(Reply::Begun { .. })), (3, Ok(Reply::Cancelled))]));
    add(state, 3, 5);
}

#[test]
fn a_process_that_dies_between_peek_and_swap_changes_nothing() {
    let state = &mut with_total();
    add(state, 1, 5);
    assert!(peek(state, 1).is_some());
    [1, 11].into_iter().for_each(|connection| state.leave(connection));
    assert_eq!(collect(state, 1).1, [1]);
}

#[test]
fn a_swap_needs_an_export_of_the_right_shape_in_an_own_block() {
    let state = &mut with_total();
    add(state, 1, 5);
    let base = peek(state, 1);
    for export in [export(2, 2), export(1, 3)] {
        let swap = Request::SwapPartial { total: TOTAL, addition: addition(2), base, export, tag: 6 };
        assert_eq!(send(state, 1, swap), [(1, Err(Status::InternalError))]);
    }
    assert_eq!((peek(state, 1), sync(state, 1)), (base, Vec::new()));
}

#[test]
fn peeking_and_swapping_fail_as_beginning_does() {
    let check = |state: &mut State, total, length, expected| {
        let (addition, export) = (|| addition(length), export(2, length));
        let begun = ask(state, 2, Request::BeginAddition { total, addition: addition() });
        assert_eq!(ask(state, 2, Request::PeekPartial { total, addition: addition() }), begun);
        let swap = Request::SwapPartial { total, addition: addition(), base: None, export, tag: 6 };
        assert_eq!(ask(state, 2, swap), begun);
        assert_eq!(begun.map_err(|refusal| refusal.status), expected);
    };
    let state = &mut with_total();
    let array = publish(state, 1, named(1, "a", 4));
    check(state, array, 2, Err(Status::Mismatch));
    add(state, 1, 5);
    check(state, TOTAL, 3, Err(Status::Mismatch));
    ask(state, 1, begin()).unwrap();
    send(state, 1, end(Outcome::Broken));
    check(state, TOTAL, 2, Err(Status::PeerLost));
    ask(state, 1, Request::Release(Reference::Serial(TOTAL))).unwrap();
    check(state, TOTAL, 2, Ok(Reply::Missing { index: 0 }));
}
