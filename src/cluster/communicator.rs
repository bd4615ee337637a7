//! One rank's NCCL communicator, with its stream and its memory.
//!
//! An NCCL kernel spins until its peers answer, which may be never. So nothing here blocks on the stream: each
//! operation is polled to its end or to the deadline. Nor does anything allocate, free or load a kernel meanwhile,
//! since the driver may then wait for the GPU. Every call to NCCL is made on the communicator's own thread.

use std::mem::ManuallyDrop;
use std::sync::mpsc;
use std::time::Duration;

use super::clock::{Deadline, pause};
use super::id::ClusterId;
use super::nccl;
use super::nccl::{Code, Config, Nccl};
use super::stragglers::await_at_exit;
use super::thread::NcclThread;
use super::version::Version;
use crate::cuda::{DeviceMemory, Gpu, Pinned, Stream};
use crate::memory::Region;
use crate::model::{Result, Type, bail, error};
use crate::os::SharedMapping;

/// What each rank says in a vote. It can never change.
pub const BALLOT_BYTES: usize = 1024;
/// How long the last data may take to leave, and an aborted kernel to end.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);
/// How long NCCL may take to let go, in all. It can wait for other ranks of the same machine.
const END_PATIENCE: Duration = Duration::from_secs(4);

/// GPU memory that is kept for the next reduction.
#[derive(Clone, Copy)]
pub enum Room {
    Partial,
    Inbox,
    Result,
}

/// Bytes to send to a rank, or to receive from it.
pub struct Parcel {
    pub peer: usize,
    pub region: Region,
}

/// All that NCCL may still be using until it has let go.
struct Resources {
    stream: Stream,
    /// Older versions write it from a thread of their own, so it must not move.
    handle: Box<usize>,
    ballots: Pinned,
    rooms: [Option<DeviceMemory>; 3],
}

pub struct Communicator {
    nccl: &'static Nccl,
    thread: NcclThread,
    pub rank: usize,
    pub size: usize,
    /// How many gathers have begun, which is the same on every rank.
    pub vote_count: u32,
    /// Whether the ranks have met, and can work together.
    pub has_joined: bool,
    resources: ManuallyDrop<Resources>,
    /// Whether the last operation ended well. If not, the communicator can only be aborted.
    is_settled: bool,
}

impl Communicator {
    /// It must [`settle`](Self::settle) before any other use.
    pub fn start(id: ClusterId, rank: usize, size: usize, device: u32) -> Result<Self> {
        let (nccl, gpu) = (Nccl::load()?, Gpu::open(device)?);
        // NCCL allocates for itself, and can't try again.
        crate::cuda::empty_caches();
        let (mapping, _) = SharedMapping::create((size * BALLOT_BYTES).next_multiple_of(64 << 10))?;
        let (stream, ballots) = (Stream::new(&gpu)?, Pinned::new(&gpu, mapping, true)?);
        let resources = Resources { stream, handle: Box::new(0), ballots, rooms: Default::default() };
        let (thread, resources) = (NcclThread::start()?, ManuallyDrop::new(resources));
        let mut started =
            Self { nccl, thread, rank, size, vote_count: 0, has_joined: false, resources, is_settled: false };
        // SAFETY: the handle outlives the communicator, and NCCL copies the configuration.
        started.call(|handle, _| unsafe {
            (nccl.ncclCommInitRankConfig)(handle, size as _, id.0, rank as _, &mut Config::non_blocking())
        })?;
        Ok(started)
    }

    pub fn gpu(&self) -> &Gpu {
        self.resources.stream.gpu()
    }

    pub fn version(&self) -> Version {
        self.nccl.version()
    }

    pub fn is_usable(&self) -> bool {
        self.has_joined && self.is_settled
    }

    /// The last operation did not end well, whatever NCCL says.
    pub fn unsettle(&mut self) {
        self.is_settled = false;
    }

