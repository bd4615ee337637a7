//! `gpuferry._native`: converts between Python's objects and the Rust API. `_native.pyi` has its types.

mod arguments;
mod array;
mod borrow;
mod buffer;
mod call;
mod callback;
mod capture;
mod clusters;
mod destination;
mod dlpack;
mod dtypes;
mod exports;
mod give;
mod group_call;
mod groups;
mod growing;
mod like;
mod memory;
mod number;
mod out;
mod queues;
mod readers;
mod selection;
mod spaces;
mod take;

// Its locks are taken only with the GIL, so that no fork finds one held.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::array::{Array, empty_cache, restore};
    #[pymodule_export]
    use crate::buffer::{Buffer, allocate};
    #[pymodule_export]
    use crate::clusters::{Membership, new_cluster_id};
    #[pymodule_export]
    use crate::exports::{
        accumulate, clear, describe, export_array, last_routes, list_exports, new_total, release,
    };
    #[pymodule_export]
    use crate::groups::Group;
    #[pymodule_export]
    use crate::queues::{close_queue, new_queue, put, take};
    #[pymodule_export]
    use crate::readers::{collect, concat, import_array, reduce, sum};
    #[pymodule_export]
    use crate::spaces::TemporarySpace;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
