//! Groups: collectives and messages among the processes of one machine.

use std::ffi::c_char;
use std::time::Duration;

use super::convert;
use super::convert::Out;
use super::deliveries::gpuferry_delivery;
use super::guard::{close_handle, guard};
use super::options::read_options;
use super::types::*;
use crate::api::unstable::{bail, error};
use crate::api::{Delivery, Group, Options, Result, Sender, Source, Status, Target};

/// As a sender: the oldest message of any rank. A rank that has gone is then an error only once no other is left.
pub const GPUFERRY_ANY_RANK: i32 = -1;
/// In an exchange: nobody, as at an edge.
pub const GPUFERRY_NO_RANK: i32 = -2;
/// For a gather: each rank's value stays a result of its own.
pub const GPUFERRY_NO_AXIS: i32 = -1;

/// One of the processes of a machine, called ranks, that make the same collective calls in the same order, and can
/// send each other messages. Any number of them may share a GPU, or have none.
/// - NULL options wait without end, and a timeout of 0 doesn't wait: set -1 in options that only name a stream.
/// - A source or a target is an array, which may have strides, or a tree, and a target may be its call's source.
/// - A rank that gets a result gives a target, or else NULL and `out_delivery`. It closes what that receives, which is
///   NULL if there is nothing to fill.
/// - If ranks disagree, or one has a bad argument, all get the error and the group stays usable. After PEER_LOST or
///   TIMEOUT in a collective, or cancelling a pending one, a rank can only shrink, close and receive what was sent.
/// - A rank makes one collective at a time. Its other threads may send and receive meanwhile.
pub struct gpuferry_group(Group);

/// Joins as `rank`, from 0 to `size` - 1, and waits for the others. There may be up to 256. A rank that is taken gives
/// EXISTS, and another size MISMATCH. The name is free again once the group has formed. The caller closes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_join(
    space: *mut gpuferry_space,
    name: *const c_char,
    rank: i32,
    size: i32,
    options: *const gpuferry_options,
    out_group: *mut *mut gpuferry_group,
) -> gpuferry_status {
    guard("group_join", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_group, space, name, options) = unsafe {
            let out_group = Out::for_handle(out_group, "out_group")?;
            (out_group, convert::space(space)?, convert::text(name, "the name")?, group_options(options)?)
        };
        let name = name.ok_or_else(|| error!(InvalidArgument, "the name is NULL"))?;
        let (rank, size) = (number(rank, "the rank")?, number(size, "the size")?);
        out_group.give(gpuferry_group(Group::join(space, name, rank, size, &options)?));
        Ok(())
    })
}

/// From 0. NULL gives -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_rank(group: *const gpuferry_group) -> i32 {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { group.as_ref() }.map_or(-1, |group| group.0.rank() as i32)
}

/// How many ranks the group was formed with. NULL gives 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_size(group: *const gpuferry_group) -> i32 {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { group.as_ref() }.map_or(0, |group| group.0.size() as i32)
}

/// The left fold of every rank's source, in the order of the ranks. Every rank gets the same bits, which are those
/// of `gpuferry_reduce`. `options.weights` has this rank's one weight, and either all ranks give one or none. The first
/// rank's `GPUFERRY_SATURATE` and `GPUFERRY_OMIT_NAN` hold for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_all_reduce(
    group: *mut gpuferry_group,
    op: i32,
    source: *const gpuferry_array,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("all_reduce", group, options, out_delivery),
            |_| {
                Ok((convert::op(op)?, needed_target(target, out_delivery)?, convert::strided_source(source)?))
            },
            |group, (op, target, source), options| group.all_reduce(op, source, target, options),
        )
    }
}

