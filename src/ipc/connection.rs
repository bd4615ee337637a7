//! Messages between two processes: a 32-bit length, a postcard body, and any handles that go with it.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use postcard::de_flavors::{Flavor, Slice};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::predictor::{KEEP_AWAKE_PERIOD, WINDOW, WaitPredictor};
use crate::model::{MAX_OUTLINE_BYTES, Result};
use crate::os::sync::Spin;
use crate::os::{Channel, Endpoint, Handle};

/// Few enough to fit beside a host program's own files.
pub const MAX_HANDLES: usize = 32;
const HEADER_BYTES: usize = 4;
/// The room that is kept between messages.
const USUAL_BYTES: usize = 4096;
/// The most room that is made on a header's word alone. Beyond it, the room doubles as bytes come.
const TRUSTED_BYTES: usize = 512 << 10;

/// The most that a message may make its receiver hold.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub size_bytes: usize,
    /// Of those, the bytes that are not text. Each can become an element of a list, many times its size.
    pub number_bytes: usize,
    pub handles: usize,
}

impl Bounds {
    /// The largest legal messages are an outline, and an answer about 100,000 keys of 32 dimensions.
    const WIDEST: Self =
        Self { size_bytes: MAX_OUTLINE_BYTES + USUAL_BYTES, number_bytes: 64 << 20, handles: MAX_HANDLES };
}

/// A message's body, which ends early once its allowance of number bytes is spent.
struct Rationed<'a> {
    body: Slice<'a>,
    number_bytes: usize,
}

impl<'a> Flavor<'a> for Rationed<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    fn pop(&mut self) -> postcard::Result<u8> {
        self.number_bytes =
            self.number_bytes.checked_sub(1).ok_or(postcard::Error::DeserializeUnexpectedEnd)?;
        self.body.pop()
    }

    fn size_hint(&self) -> Option<usize> {
        self.body.size_hint()
    }

    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.body.try_take_n(count)
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.body.finalize()
    }
}

fn decode<M: DeserializeOwned>(body: &[u8], bounds: Bounds) -> postcard::Result<M> {
    let body = Rationed { body: Slice::new(body), number_bytes: bounds.number_bytes };
    M::deserialize(&mut postcard::Deserializer::from_flavor(body))
}

fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut header = Vec::with_capacity(256);
    header.extend([0; HEADER_BYTES]);
    let mut frame = postcard::to_extend(message, header).expect("messages are plain data");
    let length = (frame.len() - HEADER_BYTES) as u32;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    frame
}

pub struct Connection {
    channel: Channel,
    inbox: Vec<u8>,
    received_handles: Vec<Handle>,
    outbox: Vec<u8>,
    sent_bytes: usize,
    unsent_handles: Vec<Arc<Handle>>,
    predictor: WaitPredictor,
    /// Whether nothing has been waited for since the last message was queued. Only such a wait is predicted.
    is_first_wait: bool,
    /// The frame that keeps the other end awake, if it takes one.
    keep_awake: Option<Vec<u8>>,
}

impl Connection {
    pub fn new(channel: Channel) -> Self {
        let (inbox, outbox) = Default::default();
        Self {
            channel,
            inbox,
            received_handles: Vec::new(),
            outbox,
            sent_bytes: 0,
            unsent_handles: Vec::new(),
            predictor: WaitPredictor::default(),
            is_first_wait: true,
            keep_awake: None,
        }
    }

    pub fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    /// Has `notice` sent a few times around the moment when a reply is due.
    pub fn keep_awake_with(&mut self, notice: &impl Serialize) {
        self.keep_awake = Some(frame(notice));
    }

