//! Finding the session of a space.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::state::Session;
use super::sweeper::start_sweeper;
use crate::ipc::SpaceAddress;
use crate::model::Result;
use crate::os::PerProcess;
use crate::os::sync::lock;

/// It outlives a lost keeper and a fork, by connecting again.
pub struct SessionHandle {
    address: SpaceAddress,
    session: PerProcess<Mutex<Option<Arc<Session>>>>,
}

/// All handles of a process on one space share a session.
static SESSIONS: PerProcess<Mutex<HashMap<SpaceAddress, Weak<Session>>>> = PerProcess::new();

impl SessionHandle {
    /// It connects on first use.
    pub fn new(address: SpaceAddress) -> Self {
        Self { address, session: PerProcess::new() }
    }

    /// Another handle, for work that outlasts a call.
    pub fn duplicate(&self) -> Self {
        Self::new(self.address.clone())
    }

    pub fn address(&self) -> &SpaceAddress {
        &self.address
    }

    /// Whether the keeper that it last reached is known to have died. It does not wait.
    pub fn has_lost_keeper(&self) -> bool {
        self.last_session().is_some_and(|session| session.client.is_lost())
    }

    /// The session that it last used, whose keeper may have died. It does not wait.
    pub fn last_session(&self) -> Option<Arc<Session>> {
        lock(self.session.get()).clone()
    }

    /// Starts the keeper if need be.
    pub fn get(&self) -> Result<Arc<Session>> {
        let is_usable = |session: &Arc<Session>| !session.client.is_lost();
        if let Some(session) = self.last_session().filter(is_usable) {
            return Ok(session);
        }
        let shared = || lock(SESSIONS.get()).get(&self.address).and_then(Weak::upgrade).filter(is_usable);
        let session = match shared() {
            Some(session) => session,
            None => {
                // Not under the lock, so another thread may have connected meanwhile.
                let fresh = Arc::new(Session::connect(&self.address)?);
                start_sweeper(&fresh)?;
                shared().unwrap_or_else(|| {
                    let mut sessions = lock(SESSIONS.get());
                    sessions.retain(|_, session| session.strong_count() > 0);
                    sessions.insert(self.address.clone(), Arc::downgrade(&fresh));
                    fresh
                })
            }
        };
        let _former = lock(self.session.get()).replace(session.clone());
        Ok(session)
    }
}
