//! Linux: Unix sockets, `memfd` and `pidfd`.

mod address;
mod at_fork;
mod channel;
mod descriptor;
mod doorbell;
mod driver;
mod endpoint;
mod free_memory;
mod heirs;
mod library;
mod lifeline;
mod limits;
mod load;
mod log_file;
mod pages;
mod poller;
mod process;
mod process_watch;
mod shared_memory;
mod signals;
mod standard_streams;
mod system;

pub use address::{is_readable, is_writable, map_pages};
pub use at_fork::fork_depth;
pub use channel::{Channel, SENDS_ARRIVE_IN_ORDER};
pub(super) use descriptor::is_out_of_handles;
pub use descriptor::{Handle, write_to_stderr};
pub use doorbell::{Doorbell, machine_processor_count};
pub use driver::{
    VMM_HANDLE_ATTRIBUTE, VMM_HANDLE_TYPE, export_vmm_handle, load_driver, loaded_driver, loan_obstacle,
    vmm_import_argument, vmm_metadata,
};
pub use endpoint::Listener;
pub use heirs::{Heirs, Inheritable};
pub use library::{NCCL_OBSTACLE, is_library_loaded, load_library};
pub use lifeline::Lifeline;
pub use limits::{handle_limit, lift_soft_limits};
pub(crate) use load::run_at_load;
pub(super) use log_file::{append_to_log, open_log, redirect_stderr};
pub use poller::Poller;
pub use process::{
    COMMAND_FILE, at_exit, detach, library_path, machine_identity, own_program, prepare_to_detach,
    program_name, start_detached, user_identity,
};
pub use process_watch::ProcessWatch;
pub use shared_memory::SharedMapping;
pub(super) use signals::{before_fatal_signals, with_signals_blocked};
pub use standard_streams::reserve_standard_streams;
pub use system::describe_system;