    /// Makes a room hold at least so many bytes. If it must grow, its contents are lost.
    pub fn reserve(&mut self, room: Room, size_bytes: usize) -> Result<()> {
        let gpu = self.gpu().clone();
        let memory = &mut self.resources.rooms[room as usize];
        if memory.as_ref().map_or(0, DeviceMemory::size_bytes) < size_bytes {
            *memory = None;
            *memory = Some(DeviceMemory::new(&gpu, size_bytes)?);
        }
        Ok(())
    }

    /// Empty for a room that nothing was reserved in.
    pub fn region(&self, room: Room) -> Region {
        self.resources.rooms[room as usize].as_ref().map_or(Region::EMPTY, Region::from)
    }

    /// Calls NCCL with the communicator and the stream, and says whether it is done.
    fn call(&mut self, call: impl FnOnce(&mut usize, usize) -> Code + Send) -> Result<bool> {
        let (nccl, Resources { stream, handle, .. }) = (self.nccl, &mut *self.resources);
        self.thread.run(move || nccl.check(stream.lend(|stream| call(handle, stream))?))
    }

    /// Begins an operation.
    fn issue(&mut self, call: impl FnOnce(usize, usize) -> Code + Send) -> Result<()> {
        self.is_settled = false;
        self.call(|handle, stream| call(*handle, stream)).map(drop)
    }

    /// Waits for the last operation. `trouble` says what it means if the time runs out.
    pub async fn settle(&mut self, deadline: Deadline, trouble: &str) -> Result<()> {
        let nccl = self.nccl;
        loop {
            // Until NCCL says that it is done, it may not have queued its kernel yet.
            if self.call(|handle, _| state(nccl, *handle))? && self.resources.stream.is_idle()? {
                self.is_settled = true;
                return Ok(());
            }
            if deadline.has_passed() {
                bail!(Timeout, "after {} ms, {trouble}", deadline.length.as_millis());
            }
            pause().await;
        }
    }

    /// Gives every rank's ballot.
    pub async fn gather(&mut self, ballot: &[u8; BALLOT_BYTES], deadline: Deadline) -> Result<&[u8]> {
        let Resources { ballots, .. } = &*self.resources;
        let (nccl, host, device) = (self.nccl, ballots.host_address(), ballots.device_address());
        let own = self.rank * BALLOT_BYTES;
        self.vote_count = self.vote_count.wrapping_add(1);
        // SAFETY: the pinned memory holds a ballot for each rank, and NCCL uses it only until it has settled.
        unsafe {
            ((host + own) as *mut [u8; BALLOT_BYTES]).write(*ballot);
            self.issue(|handle, stream| {
                (nccl.ncclAllGather)(device + own, device, BALLOT_BYTES, nccl::BYTE, handle, stream)
            })?;
            self.settle(deadline, "not every rank has answered. One has died, or has not made this call")
                .await?;
            Ok(std::slice::from_raw_parts(host as *const u8, self.size * BALLOT_BYTES))
        }
    }

    /// Has NCCL add the ranks' partials in place, on the root or on all.
    ///
    /// # Safety
    /// Every rank gives the same type and count.
    pub async unsafe fn add(
        &mut self,
        element: Type,
        count: usize,
        root: Option<usize>,
        deadline: Deadline,
    ) -> Result<()> {
        let (nccl, at) = (self.nccl, self.region(Room::Partial).elements(element, 0..count)?.address());
        let data_type =
            nccl::data_type(element).ok_or_else(|| error!(InternalError, "NCCL lacks {element}"))?;
        // SAFETY: the caller's promise.
        self.issue(|handle, stream| unsafe {
            match root {
                Some(root) => {
                    (nccl.ncclReduce)(at, at, count, data_type, nccl::SUM, root as _, handle, stream)
                }
                None => (nccl.ncclAllReduce)(at, at, count, data_type, nccl::SUM, handle, stream),
            }
        })?;
        self.settle(deadline, STALLED).await
    }

