//! A stand-in for NCCL's non-blocking communicators, with the ABI of nccl.h. It opens no socket.

mod collective;
mod post;
mod threads;
mod versions;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, Mutex, MutexGuard};

pub use collective::Collective;
use collective::Leg;
use post::Post;
use versions::Meeting;

use crate::call::{Out, call};
use crate::context::Context;
use crate::settings::{Settings, variable};
use crate::status::{INVALID_HANDLE, require};
use crate::stream::Operation;
use crate::{Handle, die, new_handle};

type Code = i32;
const SUCCESS: Code = 0;
const CUDA_ERROR: Code = 1;
const INVALID_ARGUMENT: Code = 4;
const INVALID_USAGE: Code = 5;
const REMOTE_ERROR: Code = 6;
const IN_PROGRESS: Code = 7;

/// Holds a folder's path, ending in NUL.
#[repr(C)]
struct UniqueId([u8; 128]);

/// The start of `ncclConfig_t`.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: i32,
}

pub struct Communicator {
    context: Context,
    state: Mutex<State>,
}

/// What NCCL does in the background, and a caller must poll for.
enum Job {
    Join,
    Launch(Collective, Handle),
    Finalize,
}

struct State {
    post: Post,
    job: Option<Job>,
    /// The job ends no sooner than the second poll.
    was_polled: bool,
    error: Code,
    has_ended: bool,
}

static COMMUNICATORS: Mutex<BTreeMap<Handle, Arc<Communicator>>> = Mutex::new(BTreeMap::new());
/// The last is the process's last warning. A caller may still be reading an earlier one.
static WARNINGS: Mutex<Vec<CString>> = Mutex::new(Vec::new());

thread_local! {
    /// Between `ncclGroupStart` and `ncclGroupEnd`: the kernel so far, and its stream.
    static GROUP: RefCell<Option<Option<(Collective, Handle)>>> = const { RefCell::new(None) };
}

fn communicator(handle: Handle) -> Arc<Communicator> {
    let found = COMMUNICATORS.lock().expect("a panic aborts").get(&handle).cloned();
    found
        .inspect(threads::check_use)
        .unwrap_or_else(|| die(format_args!("communicator {handle:#x} has ended or never existed")))
}

fn version() -> i32 {
    variable("NCCL_VERSION", |text| text.parse().ok()).unwrap_or(22809)
}

impl Communicator {
    /// A kernel takes this under the driver's lock, so nothing may call the driver while it holds this.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic aborts")
    }

    fn start(&self, job: Job) -> Code {
        let mut state = self.state();
        if state.job.is_some() {
            die(format_args!("a communicator was used while its last call was in progress"));
        }
        if state.error != SUCCESS {
            return state.error;
        }
        (state.job, state.was_polled) = (Some(job), false);
        IN_PROGRESS
    }

    fn kernel(self: Arc<Self>, call: String, summed: Option<i32>) -> Collective {
        let (sends, receives, arrived) = Default::default();
        Collective { communicator: self, call, sends, receives, arrived, summed }
    }
}

fn launch(kernel: Collective, stream: Handle) -> Code {
    kernel.communicator.clone().start(Job::Launch(kernel, stream))
}

