//! Collectives and messages among the processes of one machine.
//!
//! The keeper forms a group and holds its blocks. All else passes through a control page, so a warm call makes no
//! request.
//!
//! | part | job |
//! |---|---|
//! | `round` | One collective: stage, post, agree, fold, decide, deliver. |
//! | `mail`, `claim` | Messages. |
//! | `staging`, `post`, `agreement`, `verdict` | Where a rank puts its values, what it says of them, what that amounts to, and the word that decides. |
//! | `fold`, `sliced` | A fold by one rank on each GPU, or in pieces through host memory by all ranks. |
//! | `delivery`, `fill` | Results that lie in shared memory, and the last copy into a target. |
//! | `value` | All that depends on what a value holds. |
//! | `wait` | Sleeping on the page, timeouts, and noticing deaths. |
//! | `member`, `slots`, `reach`, `page` | A rank's seat, its memory, the GPUs that it can read, and the page. |

mod agreement;
mod call;
mod claim;
mod delivery;
mod fill;
mod fold;
mod listing;
mod mail;
mod member;
mod page;
mod post;
mod reach;
mod round;
mod sliced;
mod slots;
mod staging;
mod value;
mod verdict;
mod wait;

pub use call::{Arguments, Call};
pub use delivery::Delivery;
pub use listing::{GroupListing, RankListing, list_groups};
pub use mail::{Incoming, Mailbox, Outgoing};
pub use member::Member;
pub use round::Collectives;
pub use value::Operand;