    /// Starts a message, which [`flush`](Self::flush) sends. The one before it must be flushed.
    pub fn queue(&mut self, message: &impl Serialize, handles: Vec<Arc<Handle>>) {
        debug_assert!(self.is_flushed() && handles.len() <= MAX_HANDLES);
        (self.outbox, self.is_first_wait) = (frame(message), true);
        (self.sent_bytes, self.unsent_handles) = (0, handles);
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// No event tells when those may be sent again.
    pub fn has_unsent_handles(&self) -> bool {
        !self.unsent_handles.is_empty()
    }

    /// Sends what it can without waiting.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.sent_bytes < self.outbox.len() {
            match self.channel.send(&self.outbox[self.sent_bytes..], &self.unsent_handles) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(()),
                sent => self.sent_bytes += sent?,
            }
            self.unsent_handles.clear();
        }
        self.outbox = Vec::new();
        Ok(())
    }

    /// The next message, if all of it has arrived.
    pub fn poll<M: DeserializeOwned>(&mut self) -> io::Result<Option<M>> {
        self.poll_within(Bounds::WIDEST)
    }

    pub fn poll_within<M: DeserializeOwned>(&mut self, bounds: Bounds) -> io::Result<Option<M>> {
        self.poll_frame(bounds, |body| decode(body, bounds))
    }

    /// For an enum of which `variants` are known. A message of a later variant is skipped, and gives
    /// `Some(None)`.
    pub fn poll_variant<M: DeserializeOwned>(
        &mut self,
        bounds: Bounds,
        variants: u32,
    ) -> io::Result<Option<Option<M>>> {
        self.poll_frame(bounds, |body| match decode::<u32>(body, bounds)? < variants {
            true => decode(body, bounds).map(Some),
            false => Ok(None),
        })
    }

    fn poll_frame<M>(
        &mut self,
        bounds: Bounds,
        decode: impl FnOnce(&[u8]) -> postcard::Result<M>,
    ) -> io::Result<Option<M>> {
        let too_large = || Err(io::Error::new(ErrorKind::InvalidData, "a message is too large"));
        loop {
            if self.received_handles.len() > bounds.handles {
                return too_large();
            }
            let mut missing_bytes = 0;
            if let Some((header, rest)) = self.inbox.split_first_chunk::<HEADER_BYTES>() {
                let length = u32::from_le_bytes(*header) as usize;
                if length > bounds.size_bytes {
                    return too_large();
                }
                if let Some(body) = rest.get(..length) {
                    let message = decode(body);
                    self.inbox.drain(..HEADER_BYTES + length);
                    self.inbox.shrink_to(USUAL_BYTES);
                    return message.map(Some).map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause));
                }
                missing_bytes = length - rest.len();
            }
            if self.inbox.len() == self.inbox.capacity() {
                self.inbox.reserve(missing_bytes.clamp(USUAL_BYTES, TRUSTED_BYTES));
            }
            match self.channel.receive(&mut self.inbox, &mut self.received_handles) {
                Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(None),
                received => drop(received?),
            }
        }
    }

    /// The handles that came with the messages so far.
    pub fn take_handles(&mut self) -> Vec<Handle> {
        std::mem::take(&mut self.received_handles)
    }

    pub fn send(
        &mut self,
        message: &impl Serialize,
        handles: Vec<Arc<Handle>>,
        wait: Duration,
    ) -> io::Result<()> {
        self.queue(message, handles);
        let mut allowance = Allowance(wait);
        while !allowance.spend(|slice| self.flush_within(slice))?? {}
        Ok(())
    }

    /// Goes on sending for at most `slice`, and says whether the message is on its way.
    pub fn flush_within(&mut self, slice: Duration) -> io::Result<bool> {
        let mut start = None;
        loop {
            self.flush()?;
            if self.is_flushed() && self.channel.has_sent()? {
                return Ok(true);
            }
            match slice.checked_sub(start.get_or_insert_with(Instant::now).elapsed()) {
                None => return Ok(false),
                Some(_) if self.has_unsent_handles() => std::thread::sleep(Duration::from_millis(1)),
                Some(left) => self.channel.wait_to_send(left),
            }
        }
    }

    pub fn receive<M: DeserializeOwned>(&mut self, wait: Duration) -> io::Result<M> {
        let mut allowance = Allowance(wait);
        loop {
            if let Some(message) = allowance.spend(|slice| self.receive_within(slice))?? {
                return Ok(message);
            }
        }
    }

    /// Gives `None` once `slice` has passed. What has come of a message is kept for the
    /// next call. A slice of zero only polls.
    pub fn receive_within<M: DeserializeOwned>(&mut self, slice: Duration) -> io::Result<Option<M>> {
        let (start, is_first_wait) = (Instant::now(), std::mem::take(&mut self.is_first_wait));
        let mut spin = Spin::new(if is_first_wait { self.predictor.first_spin() } else { Duration::ZERO });
        let mut wake_after = self.predictor.wake_after().filter(|_| is_first_wait);
        let mut next_keep_awake = Duration::MAX;
        loop {
            let (message, waited) = (self.poll()?, start.elapsed());
            if message.is_some() {
                self.predictor.record(if is_first_wait { waited } else { Duration::MAX });
            }
            if message.is_some() || waited >= slice {
                return Ok(message);
            }
            if wake_after.take_if(|after| *after <= waited).is_some() {
                (spin, next_keep_awake) = (Spin::new(WINDOW), waited);
            }
            if !spin.goes_on() {
                self.channel.wait_to_receive(wake_after.map_or(slice, |after| after.min(slice)) - waited);
            } else if let Some(frame) = self.keep_awake.as_ref().filter(|_| next_keep_awake <= waited) {
                // So short a frame goes whole or not at all, and a broken connection shows in the next poll.
                let _ = self.channel.send(frame, &[]);
                next_keep_awake = waited + KEEP_AWAKE_PERIOD;
            }
        }
    }
}