/// The same, but only `root` gets the result. Another rank's target is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_reduce(
    group: *mut gpuferry_group,
    op: i32,
    root: i32,
    source: *const gpuferry_array,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("reduce", group, options, out_delivery),
            |group| {
                let (root, target) = roots_target(group, root, target, out_delivery)?;
                Ok((convert::op(op)?, root, convert::strided_source(source)?, target))
            },
            |group, (op, root, source, target), options| group.reduce(op, root, source, target, options),
        )
    }
}

/// Every rank gets the source of `root`. Another rank's source is ignored, and the root needs no target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_broadcast(
    group: *mut gpuferry_group,
    root: i32,
    source: *const gpuferry_array,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("broadcast", group, options, out_delivery),
            |group| match number(root, "the root")? {
                root if root == group.rank() => {
                    Ok((root, any_target(target)?, Some(convert::strided_source(source)?)))
                }
                root => Ok((root, needed_target(target, out_delivery)?, None)),
            },
            |group, (root, target, source), options| group.broadcast(root, source, target, options),
        )
    }
}

/// Every rank gets all the sources, joined along `axis` as by `gpuferry_concat`. With `GPUFERRY_NO_AXIS` the target is
/// NULL, and the delivery has each rank's source, of any type and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_all_gather(
    group: *mut gpuferry_group,
    axis: i32,
    source: *const gpuferry_array,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("all_gather", group, options, out_delivery),
            |_| Ok((any_axis(axis)?, needed_target(target, out_delivery)?, convert::strided_source(source)?)),
            |group, (axis, target, source), options| group.all_gather(axis, source, target, options),
        )
    }
}

/// The same, but only `root` gets the result. Another rank's target is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_gather(
    group: *mut gpuferry_group,
    axis: i32,
    root: i32,
    source: *const gpuferry_array,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("gather", group, options, out_delivery),
            |group| {
                let (root, target) = roots_target(group, root, target, out_delivery)?;
                Ok((any_axis(axis)?, root, convert::strided_source(source)?, target))
            },
            |group, (axis, root, source, target), options| group.gather(axis, root, source, target, options),
        )
    }
}

/// `root` has `count` sources, one for each rank, and each rank gets its own. Another rank's sources are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_scatter(
    group: *mut gpuferry_group,
    root: i32,
    sources: *const gpuferry_array,
    count: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        collective(
            ("scatter", group, options, out_delivery),
            |group| {
                let (root, size) = (number(root, "the root")?, group.size());
                let own_count = if root == group.rank() { size } else { 0 };
                if own_count > 0 && (count != size || sources.is_null()) {
                    bail!(
                        InvalidArgument,
                        "it gave {} values for {size} ranks",
                        if sources.is_null() { 0 } else { count }
                    );
                }
                let target = needed_target(target, out_delivery)?;
                let sources = (0..own_count).map(|index| convert::strided_source(sources.add(index)));
                Ok((root, sources.collect::<Result<Vec<_>>>()?, target))
            },
            |group, (root, sources, target), options| group.scatter(root, &sources, target, options),
        )
    }
}

/// Returns once every rank has called it. It doesn't wait for the caller's GPU work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_barrier(
    group: *mut gpuferry_group,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("barrier", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (group, options) = unsafe { (borrow(group)?, group_options(options)) };
        group.barrier(&or_refuse(group, options, &endless())?)
    })
}

/// Takes part in whatever collective the others are making, for a caller whose own arguments can't be used. It gives
/// the failure that every rank gets: `status` and `reason`, unless a lower rank has another or the group fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_refuse(
    group: *mut gpuferry_group,
    status: gpuferry_status,
    reason: *const c_char,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("collective", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (group, reason, options) =
            unsafe { (borrow(group)?, convert::text(reason, "the reason"), group_options(options)) };
        let reason = reason.ok().flatten().unwrap_or("its arguments can't be used");
        let status = Status::from_number(status).unwrap_or(Status::InvalidArgument);
        Err(group.refuse(status, reason, &options.unwrap_or_else(|_| endless())))
    })
}

