//! The one error type: a status for programs and a message for people.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::type_names::{respell_types, rust_name};

/// What every call gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
// The numbers belong to the C API and the order to the protocol: only append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Status {
    /// A bad key, option or array.
    InvalidArgument = 1,
    /// An address is not such memory of this process, or not enough of it.
    BadPointer,
    /// No such name, and the caller didn't wait; or a ticket from another space or machine.
    NotFound,
    /// A released ticket.
    Gone,
    /// The name is taken, and may not be replaced.
    Exists,
    /// The wait ended, and the call had no effect.
    Timeout,
    /// Shapes, types or orders differ.
    Mismatch,
    /// There is no room on the GPU or the host.
    OutOfMemory,
    /// No driver, or no such device.
    NoGpu,
    /// No allowed route reaches the array.
    NoRoute,
    /// Another process died or stalled in the middle of the work.
    PeerLost,
    /// The keeper died, the ticket is from an earlier keeper, or the space was temporary and has ended.
    KeeperLost,
    /// A device reset destroyed the memory.
    DeviceReset,
    /// The memory, or CUDA, belongs to this process's parent.
    Forked,
    /// Past a stated limit.
    Limit,
    /// Another user's space, or a read-only export.
    Denied,
    /// The keeper is too old for the call, or the ticket too new for the library.
    VersionMismatch,
    /// A call to the driver failed.
    CudaError,
    /// A call to the operating system failed.
    SystemError,
    /// A bug in gpuferry.
    InternalError,
    /// NCCL, which clusters need, could not be loaded.
    NoNccl,
    /// The queue is closed: it takes no more values, or has given its last.
    Closed,
    /// No failure: the call was [paused](crate::Pause).
    #[serde(skip)]
    Pending = 100,
}

impl Status {
    /// The failure that has this number in the C API.
    pub(crate) fn from_number(number: i32) -> Option<Self> {
        // The protocol counts the same failures from 0.
        postcard::from_bytes(&[u8::try_from(number).ok()?.checked_sub(1)?]).ok()
    }
}

/// A failure. It prints as the call, the object, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub(crate) status: Status,
    pub(crate) message: String,
    /// The Rust call that gave it, once it has left the crate.
    #[serde(skip)]
    pub(crate) call: Option<&'static str>,
}

impl Error {
    /// Why the call failed.
    pub fn status(&self) -> Status {
        self.status
    }

    #[doc(hidden)]
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), call: None }
    }

    /// Without the call, and with the C API's names for types.
    #[doc(hidden)]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Puts the operation or object in front of the message.
    #[doc(hidden)]
    pub fn within(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.call {
            Some(call) => write!(f, "{call}: {}", respell_types(&self.message, rust_name)),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`]: `error!(Gone, "{ticket} was released")`.
macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::model::Error::new($crate::model::Status::$status, format!($($message)+))
    };
}

/// Returns an [`Error`] from the enclosing function.
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::model::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};
