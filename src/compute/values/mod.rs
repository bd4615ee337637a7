//! Work on whole values: trees, and arrays with options that a plain [`Plan`](super::Plan) lacks.
//!
//! | part | job |
//! |---|---|
//! | `pack` | Copies a caller's value into its two parts. |
//! | `running` | Folds a caller's value into a total's partial. |
//! | `plan` | Matches packed values by path, and says what copying, folding or joining them gives. |
//! | `fill` | Runs a plan into a caller's value. |

mod fill;
mod pack;
mod plan;
mod running;

pub use fill::{PackedValues, PartRange};
pub use pack::{pack_value, packed_bytes};
pub use plan::ValuePlan;
pub use running::RunningLayout;
