//! A thread for each session that gives memory back even if the process makes no further call.
//!
//! It never uses a context, which the program could be resetting, so it can't unpin. Pinned memory is bounded
//! instead. That of small exports goes back when the space is closed, other processes' blocks at the first GPU call
//! after they die, and a stager's ring at the first GPU call after 2 s unused.

use std::sync::Arc;
use std::time::Duration;

use super::state::Session;
use crate::cuda::without_context;
use crate::ipc::patience::Patience;
use crate::memory::{IDLE_TIME, SWEEP_PERIOD};
use crate::model::Result;
use crate::os;
use crate::os::sync::lock;
use crate::transfer::Importer;

/// The thread ends soon after the session does.
pub fn start_sweeper(session: &Arc<Session>) -> Result<()> {
    let session = Arc::downgrade(session);
    let work = move || {
        std::thread::sleep(SWEEP_PERIOD);
        let mut request_count = 0;
        while let Some(session) = session.upgrade() {
            // It must not keep the session, or a lock, for as long as a keeper is paused.
            Patience::BRIEF.during(|| sweep(&session, request_count));
            request_count = session.client.request_count();
            without_context(session);
            std::thread::sleep(SWEEP_PERIOD);
        }
    };
    os::spawn_background_thread("gpuferry-sweeper", work)
        .map_err(|cause| os::failure("start a thread", cause))
}

/// `last_count` is of the requests that had been made when the last sweep ended.
fn sweep(session: &Session, last_count: u64) {
    let Importer { cache, stagers, .. } = &session.importer;
    without_context(stagers.sweep(IDLE_TIME));
    session.inherited.sweep(&session.client);
    if session.client.is_lost() {
        // Nobody can say any more who is reading these blocks. Open buffers keep their own.
        let blocks = (session.pool.abandon(), stagers.sweep(Duration::ZERO));
        return without_context((blocks, std::mem::take(&mut *lock(&session.published)), cache.clear()));
    }
    let is_answered = session.client.work_on_backlog(SWEEP_PERIOD);
    session.free(&session.client.take_freed());
    if !is_answered {
        return;
    }
    let idle = session.pool.sweep(IDLE_TIME);
    let retired = Vec::from_iter(idle.iter().map(|idle| idle.block.id));
    without_context(idle);
    if session.client.is_unchanged() && retired.is_empty() {
        return;
    }
    if let Ok(dead) = session.sync_blocks(retired, [cache.block_ids(), stagers.block_ids()].concat()) {
        without_context(cache.remove_blocks(&dead));
        without_context(stagers.close_blocks(&dead));
    }
    // Only if that was the one request since the last sweep: a watch costs the next call a round trip.
    if session.client.request_count() == last_count + 1 {
        session.client.watch_for_change(last_count + 1);
    }
}