    /// Sends and receives at once. Empty parcels are left out.
    ///
    /// # Safety
    /// The parcels lie in the rooms, and each has a counterpart of the same size on its peer.
    pub async unsafe fn exchange(
        &mut self,
        sent: &[Parcel],
        received: &[Parcel],
        deadline: Deadline,
    ) -> Result<()> {
        let nccl = self.nccl;
        let sends = sent.iter().map(|parcel| (nccl.ncclSend, parcel));
        let calls = sends.chain(received.iter().map(|parcel| (nccl.ncclRecv, parcel)));
        // SAFETY: the caller's promise. The group is ended whatever happens, and then reports its first failure.
        self.issue(|handle, stream| unsafe {
            let mut codes = vec![(nccl.ncclGroupStart)()];
            for (call, Parcel { peer, region }) in calls.filter(|(_, parcel)| parcel.region.size_bytes() > 0)
            {
                codes.push(call(
                    region.address(),
                    region.size_bytes(),
                    nccl::BYTE,
                    *peer as _,
                    handle,
                    stream,
                ));
            }
            let last = (nccl.ncclGroupEnd)();
            codes.into_iter().find(|&code| nccl.check(code).is_err()).unwrap_or(last)
        })?;
        self.settle(deadline, STALLED).await
    }
}

const STALLED: &str =
    "the transfer has not ended. A rank has died, or the timeout is too short for this array";

fn state(nccl: &Nccl, handle: usize) -> Code {
    let mut state = 0;
    // SAFETY: the communicator has not ended, and `state` is writable.
    match unsafe { (nccl.ncclCommGetAsyncError)(handle, &mut state) } {
        0 => state,
        failure => failure,
    }
}

/// Aborting would lose data that a finished kernel has left for NCCL's threads to send, so it is the last resort.
fn end(nccl: &Nccl, handle: usize, is_settled: bool) {
    let flushes = || {
        let deadline = Deadline::after(FLUSH_PATIENCE);
        // SAFETY: nothing else uses the communicator any more.
        let mut outcome = nccl.check(unsafe { (nccl.ncclCommFinalize)(handle) });
        while outcome == Ok(false) && !deadline.has_passed() {
            deadline.rest();
            outcome = nccl.check(state(nccl, handle));
        }
        outcome == Ok(true)
    };
    let end = if is_settled && flushes() { nccl.ncclCommDestroy } else { nccl.ncclCommAbort };
    // SAFETY: this is the communicator's last use.
    unsafe { end(handle) };
}

/// Ends the communicator, and says whether its last kernel has ended too.
fn let_go(nccl: &Nccl, Resources { stream, handle, .. }: &Resources, is_settled: bool) -> bool {
    // NCCL ends by selecting the thread's GPU again. On a thread that has none, that makes a context on GPU 0.
    // So if the context can't be entered, even at a second try, NCCL is left alone.
    let ends = || stream.lend(|_| end(nccl, **handle, is_settled)).is_ok();
    if !ends() && !ends() {
        return false;
    }
    let (deadline, is_busy) = (Deadline::after(FLUSH_PATIENCE), || stream.is_idle() == Ok(false));
    while is_busy() && !deadline.has_passed() {
        deadline.rest();
    }
    !is_busy()
}

impl Drop for Communicator {
    /// Takes a bounded time. What NCCL won't let go of is leaked, since freeing it would wait for the GPU.
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let resources = unsafe { ManuallyDrop::take(&mut self.resources) };
        if *resources.handle == 0 {
            return;
        }
        let (nccl, is_settled, resources) = (self.nccl, self.is_settled, ManuallyDrop::new(resources));
        // After a reset, NCCL would free addresses that now belong to others.
        if !resources.stream.gpu().is_alive() {
            return self.thread.abandon();
        }
        let (thread, (give_back, given_back)) = (self.thread.clone(), mpsc::channel());
        self.thread.finish(move || {
            if let_go(nccl, &resources, is_settled) {
                let _ = give_back.send(resources);
            } else {
                thread.abandon();
            }
        });
        match given_back.recv_timeout(END_PATIENCE) {
            Ok(resources) => drop(ManuallyDrop::into_inner(resources)),
            Err(_) => {
                log::warn!("NCCL has not let go of rank {}, whose memory stays allocated", self.rank);
                await_at_exit(given_back);
            }
        }
    }
}