/// Connects and greets, calling `start` while nobody listens. A server that was just exiting is tried again.
pub fn connect_or_start<T, E>(
    endpoint: &Endpoint,
    wait: Duration,
    mut start: impl FnMut() -> Result<(), E>,
    mut greet: impl FnMut(Connection) -> io::Result<T>,
) -> Result<io::Result<T>, E> {
    const TRIES: u32 = 12;
    let mut last = io::Error::new(ErrorKind::ConnectionRefused, "it does not listen after being started");
    let (mut allowance, mut tries) = (Allowance(wait), 0);
    while tries < TRIES {
        match endpoint.connect().map(|channel| channel.map(|channel| greet(Connection::new(channel)))) {
            Ok(None) => start()?,
            Ok(Some(Err(cause))) if is_hang_up(&cause) => last = cause,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                match allowance.spend(|_| std::thread::sleep(Duration::from_millis(2))) {
                    Ok(()) => continue,
                    Err(cause) => return Ok(Err(cause)),
                }
            }
            Ok(Some(result)) => return Ok(result),
            Err(cause) => return Ok(Err(cause)),
        }
        std::thread::sleep(Duration::from_millis(u64::from(tries * tries)));
        tries += 1;
    }
    Ok(Err(last))
}

pub fn is_hang_up(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

/// Time left to wait. It is spent in slices, so a job that was suspended as a whole blames nobody.
struct Allowance(Duration);

impl Allowance {
    fn spend<T>(&mut self, wait: impl FnOnce(Duration) -> T) -> io::Result<T> {
        const SLICE: Duration = Duration::from_secs(1);
        if self.0.is_zero() {
            return Err(io::Error::new(ErrorKind::TimedOut, "it does not answer"));
        }
        let start = Instant::now();
        let outcome = wait(SLICE);
        self.0 = self.0.saturating_sub(start.elapsed().min(SLICE));
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fuzz::wire::channel_pair;

    const LONG: Duration = Duration::from_secs(20);

    fn send_raw(sender: &mut Channel, bytes: &[u8]) {
        assert_eq!(sender.send(bytes, &[]).unwrap(), bytes.len());
        while !sender.has_sent().unwrap() {}
    }

    #[test]
    fn a_slice_passes_in_full_and_keeps_what_has_come_of_a_message() {
        let (mut sender, receiver) = channel_pair();
        let mut connection = Connection::new(receiver);
        assert_eq!(connection.receive_within::<String>(Duration::ZERO).unwrap(), None);

        send_raw(&mut sender, b"\x03\0\0\0\x02o");
        let (start, slice) = (Instant::now(), Duration::from_micros(20_500));
        assert_eq!(connection.receive_within::<String>(slice).unwrap(), None);
        assert!(start.elapsed() >= slice);

        send_raw(&mut sender, b"k");
        assert_eq!(connection.receive_within(Duration::MAX).unwrap(), Some("ok".to_owned()));
        drop(sender);
        assert!(is_hang_up(&connection.receive_within::<String>(LONG).unwrap_err()));
    }

    #[test]
    fn a_later_variant_is_skipped_and_a_garbled_one_is_an_error() {
        let (mut sender, receiver) = channel_pair();
        let mut connection = Connection::new(receiver);
        send_raw(&mut sender, b"\x03\0\0\0\x02??\x02\0\0\0\x01\x07\x02\0\0\0\x00\x07");
        let mut next = || loop {
            match connection.poll_variant::<Result<bool, u8>>(Bounds::WIDEST, 2).transpose() {
                Some(message) => break message.map_err(|cause| cause.kind()),
                None => connection.channel().wait_to_receive(LONG),
            }
        };
        assert_eq!([next(), next(), next()], [Ok(None), Ok(Some(Err(7))), Err(ErrorKind::InvalidData)]);
    }
}
