//! Predicts when a message will come, from how long the last ones took.
//!
//! Waking a sleeping process takes some 50 µs. In a loop the waits are alike, so a receiver can sleep until just
//! before its message is due, and then poll for a moment. Meanwhile it keeps the other end from sleeping deeply.
//!
//! With under four processors it never polls.

use std::time::Duration;

/// How long a receiver polls before it sleeps: enough for a reply that waits for nothing.
const QUICK: Duration = Duration::from_micros(250);
/// How long before the message to end the sleep. A timer and the wake-up use up a third of it.
const LEAD: Duration = Duration::from_micros(350);
/// How long to poll then.
pub const WINDOW: Duration = Duration::from_micros(500);
/// How often to wake the other end meanwhile. A processor that idles for longer is slow to wake.
pub const KEEP_AWAKE_PERIOD: Duration = Duration::from_micros(100);
/// Waits that differ by more say nothing of the next.
const TOLERANCE: Duration = Duration::from_micros(250);
/// Beyond this, a wake-up is too small a share of the wait to matter.
const LONGEST: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct WaitPredictor {
    /// The last waits that were not quick.
    waits: [Duration; 3],
    slow_in_a_row: usize,
}

impl WaitPredictor {
    pub fn record(&mut self, waited: Duration) {
        if waited <= QUICK {
            self.slow_in_a_row = 0;
        } else {
            self.waits = [self.waits[1], self.waits[2], waited];
            self.slow_in_a_row = self.slow_in_a_row.saturating_add(1);
        }
    }

    /// How long to poll at the start of a wait.
    pub fn first_spin(&self) -> Duration {
        if self.slow_in_a_row >= self.waits.len() { Duration::ZERO } else { QUICK }
    }

    /// How long after the start of a wait to be awake, if two of the last three agree.
    pub fn wake_after(&self) -> Option<Duration> {
        let mut waits = self.waits;
        waits.sort_unstable();
        let [shortest, middle, longest] = waits;
        let is_steady = middle - shortest <= TOLERANCE || longest - middle <= TOLERANCE;
        (is_steady && middle > QUICK && middle <= LONGEST).then(|| middle.saturating_sub(LEAD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(waits_us: &[u64]) -> WaitPredictor {
        let mut predictor = WaitPredictor::default();
        waits_us.iter().for_each(|&waited| predictor.record(Duration::from_micros(waited)));
        predictor
    }

    #[test]
    fn only_short_and_steady_waits_are_predicted() {
        let wake_us = |waits_us: &[u64]| after(waits_us).wake_after().map(|after| after.as_micros());
        assert_eq!([wake_us(&[]), wake_us(&[3000]), wake_us(&[3000, 20, 3050])], [None, None, Some(2650)]);
        assert_eq!(wake_us(&[500, 3000, 9000, 3020]), Some(2670), "one slow round is passed over");
        assert_eq!([wake_us(&[1000, 2000, 3000]), wake_us(&[50_000; 3])], [None, None]);
    }

    #[test]
    fn a_receiver_whose_waits_are_all_slow_sleeps_at_once() {
        assert_eq!(after(&[1000, 2000, 3000]).first_spin(), Duration::ZERO);
        assert_eq!(after(&[1000, 2000, 20, 3000]).first_spin(), QUICK);
    }
}
