//! Windows: named pipes, page-file mappings and `DuplicateHandle`.

mod address;
mod bell;
mod channel;
mod command_line;
mod detach;
mod doorbell;
mod driver;
mod endpoint;
mod heirs;
mod library;
mod lifeline;
mod load;
mod log_file;
mod pages;
mod peer;
mod pipe;
mod poller;
mod process;
mod security;
mod shared_memory;
mod system;
mod win32;

pub use address::{is_readable, is_writable, map_pages};
pub use channel::{Channel, SENDS_ARRIVE_IN_ORDER};
pub use detach::{detach, prepare_to_detach, start_detached};
pub use doorbell::{Doorbell, machine_processor_count};
pub use driver::{
    VMM_HANDLE_ATTRIBUTE, VMM_HANDLE_TYPE, export_vmm_handle, load_driver, loaded_driver, loan_obstacle,
    vmm_import_argument, vmm_metadata,
};
pub use endpoint::Listener;
pub use heirs::{Heirs, Inheritable};
pub use library::{NCCL_OBSTACLE, is_library_loaded, load_library};
pub use lifeline::Lifeline;
pub(crate) use load::run_at_load;
pub(super) use log_file::{append_to_log, open_log, redirect_stderr};
pub use poller::Poller;
pub use process::{
    COMMAND_FILE, ProcessWatch, at_exit, fork_depth, handle_limit, library_path, lift_soft_limits,
    machine_identity, own_program, program_name, reserve_standard_streams,
};
pub(super) use process::{before_fatal_signals, with_signals_blocked};
pub use security::user_identity;
pub use shared_memory::SharedMapping;
pub use system::describe_system;
pub(super) use win32::is_out_of_handles;
pub use win32::{Handle, write_to_stderr};