/// Sends a copy, which outlives this rank. Messages with one sender, receiver and tag arrive in order. It waits for a
/// receiver only while 1,024 of this rank's messages are unreceived, or those with this receiver and tag hold 1 GiB.
/// After TIMEOUT nothing was sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_send(
    group: *mut gpuferry_group,
    source: *const gpuferry_array,
    to: i32,
    tag: i64,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("send", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (group, source, options) =
            unsafe { (borrow(group)?, convert::strided_source(source)?, group_options(options)?) };
        group.send(source, number(to, "the receiver")?, tag, &options)
    })
}

/// Receives the oldest message with this tag from a rank, or from `GPUFERRY_ANY_RANK`. After a failure, TIMEOUT too,
/// the message is still there and the group is unharmed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_receive(
    group: *mut gpuferry_group,
    from: i32,
    tag: i64,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_sender: *mut i32,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    guard("receive", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (outs, group, target, options) = unsafe {
            let outs = Outs::new(out_sender, out_delivery);
            (outs, borrow(group)?, needed_target(target, out_delivery)?, group_options(options)?)
        };
        group.receive(sender(from)?, tag, target, &options).map(|delivery| outs.give(delivery))
    })
}

/// Sends and then receives, with no deadlock at any size. Either rank may be `GPUFERRY_NO_RANK`, and its array is then
/// ignored. `out_sender` receives that if nothing was received. If the receive fails, the error says that the source
/// was sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_exchange(
    group: *mut gpuferry_group,
    source: *const gpuferry_array,
    to: i32,
    from: i32,
    tag: i64,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
    out_sender: *mut i32,
    out_delivery: *mut *mut gpuferry_delivery,
) -> gpuferry_status {
    guard("exchange", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        unsafe {
            let (outs, group, options) =
                (Outs::new(out_sender, out_delivery), borrow(group)?, group_options(options)?);
            let (from, target) = match from {
                GPUFERRY_NO_RANK => (None, None),
                _ => (Some(sender(from)?), needed_target(target, out_delivery)?),
            };
            let outgoing: Option<(Source, usize)> = match to {
                GPUFERRY_NO_RANK => None,
                _ => Some((convert::strided_source(source)?, number(to, "the receiver")?)),
            };
            group.exchange(outgoing, from, tag, target, &options).map(|delivery| outs.give(delivery))
        }
    })
}

/// A new group of the ranks that have neither died nor left, in their old order. Each of them must call it. The old
/// one is then good only for receiving what was already sent. The caller closes both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_shrink(
    group: *mut gpuferry_group,
    options: *const gpuferry_options,
    out_group: *mut *mut gpuferry_group,
) -> gpuferry_status {
    guard("shrink", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_group, group, options) =
            unsafe { (Out::for_handle(out_group, "out_group")?, borrow(group)?, group_options(options)?) };
        out_group.give(gpuferry_group(group.shrink(&options)?));
        Ok(())
    })
}

/// Waits for the copy that `GPUFERRY_RETURN_EARLY` left running. If the options name a stream, it makes the later work
/// of that stream wait instead, and the copy may go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_finish(
    group: *mut gpuferry_group,
    options: *const gpuferry_options,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    guard("group_finish", || unsafe { borrow(group)?.finish(&group_options(options)?) })
}

/// Leaves the group, and waits for no rank. What this one has sent, or given to a collective that is done, stays for
/// the others. No other thread may be using the handle. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_group_close(group: *mut gpuferry_group) {
    // SAFETY: the handle came from a join or a shrink, and the caller gives it up.
    unsafe { close_handle("group_close", group) }
}

fn number(value: i32, what: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!(InvalidArgument, "{what} is {value}, which is negative"))
}

fn sender(from: i32) -> Result<Sender> {
    if from == GPUFERRY_ANY_RANK { Ok(Sender::Any) } else { number(from, "the sender").map(Sender::Rank) }
}

