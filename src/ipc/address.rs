//! Where a space's keeper and stagers are found.
//!
//! A temporary space is named `gpuferry-temporary-` and 32 random hexadecimal digits. Only its maker starts a keeper
//! for such a name, though a 0.1.0 process does too, and gets an empty space. A forked child can use the space, but
//! neither ends it nor keeps it.
//!
//! Both ends of every connection check that the other is the same user. If another user listens at the address, the
//! call gives `Denied`.

use std::borrow::Cow;
use std::path::PathBuf;

use super::stager::STAGER_VERSION;
use crate::model::{GpuId, Result, check_name};
use crate::os::{self, Endpoint, settings};

/// A temporary space's name is this, and then 32 hexadecimal digits.
const TEMPORARY_PREFIX: &str = "gpuferry-temporary-";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpaceAddress {
    pub name: String,
    pub folder: Option<PathBuf>,
}

impl SpaceAddress {
    pub fn new(name: Option<&str>) -> Result<Self> {
        let name = name.map_or_else(|| settings::default_space().map(Cow::Owned), |name| Ok(name.into()))?;
        check_name("the space's name", &name)?;
        Ok(Self { name: name.into_owned(), folder: settings::runtime_dir() })
    }

    /// One that nobody has ever had.
    pub fn new_temporary() -> Result<Self> {
        Self::new(Some(&format!("{TEMPORARY_PREFIX}{:016x}{:016x}", os::random_id()?, os::random_id()?)))
    }

    /// Only the maker of such a space starts a keeper for it.
    pub fn is_temporary(&self) -> bool {
        let digits = self.name.strip_prefix(TEMPORARY_PREFIX);
        digits.is_some_and(|digits| digits.len() == 32 && digits.bytes().all(|it| it.is_ascii_hexdigit()))
    }

    /// It has no version in it: every release must find the same keeper.
    pub fn keeper(&self) -> Endpoint {
        self.endpoint("")
    }

    pub fn stager(&self, gpu: GpuId) -> Endpoint {
        self.endpoint(&format!("-stager{}-{:016x}", STAGER_VERSION, stable_hash(&gpu.uuid)))
    }

    /// Stands for the user and the name.
    pub fn identity(&self) -> u64 {
        stable_hash(format!("{}:{}", os::user_identity(), self.name).as_bytes())
    }

    fn endpoint(&self, role: &str) -> Endpoint {
        Endpoint { name: format!("gpuferry-{:016x}{role}", self.identity()), folder: self.folder.clone() }
    }
}

/// FNV-1a, whose values can never change.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    use std::hash::Hasher;
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}
