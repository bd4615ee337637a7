//! Queues: who gets which value and which room, and what a failure gives back.

use std::collections::{BTreeSet, HashMap};

use super::support::{ask, commit, export, hello, named, replies, search, send, sync, three_processes};
use crate::ipc::{Hello, HoldId, ListedQueue, Publication, QueueAction, QueueCall, Reply, Request};
use crate::keeper::state::{ConnectionId, State};
use crate::model::{BlockId, Reference, Serial, Status, Type, Wait};
use QueueAction::{Close, Reserve, ReserveEarly, Take};

const QUEUE: Serial = 1;

fn new_queue(capacity: Option<u64>) -> Request {
    Request::NewQueue { publication: Publication { export: export(3, 0), ..named(3, "q", 0) }, capacity }
}

fn with_queue(capacity: Option<u64>) -> State {
    let mut state = three_processes();
    assert!(matches!(ask(&mut state, 3, new_queue(capacity)), Ok(Reply::Published { serial: QUEUE, .. })));
    state
}

fn call(action: QueueAction, wait: Wait) -> QueueCall {
    QueueCall { queue: Reference::Serial(QUEUE), action, wait, waited_ms: 0 }
}

fn at_once(state: &mut State, connection: ConnectionId, action: QueueAction) -> Result<Reply, Status> {
    ask(state, connection, Request::UseQueue(call(action, Wait::Never))).map_err(|refusal| refusal.status)
}

fn start_waiting(state: &mut State, connection: ConnectionId, action: QueueAction) {
    assert_eq!(send(state, connection, Request::UseQueue(call(action, Wait::Forever))), []);
}

fn reserve(state: &mut State, producer: ConnectionId, action: QueueAction) -> HoldId {
    let Ok(Reply::Room { hold, .. }) = at_once(state, producer, action) else { panic!("there is no room") };
    hold
}

/// A value is told by its length, which is its tag too.
fn fill(producer: ConnectionId, hold: HoldId, value: u64) -> Request {
    Request::Put { hold, export: export(producer as BlockId, value), tag: value, wants_reply: false }
}

fn put(state: &mut State, producer: ConnectionId, value: u64) {
    let hold = reserve(state, producer, Reserve);
    assert_eq!(send(state, producer, fill(producer, hold, value)), []);
}

fn taken(reply: &Result<Reply, Status>) -> (HoldId, u64) {
    let Ok(Reply::Taken { hold, export, .. }) = reply else { panic!("{reply:?}") };
    (*hold, export.size_bytes() as u64)
}

fn take(state: &mut State, taker: ConnectionId) -> (HoldId, u64) {
    taken(&at_once(state, taker, Take))
}

fn give_up(hold: HoldId) -> Request {
    Request::Finish { hold, succeeded: false, release: false }
}

fn die(state: &mut State, process: ConnectionId) {
    state.leave(process);
    state.leave(10 + process);
}

#[test]
fn a_value_that_is_not_committed_goes_back_to_the_front() {
    let state = &mut with_queue(None);
    (1..=3).for_each(|value| put(state, 1, value));
    let ((_, first), (hold, second)) = (take(state, 2), take(state, 3));
    die(state, 2);
    send(state, 3, give_up(hold));
    assert_eq!([first, second, take(state, 3).1, take(state, 3).1, take(state, 3).1], [1, 2, 1, 2, 3]);
    assert_eq!((at_once(state, 3, Take), sync(state, 1)), (Err(Status::Timeout), vec![]));
}

#[test]
fn the_capacity_counts_values_that_are_being_put_or_taken() {
    let state = &mut with_queue(Some(2));
    put(state, 1, 7);
    let ((hold, _), _) = (take(state, 3), reserve(state, 2, Reserve));
    start_waiting(state, 1, Reserve);
    let woken = send(state, 3, commit(hold, false, None));
    assert!(matches!(&woken[..], [(1, Ok(Reply::Room { freed, .. }))] if *freed == [7]), "{woken:?}");
    start_waiting(state, 3, Reserve);
    die(state, 2);
    assert!(matches!(replies(state)[..], [(3, Ok(Reply::Room { .. }))]), "a dead producer's room is back");
}

