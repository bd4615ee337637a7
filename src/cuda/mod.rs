//! The only code that calls the CUDA driver: raw calls, then owners whose `Drop` is the only clean-up.

mod background;
mod callers_contexts;
mod capture;
mod context;
mod device;
mod driver;
mod fence;
mod memory;
mod pointer;
mod result_cache;
mod scratch_cache;
mod spares;
mod stream;
mod vmm;

pub use background::without_context;
pub use callers_contexts::has_current_context;
pub use capture::{is_thread_capturing, refuse_capturing_stream, refuse_capturing_thread, while_capturing};
pub use context::{Gpu, place_of};
pub use device::{Device, device, devices, driver_version, find_device};
pub use driver::{empty_caches, is_present as is_driver_present};
pub use fence::Fence;
pub use memory::{BOUNCE_BYTES, Bounce, DeviceMemory, LoanMapping, Pinned};
pub use pointer::{Allocation, MemoryKind, inspect};
pub use result_cache::{ResultMemory, trim_result_cache, work_on};
pub use scratch_cache::ScratchMemory;
pub use spares::MARKS;
pub use stream::Stream;
pub use vmm::VmmMapping;
