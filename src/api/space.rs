//! A handle on a space.

use std::sync::Arc;

use super::call::named;
use super::options::Options;
use crate::ipc::SpaceAddress;
use crate::ipc::patience::{Patience, is_given_up};
use crate::model::{Key, Result, Status};
use crate::os::Uninherited;
use crate::session::{EarlySlices, KeeperClient, Pause, Session, SessionHandle};

/// One user's table of exports on one machine. Threads may share it, and it outlives a fork and a lost keeper.
pub struct Space {
    pub(super) handle: SessionHandle,
    pub(super) early_slices: EarlySlices,
    /// For the maker of a temporary space, the connection with which it ends.
    _lifeline: Option<Uninherited<KeeperClient>>,
}

impl Space {
    /// Connects, and starts the keeper if need be. `None` means `GPUFERRY_SPACE`, or else `default`.
    /// It does not start CUDA.
    pub fn open(name: Option<&str>) -> Result<Self> {
        named("open", || Self::connect(SpaceAddress::new(name)?, None))
    }

    /// Makes a new space, which ends with all that it holds when this handle is dropped or this process dies.
    /// Others [open](Self::open) it by its [name](Self::name). After its end, that and their calls give `KeeperLost`.
    ///
    /// ```
    /// # use gpuferry::*;
    /// let space = Space::open_temporary()?;
    /// let name = space.name().to_owned();
    /// Space::open(Some(&name))?.export(Some("x"), &[1.0], &Options::new())?; // in any process
    /// drop(space);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn open_temporary() -> Result<Self> {
        named("open_temporary", || {
            let address = SpaceAddress::new_temporary()?;
            let lifeline = Patience::default().during(|| KeeperClient::start_temporary(&address))?;
            Self::connect(address, Some(Uninherited::new(lifeline)))
        })
    }

    fn connect(address: SpaceAddress, lifeline: Option<Uninherited<KeeperClient>>) -> Result<Self> {
        let handle = SessionHandle::new(address);
        // If the keeper is paused, the first call waits for it, as long as its options allow.
        match Patience::BRIEF.during(|| handle.get()) {
            Err(cause) if !is_given_up(&cause) => Err(cause),
            _ => Ok(Self { handle, early_slices: EarlySlices::default(), _lifeline: lifeline }),
        }
    }

    /// What other processes open it by.
    pub fn name(&self) -> &str {
        &self.handle.address().name
    }

    /// Whether it was temporary and has ended, so that the handle is of no more use. It never waits.
    pub fn has_ended(&self) -> bool {
        self.handle.address().is_temporary() && self.handle.has_lost_keeper()
    }

    /// Ends an export, a total or a queue. Readers already at work keep the array. It succeeds if the key is already gone.
    pub fn release(&self, key: &Key, options: &Options) -> Result<()> {
        options.run("release", || match self.session().and_then(|it| it.release(key, options.pause)) {
            Err(cause) if cause.status == Status::KeeperLost && self.handle.address().is_temporary() => {
                Ok(())
            }
            released => released,
        })
    }

    pub(super) fn session(&self) -> Result<Arc<Session>> {
        self.handle.get()
    }

    /// A call that is resumed has its request with the keeper already.
    pub(super) fn session_to_ask_ahead(&self, options: &Options) -> Option<Arc<Session>> {
        self.handle.last_session().filter(|_| !options.pause.is_some_and(Pause::has_paused_call))
    }
}
