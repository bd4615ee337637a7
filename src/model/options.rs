//! The options of a call. Each call reads those that concern it.

use serde::{Deserialize, Serialize};

use super::fold::{Arithmetic, Op};
use super::key::Ticket;
use super::route::Routes;

/// When an export ends if nobody releases it.
// The numbers belong to the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Lifetime {
    /// Once its exporter has neither the space nor a buffer open.
    Process = 1,
    /// 10 minutes after the last process leaves.
    Space,
    /// Never.
    Kept,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    #[default]
    Never,
    Milliseconds(u64),
    Forever,
}

/// The stream that last used a caller's array. Zero stands for all work that could be using it.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallerStream(usize);

impl CallerStream {
    /// # Safety
    /// `raw` is zero, or a `CUstream` that outlives this value.
    pub unsafe fn new(raw: usize) -> Self {
        Self(raw)
    }

    pub fn is_named(self) -> bool {
        self.0 != 0
    }

    /// `CU_STREAM_LEGACY` or `CU_STREAM_PER_THREAD`, of which every context has its own.
    pub fn is_default(self) -> bool {
        matches!(self.0, 1 | 2)
    }

    pub fn raw(self) -> usize {
        self.0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub release: bool,
    pub saturate: bool,
    pub omit_nan: bool,
    pub writable: bool,
    pub no_replace: bool,
    pub any_order: bool,
    /// For a caller that was written before those types, and would take their size for 0.
    pub refuses_float8: bool,
    /// For a caller that was written before trees.
    pub refuses_trees: bool,
    pub wait: Wait,
    pub stream: CallerStream,
    pub routes: Routes,
    /// `None`: kept with a name, else as long as the space.
    pub lifetime: Option<Lifetime>,
    /// Names must point to a later ticket than this.
    pub after: Option<Ticket>,
}

impl Options {
    pub fn arithmetic(&self, op: Op) -> Arithmetic {
        Arithmetic { op, saturate: self.saturate, omit_nan: self.omit_nan, extension: None }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            release: false,
            saturate: false,
            omit_nan: false,
            writable: false,
            no_replace: false,
            any_order: false,
            refuses_float8: false,
            refuses_trees: false,
            wait: Wait::Never,
            stream: CallerStream::default(),
            routes: Routes::ANY,
            lifetime: None,
            after: None,
        }
    }
}
