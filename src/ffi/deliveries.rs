//! The results of a group's call, for a caller that must learn their types and shapes before it makes targets.

use super::convert;
use super::convert::Out;
use super::guard::{close_handle, guard};
use super::options::read_options;
use super::types::{gpuferry_array, gpuferry_options, gpuferry_status};
use crate::api::Delivery;
use crate::api::unstable::error;

/// What a group's call has for a rank that gave it no target. Describe each result, fill a target, and close it.
/// A collective is over by then, and its results last until this rank begins the next. A message is received by a
/// fill that succeeds, and closing before that leaves it for the next receive. One thread at a time may use it.
pub struct gpuferry_delivery(pub(super) Delivery);

/// How many results it has: 0, 1, or after a gather with no axis one for each rank. NULL has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_delivery_count(delivery: *const gpuferry_delivery) -> usize {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { delivery.as_ref() }.map_or(0, |delivery| delivery.0.count())
}

/// A result, as `gpuferry_describe` gives one. `index` counts from 0. A tree is a new handle, which the caller closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_delivery_describe(
    delivery: *const gpuferry_delivery,
    index: usize,
    out_array: *mut gpuferry_array,
) -> gpuferry_status {
    guard("delivery_describe", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (delivery, out_array) =
            unsafe { (convert::borrow(delivery, "the delivery")?, Out::new(out_array)) };
        out_array.describe(delivery.0.describe(index)?)
    })
}

/// Makes a result in the target, which may have strides. Of these options only the stream, the timeout, the wait and
/// `GPUFERRY_RETURN_EARLY` count. It can be repeated after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_delivery_fill(
    delivery: *mut gpuferry_delivery,
    index: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("delivery_fill", || {
        // SAFETY: the header requires each pointer to be NULL or valid, and the delivery to be this thread's.
        let (delivery, target, options) =
            unsafe { (delivery.as_mut(), convert::strided_target(target)?, read_options(options)?) };
        delivery
            .ok_or_else(|| error!(InvalidArgument, "the delivery is NULL"))?
            .0
            .fill(index, target, &options)
    })
}

/// NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_delivery_close(delivery: *mut gpuferry_delivery) {
    // SAFETY: the handle came from a group's call, and the caller gives it up.
    unsafe { close_handle("delivery_close", delivery) }
}
