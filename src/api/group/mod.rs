//! Groups: processes of one machine that combine values and send each other messages.

mod collectives;
mod common;
mod delivery;
mod handle;
mod messages;

pub use delivery::Delivery;
pub use handle::{Group, groups};
pub use messages::Sender;