fn size_bytes(count: usize, data_type: i32) -> usize {
    count * [1, 1, 4, 4, 8, 8, 2, 4, 8, 2][data_type as usize]
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetVersion(out: Out<i32>) -> Code {
    out.offer(version());
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: Code) -> *const c_char {
    match code {
        CUDA_ERROR => c"unhandled cuda error",
        INVALID_ARGUMENT => c"invalid argument",
        INVALID_USAGE => c"invalid usage",
        REMOTE_ERROR => c"remote process exited or there was a network error",
        _ => c"unknown result code",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_: Handle) -> *const c_char {
    WARNINGS.lock().expect("a panic aborts").last().map_or(c"".as_ptr(), |warning| warning.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(out: Out<UniqueId>) -> Code {
    let folder = Settings::read().folder.join(format!("nccl-{:08x}", fastrand::u32(..)));
    let mut id = UniqueId([0; 128]);
    let Some(path) = folder.to_str().filter(|path| path.len() < 128 && std::fs::create_dir_all(path).is_ok())
    else {
        die(format_args!("{folder:?} can't be made, or is too long for an NCCL id"))
    };
    id.0[..path.len()].copy_from_slice(path.as_bytes());
    out.offer(id);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRankConfig(
    out: Out<Handle>,
    size: i32,
    id: UniqueId,
    rank: i32,
    config: &Config,
) -> Code {
    let folder = CStr::from_bytes_until_nul(&id.0).ok().and_then(|path| path.to_str().ok());
    let is_valid =
        config.magic == 0xcafe_beef && config.size >= size_of::<Config>() && (0..size).contains(&rank);
    let Some(folder) = folder.filter(|_| is_valid) else { return INVALID_ARGUMENT };
    if config.blocking != 0 || config.version < 21400 {
        die(format_args!("blocking communicators are not simulated"));
    }
    let mut context = None;
    call("ncclCommInitRankConfig", |driver| driver.contexts.current().map(|current| context = Some(current)));
    let Some(context) = context else { return CUDA_ERROR };
    let post = Post::join(folder.into(), rank as usize, size as usize, version());
    let state = State { post, job: Some(Job::Join), was_polled: false, error: SUCCESS, has_ended: false };
    let (handle, made) = (new_handle(), Arc::new(Communicator { context, state: Mutex::new(state) }));
    threads::adopt(&made);
    COMMUNICATORS.lock().expect("a panic aborts").insert(handle, made);
    out.offer(handle);
    IN_PROGRESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(handle: Handle, out: Out<Code>) -> Code {
    let communicator = communicator(handle);
    let mut state = communicator.state();
    if state.post.is_too_late() {
        (state.job, state.error) = (None, REMOTE_ERROR);
    }
    let mut is_due = std::mem::replace(&mut state.was_polled, true) && state.post.have_all_joined();
    if is_due && matches!(state.job, Some(Job::Join)) {
        match versions::meet(&state.post.versions(), state.post.rank) {
            Meeting::Succeeds => {}
            Meeting::NeverEnds => is_due = false,
            Meeting::IsRefused(warning) => {
                WARNINGS.lock().expect("a panic aborts").push(CString::new(warning).expect("it has no NUL"));
                state.error = INVALID_USAGE;
            }
        }
    }
    if let Some(Job::Launch(kernel, stream)) = state.job.take_if(|_| is_due) {
        drop(state);
        let status = call("ncclLaunch", |driver| {
            let stream = driver.stream(stream)?;
            require(stream.context == communicator.context, INVALID_HANDLE)?;
            driver.streams.submit(stream, Operation::Collective(kernel));
            Ok(())
        });
        state = communicator.state();
        if status != crate::status::SUCCESS {
            state.error = CUDA_ERROR;
        }
    }
    out.offer(if state.job.is_some() { IN_PROGRESS } else { state.error });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommFinalize(handle: Handle) -> Code {
    communicator(handle).start(Job::Finalize)
}

fn end(handle: Handle, is_abort: bool) -> Code {
    let delay_ms = variable("NCCL_END_DELAY_MS", crate::settings::plain).unwrap_or(0);
    std::thread::sleep(std::time::Duration::from_millis(delay_ms));
    let (communicator, mut lacks_context) = (communicator(handle), false);
    call("ncclCommEnd", |driver| driver.contexts.current().map(drop).inspect_err(|_| lacks_context = true));
    if lacks_context {
        die(format_args!("on a thread with no context, ending a communicator makes one on GPU 0"));
    }
    COMMUNICATORS.lock().expect("a panic aborts").remove(&handle);
    let mut state = communicator.state();
    if is_abort {
        state.post.lose_unread();
    } else if state.job.is_some() || Arc::strong_count(&communicator) > 1 {
        die(format_args!("destroying a communicator that is at work can hang"));
    }
    (state.job, state.has_ended) = (None, true);
    state.post.leave();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(handle: Handle) -> Code {
    end(handle, false)
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(handle: Handle) -> Code {
    end(handle, true);
    while variable("NCCL_ABORT_HANGS", crate::settings::switch) == Some(true) {
        std::thread::park();
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllGather(
    from: usize,
    to: usize,
    count: usize,
    data_type: i32,
    handle: Handle,
    on: Handle,
) -> Code {
    let mut kernel = communicator(handle).kernel(format!("ncclAllGather({count}, {data_type})"), None);
    let (size, size_bytes) = (kernel.communicator.state().post.size, size_bytes(count, data_type));
    for peer in 0..size {
        kernel.sends.push(Leg { peer, address: from, size_bytes });
        kernel.receives.push(Leg { peer, address: to + peer * size_bytes, size_bytes });
    }
    launch(kernel, on)
}

fn sum(
    [from, to, count]: [usize; 3],
    data_type: i32,
    op: i32,
    root: Option<i32>,
    handle: Handle,
    on: Handle,
) -> Code {
    if op != 0 {
        die(format_args!("NCCL's operation {op} is not simulated"));
    }
    let mut kernel =
        communicator(handle).kernel(format!("a sum({count}, {data_type}, {root:?})"), Some(data_type));
    let (rank, size) = {
        let post = &kernel.communicator.state().post;
        (post.rank, post.size)
    };
    if root.is_some_and(|root| !(0..size as i32).contains(&root)) {
        return INVALID_ARGUMENT;
    }
    let (gets_sum, size_bytes) =
        (|rank| root.is_none_or(|root| root as usize == rank), size_bytes(count, data_type));
    for peer in 0..size {
        kernel.sends.extend(gets_sum(peer).then_some(Leg { peer, address: from, size_bytes }));
        kernel.receives.extend(gets_sum(rank).then_some(Leg { peer, address: to, size_bytes }));
    }
    launch(kernel, on)
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllReduce(
    from: usize,
    to: usize,
    count: usize,
    data_type: i32,
    op: i32,
    handle: Handle,
    on: Handle,
) -> Code {
    sum([from, to, count], data_type, op, None, handle, on)
}

#[unsafe(no_mangle)]
extern "C" fn ncclReduce(
    from: usize,
    to: usize,
    count: usize,
    data_type: i32,
    op: i32,
    root: i32,
    handle: Handle,
    on: Handle,
) -> Code {
    sum([from, to, count], data_type, op, Some(root), handle, on)
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> Code {
    if GROUP.replace(Some(None)).is_some() {
        die(format_args!("nested groups are not simulated"));
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> Code {
    let group = GROUP.take().unwrap_or_else(|| die(format_args!("no group was started")));
    group.map_or(SUCCESS, |(kernel, stream)| launch(kernel, stream))
}

fn add_leg(leg: Leg, handle: Handle, on: Handle, list: fn(&mut Collective) -> &mut Vec<Leg>) -> Code {
    let communicator = communicator(handle);
    if leg.peer >= communicator.state().post.size {
        return INVALID_ARGUMENT;
    }
    GROUP.with_borrow_mut(|group| {
        let group =
            group.as_mut().unwrap_or_else(|| die(format_args!("outside a group, ncclSend can deadlock")));
        list(&mut group.get_or_insert_with(|| (communicator.kernel("ncclSend".into(), None), on)).0)
            .push(leg);
    });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn ncclSend(
    address: usize,
    count: usize,
    data_type: i32,
    peer: i32,
    handle: Handle,
    on: Handle,
) -> Code {
    let leg = Leg { peer: peer as usize, address, size_bytes: size_bytes(count, data_type) };
    add_leg(leg, handle, on, |kernel| &mut kernel.sends)
}

#[unsafe(no_mangle)]
extern "C" fn ncclRecv(
    address: usize,
    count: usize,
    data_type: i32,
    peer: i32,
    handle: Handle,
    on: Handle,
) -> Code {
    let leg = Leg { peer: peer as usize, address, size_bytes: size_bytes(count, data_type) };
    add_leg(leg, handle, on, |kernel| &mut kernel.receives)
}
