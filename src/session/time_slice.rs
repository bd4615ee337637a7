//! Asking for a time slice of the GPU while the keeper is still finding the sources.
//!
//! A process gets the GPU some 140 µs after it asks. That is longer than the keeper usually takes, so a call that
//! asks first pays for only one of the two. Asking costs about 10 µs, so a process that has the GPU to itself
//! seldom does.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::cuda::{Gpu, Stream};
use crate::model::Result;
use crate::os::sync::lock;

/// After a longer search, the exporters probably still needed the GPU, and an early slice only held them up.
const LONGEST_SEARCH: Duration = Duration::from_micros(400);
/// Work that is done sooner did not have to wait for another process.
const SHORTEST_SLICE: Duration = Duration::from_micros(100);
/// How often in a row a slice must be needless, and then how many calls go without.
const NEEDLESS_SLICES: u32 = 2;
const CALLS_WITHOUT: u32 = 31;

#[derive(Clone, Copy)]
enum Search {
    Slow,
    Quick,
    /// Quick, and the process had its slice already.
    Alone,
}

#[derive(Default)]
struct History {
    was_slow: bool,
    needless_slices: u32,
    calls_without: u32,
}

impl History {
    fn asks(&self) -> bool {
        !self.was_slow && self.calls_without == 0
    }

    fn learn(&mut self, search: Search) {
        self.was_slow = matches!(search, Search::Slow);
        match search {
            Search::Alone if self.needless_slices + 1 >= NEEDLESS_SLICES => {
                self.calls_without = CALLS_WITHOUT
            }
            Search::Alone => self.needless_slices += 1,
            Search::Quick if self.calls_without > 0 => self.calls_without -= 1,
            Search::Quick | Search::Slow => (self.needless_slices, self.calls_without) = (0, 0),
        }
    }
}

#[derive(Default)]
pub struct EarlySlices(Mutex<History>);

thread_local! {
    static HAS_ASKED_AHEAD: Cell<bool> = const { Cell::new(false) };
}

/// A slice that was asked for before the call began. Drop it after the call and on its thread, since that waits for
/// the slice.
pub struct SliceAhead(Stream);

impl Drop for SliceAhead {
    fn drop(&mut self) {
        HAS_ASKED_AHEAD.set(false);
        // The call may have waited for long.
        if !self.0.gpu().is_alive() {
            self.0.abandon();
        }
    }
}

impl EarlySlices {
    /// Asks now what this thread's next call would ask. If the slice can't be had, that call says why.
    pub fn ask_ahead(&self, gpu: &Gpu) -> Option<SliceAhead> {
        let asks = lock(&self.0).asks();
        let stream = asks.then(|| Stream::request_time_slice(gpu))?.ok()?;
        HAS_ASKED_AHEAD.set(true);
        Some(SliceAhead(stream))
    }

    /// Runs `search`. Drop the stream after the call's kernels, since that waits for the slice.
    pub fn around<T>(
        &self,
        gpu: Option<&Gpu>,
        search: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Option<Stream>)> {
        // A forked child that could inherit the lock held has no GPU.
        let Some(gpu) = gpu else { return Ok((search()?, None)) };
        let asks = lock(&self.0).asks() && !HAS_ASKED_AHEAD.get();
        let slice = asks.then(|| Stream::request_time_slice(gpu)).transpose()?;
        let start = Instant::now();
        let found = search();
        let elapsed = start.elapsed();
        let search = match &slice {
            _ if found.is_err() || elapsed > LONGEST_SEARCH => Search::Slow,
            Some(slice) if elapsed < SHORTEST_SLICE && slice.is_idle() == Ok(true) => Search::Alone,
            _ => Search::Quick,
        };
        lock(&self.0).learn(search);
        Ok((found?, slice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the calls ask. Only one that asks can learn that it is alone.
    fn asking(history: &mut History, searches: impl Iterator<Item = Search>) -> usize {
        let call = |search: &Search| {
            let asks = history.asks();
            history.learn(if !asks && matches!(search, Search::Alone) { Search::Quick } else { *search });
            asks
        };
        searches.filter(call).count()
    }

    #[test]
    fn only_a_process_that_is_alone_or_waits_long_stops_asking() {
        use Search::*;
        let history = &mut History::default();
        assert_eq!(asking(history, [Quick, Alone].into_iter().cycle().take(65)), 65);
        assert_eq!(asking(history, [Alone; 66].into_iter()), 4);
        assert_eq!(asking(history, [Quick; 40].into_iter()), 9, "others have come back");
        assert_eq!(asking(history, [Slow, Slow, Quick, Quick].into_iter()), 2);
    }
}
