//! All that depends on what a value holds. A plain array takes the shortest way, and any other value goes through
//! the plans that trees have.
//!
//! | part | job |
//! |---|---|
//! | `packer` | Copies a caller's values into slots. |
//! | `plan` | What copying, joining or folding parcels gives. |
//! | `runs` | A fold as a list of dense arrays, which can be cut into pieces. |
//! | `operand` | A caller's value. |
//! | `forms` | How a form travels. |
//! | `parcel` | A value as other ranks know it: its form, and where its parts lie. |

mod forms;
mod operand;
mod packer;
mod parcel;
mod plan;
mod runs;

pub use forms::{Forms, PostedForm, PostedParcel};
pub use operand::Operand;
pub use packer::{MAX_SMALL_BYTES, Packer, route_through_host};
pub use parcel::{Form, Parcel, Parts, Room};
pub use plan::{Folding, Item, ItemPlan, name_of_value};
pub use runs::{PackedCopy, Runs, Stretch};