#[test]
fn producers_whose_work_is_pending_never_have_all_the_room() {
    let state = &mut with_queue(Some(2));
    let early = reserve(state, 1, ReserveEarly);
    assert_eq!(at_once(state, 2, ReserveEarly), Ok(Reply::NotYet));
    reserve(state, 2, Reserve);
    ask(state, 1, give_up(early)).unwrap();
    reserve(state, 3, ReserveEarly);
    assert_eq!(at_once(&mut with_queue(Some(1)), 1, ReserveEarly), Ok(Reply::NotYet));
}

#[test]
fn takers_hear_of_the_close_only_once_nothing_is_under_way() {
    let state = &mut with_queue(Some(1));
    let room = reserve(state, 1, Reserve);
    start_waiting(state, 11, Reserve);
    start_waiting(state, 2, Take);
    start_waiting(state, 12, Take);
    let close = Request::UseQueue(call(Close, Wait::Never));
    assert_eq!(send(state, 3, close), [(11, Err(Status::Closed)), (3, Ok(Reply::Done))]);
    let [(2, reply)] = &send(state, 1, fill(1, room, 5))[..] else { panic!("one taker gets it") };
    let [(12, reply), (2, _)] = &send(state, 2, give_up(taken(reply).0))[..] else {
        panic!("the other does")
    };
    start_waiting(state, 3, Take);
    assert_eq!(send(state, 12, commit(taken(reply).0, false, None)), [(3, Err(Status::Closed))]);
}

#[test]
fn whoever_has_waited_longest_is_served_first_though_it_waits_in_slices() {
    let state = &mut with_queue(None);
    start_waiting(state, 2, Take);
    state.advance(10);
    let resumed = QueueCall { waited_ms: 50, ..call(Take, Wait::Milliseconds(50)) };
    assert_eq!(send(state, 3, Request::UseQueue(resumed)), []);
    let hold = reserve(state, 1, Reserve);
    assert!(matches!(send(state, 1, fill(1, hold, 5))[..], [(3, Ok(Reply::Taken { .. }))]));
}

#[test]
fn a_name_is_waited_for_and_followed_and_a_ticket_ends_with_its_queue() {
    let state = &mut three_processes();
    let by_name = |action| {
        Request::UseQueue(QueueCall { queue: Reference::Name("q".into()), ..call(action, Wait::Forever) })
    };
    assert_eq!(send(state, 2, by_name(Take)), []);
    ask(state, 3, new_queue(None)).unwrap();
    start_waiting(state, 12, Take);
    let late = reserve(state, 1, Reserve);
    assert!(matches!(send(state, 3, new_queue(None))[..], [(12, Ok(Reply::Missing { .. })), (3, Ok(_))]));
    assert_eq!((send(state, 1, fill(1, late, 4)), sync(state, 1)), (vec![], vec![4]));
    let Ok(Reply::Room { hold, .. }) = ask(state, 1, by_name(Reserve)) else { panic!() };
    assert!(matches!(send(state, 1, fill(1, hold, 5))[..], [(2, Ok(Reply::Taken { .. }))]));
}

#[test]
fn releasing_a_queue_frees_its_values_but_for_one_that_is_being_read() {
    let state = &mut with_queue(None);
    (1..=2).for_each(|value| put(state, 1, value));
    let (hold, _) = take(state, 2);
    ask(state, 3, Request::Release(Reference::Serial(QUEUE))).unwrap();
    assert_eq!(sync(state, 1), [2]);
    ask(state, 2, give_up(hold)).unwrap();
    assert!(sync(state, 1) == [1] && state.store.is_empty());
}

