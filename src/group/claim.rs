//! A message's label, which says whom it is for, and the receiver's claim on it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::member::Member;

const CLAIMED: u64 = 1 << 15;

/// Messages are numbered from 1, through the whole group.
pub fn label(number: u64, receiver: usize) -> u64 {
    number << 16 | receiver as u64
}

/// The number of a message that `receiver` can claim.
pub fn number_if_for(receiver: usize, label: u64) -> Option<u64> {
    (label != 0 && label & 0xffff == receiver as u64).then_some(label >> 16)
}

/// Keeps other threads from a message. Dropping it leaves the message for the next receive.
pub struct Claim {
    member: Arc<Member>,
    pub sender: usize,
    pub entry: usize,
    label: u64,
    is_consumed: bool,
}

impl Claim {
    /// `None` if the entry no longer has that label.
    pub fn new(member: &Arc<Member>, sender: usize, entry: usize, label: u64) -> Option<Self> {
        word(member, sender, entry).compare_exchange(label, label | CLAIMED, SeqCst, SeqCst).ok()?;
        Some(Self { member: member.clone(), sender, entry, label, is_consumed: false })
    }

    /// The message has been received, so its sender may use the memory again.
    pub fn consume(mut self) {
        self.is_consumed = true;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (label, concerned) =
            if self.is_consumed { (0, self.sender) } else { (self.label, self.member.rank) };
        // If this rank has left meanwhile, the sender has taken the entry back.
        let _ = word(&self.member, self.sender, self.entry).compare_exchange(
            self.label | CLAIMED,
            label,
            SeqCst,
            SeqCst,
        );
        self.member.ring([concerned].into_iter());
    }
}

fn word(member: &Member, sender: usize, entry: usize) -> &AtomicU64 {
    &member.page().rows()[sender].outbox.labels[entry]
}
