//! This process's part in a space: its connections to the keeper, its holds and its background thread.

mod adoption;
mod allocation;
mod backlog;
mod client;
mod exchange;
mod handle;
mod held_values;
mod hold;
mod inherited;
mod lookup;
mod news;
mod outlines;
mod partial_predictor;
mod pause;
mod placement;
mod publication;
mod recalls;
mod slots;
mod state;
mod sweeper;
mod time_slice;
mod waiter;

pub use allocation::{MAX_SPARE_BYTES, check_host_allowed, prefers_host, unshareable};
pub use backlog::Reservation;
pub use handle::SessionHandle;
pub use held_values::{HeldValues, routes_to_part};
pub use hold::{HeldInputs, Hold};
pub use lookup::{Finder, Lookup, about_total};
pub use outlines::SharedOutline;
pub use pause::{Pause, patiently};
pub use publication::{Content, Handover};
pub use recalls::Recalls;
pub use slots::Slots;
pub use state::Session;
pub use time_slice::EarlySlices;
pub use waiter::Waiter;