#[test]
fn an_old_process_lists_a_queue_as_bytes_and_is_refused_its_values() {
    let state = &mut with_queue(Some(9));
    [3, 4].into_iter().for_each(|value| put(state, 1, value));
    state.join(4, Hello { versions: (1, 1), ..hello(4) }).unwrap();
    let list = || Request::List { prefix: String::new(), after: 0 };
    let Ok(Reply::Page(page)) = ask(state, 4, list()) else { panic!("it could not decode the reply") };
    assert_eq!(
        (page.len(), page[0].export.layout.element(), page[0].export.layout.shape()),
        (1, Type::U8, &[7][..])
    );
    let facts = ListedQueue { depth: 2, capacity: Some(9), is_closed: false };
    assert_eq!(ask(state, 1, list()), Ok(Reply::PageWithQueues(page, vec![(QUEUE, facts)])));
    assert_eq!(
        ask(state, 4, Request::Find(search(&["q"], Wait::Never))).unwrap_err().status,
        Status::Mismatch
    );
}

#[test]
fn a_put_with_no_room_is_out_of_turn() {
    let state = &mut with_queue(None);
    put(state, 1, 1);
    let (room, (value, _)) = (reserve(state, 1, Reserve), take(state, 1));
    let is_out_of_turn = |sender, hold| state.is_out_of_turn(sender, &fill(sender, hold, 1));
    assert_eq!(
        [is_out_of_turn(1, room), is_out_of_turn(2, room), is_out_of_turn(1, value)],
        [false, true, true]
    );
}

/// Processes 1 and 2 put, take and give up at random, and then die. A take must get the oldest value that nobody holds.
#[test]
fn every_value_leaves_once_and_in_order_whatever_happens() {
    const CAPACITY: usize = 4;
    for seed in 0..50 {
        let (mut random, state) = (fastrand::Rng::with_seed(seed), &mut with_queue(Some(CAPACITY as u64)));
        let (mut waiting, mut last_value) = (BTreeSet::new(), 0);
        // By hold: its process, and for a take the value.
        let mut under_way = HashMap::<HoldId, (ConnectionId, Option<u64>)>::new();
        for _ in 0..200 {
            let process = random.usize(1..=2);
            let own = under_way.iter().filter(|(_, own)| own.0 == process).map(|(&hold, _)| hold).min();
            match (random.u8(..10), own) {
                (0..=2, _) if waiting.len() + under_way.len() < CAPACITY => {
                    under_way.insert(reserve(state, process, Reserve), (process, None));
                }
                (0..=2, _) => assert_eq!(at_once(state, process, Reserve), Err(Status::Timeout)),
                (3 | 4, _) if waiting.is_empty() => {
                    assert_eq!(at_once(state, process, Take), Err(Status::Timeout))
                }
                (3 | 4, _) => {
                    let (hold, value) = take(state, process);
                    assert_eq!(Some(value), waiting.pop_first());
                    under_way.insert(hold, (process, Some(value)));
                }
                (5..=7, Some(hold)) if under_way.remove(&hold).unwrap().1.is_some() => {
                    state.request(process, commit(hold, random.bool(), None));
                }
                (5..=7, Some(hold)) => {
                    last_value += 1;
                    waiting.insert(last_value);
                    state.request(process, fill(process, hold, last_value));
                }
                (8, Some(hold)) => {
                    waiting.extend(under_way.remove(&hold).unwrap().1);
                    state.request(process, give_up(hold));
                }
                _ => {}
            }
            replies(state);
        }
        (1..=2).for_each(|process| die(state, process));
        waiting.extend(under_way.into_values().filter_map(|(_, value)| value));
        replies(state);
        ask(state, 3, Request::UseQueue(call(Close, Wait::Never))).unwrap();
        for expected in waiting {
            let (hold, value) = take(state, 3);
            assert_eq!(value, expected, "seed {seed}");
            send(state, 3, commit(hold, false, None));
        }
        assert_eq!(at_once(state, 3, Take), Err(Status::Closed));
        assert!(!state.has_block(1) && !state.has_block(2), "seed {seed}");
    }
}

#[test]
fn a_temporary_space_ends_with_its_makers_last_connection() {
    let state = &mut with_queue(None);
    ask(state, 1, Request::EndWithSender).unwrap();
    ask(state, 2, Request::EndWithSender).unwrap();
    die(state, 2);
    state.leave(1);
    assert!(!state.has_lost_its_maker());
    state.leave(11);
    assert!(state.has_lost_its_maker());
}