fn any_axis(axis: i32) -> Result<Option<isize>> {
    (axis != GPUFERRY_NO_AXIS).then(|| convert::axis(axis)).transpose()
}

fn endless<'a>() -> Options<'a> {
    Options::new().any_order(false).timeout(Duration::MAX)
}

/// The other ranks hear of a bad argument.
fn or_refuse<T>(group: &Group, argument: Result<T>, options: &Options) -> Result<T> {
    argument.map_err(|cause| group.refuse(cause.status(), cause.message(), options))
}

/// Where a call puts what it has besides a status.
struct Outs {
    sender: Out<i32>,
    delivery: Option<Out<*mut gpuferry_delivery>>,
}

impl Outs {
    unsafe fn new(sender: *mut i32, delivery: *mut *mut gpuferry_delivery) -> Self {
        // SAFETY: each pointer is NULL or valid, by the caller's promise.
        let outs = unsafe {
            Self { sender: Out::new(sender), delivery: (!delivery.is_null()).then(|| Out::new(delivery)) }
        };
        outs.delivery.iter().for_each(|out| out.set(std::ptr::null_mut()));
        outs
    }

    fn give(self, delivery: Delivery) {
        self.sender.set(delivery.sender().map_or(GPUFERRY_NO_RANK, |rank| rank as i32));
        if let Some(out) = self.delivery.filter(|_| delivery.count() > 0) {
            out.give(gpuferry_delivery(delivery));
        }
    }
}

// As in `convert`, these need their pointers to be NULL or valid.

unsafe fn borrow<'a>(group: *mut gpuferry_group) -> Result<&'a Group> {
    // SAFETY: the caller's promise.
    Ok(&unsafe { convert::borrow(group, "the group") }?.0)
}

unsafe fn group_options<'a>(options: *const gpuferry_options) -> Result<Options<'a>> {
    // SAFETY: the caller's promise.
    if options.is_null() { Ok(endless()) } else { unsafe { read_options(options) } }
}

/// It comes before the source, which may be the same tree and is only read from then on.
unsafe fn any_target<'a>(target: *const gpuferry_array) -> Result<Option<Target<'a>>> {
    // SAFETY: the caller's promise.
    (!target.is_null()).then(|| unsafe { convert::strided_target(target) }).transpose()
}

/// For a rank that gets a result.
unsafe fn needed_target<'a>(
    target: *const gpuferry_array,
    out_delivery: *mut *mut gpuferry_delivery,
) -> Result<Option<Target<'a>>> {
    if target.is_null() && out_delivery.is_null() {
        bail!(InvalidArgument, "the target is NULL, and so is out_delivery");
    }
    // SAFETY: the caller's promise.
    unsafe { any_target(target) }
}

unsafe fn roots_target<'a>(
    group: &Group,
    root: i32,
    target: *const gpuferry_array,
    out_delivery: *mut *mut gpuferry_delivery,
) -> Result<(usize, Option<Target<'a>>)> {
    let root = number(root, "the root")?;
    // SAFETY: the caller's promise.
    Ok((root, if root == group.rank() { unsafe { needed_target(target, out_delivery) }? } else { None }))
}

unsafe fn collective<T>(
    (name, group, options, out_delivery): (
        &str,
        *mut gpuferry_group,
        *const gpuferry_options,
        *mut *mut gpuferry_delivery,
    ),
    convert: impl FnOnce(&Group) -> Result<T>,
    call: impl FnOnce(&Group, T, &Options) -> Result<Delivery>,
) -> gpuferry_status {
    guard(name, || {
        // SAFETY: the caller's promise.
        let (outs, group, options) = unsafe {
            (Outs::new(std::ptr::null_mut(), out_delivery), borrow(group)?, group_options(options))
        };
        let options = or_refuse(group, options, &endless())?;
        call(group, or_refuse(group, convert(group), &options)?, &options).map(|delivery| outs.give(delivery))
    })
}
