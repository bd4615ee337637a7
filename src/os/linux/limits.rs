//! The resource limits of a keeper or a stager, which serves other processes than the one that started it.
//!
//! Its soft limits go up to the hard ones, except that the stack's goes to at least 8 MiB and that on core files
//! stays.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The usual limit. An unlimited stack would change where a stager's memory is mapped.
const STACK_BYTES: u64 = 8 << 20;

/// Raises each soft limit that could end this process or fail its work to the hard limit. Never for a guest.
pub fn lift_soft_limits() {
    use Resource::*;
    for resource in [As, Cpu, Data, Fsize, Locks, Memlock, Nofile, Nproc, Rss, Rttime, Sigpending] {
        raise(resource, None);
    }
    raise(Stack, Some(STACK_BYTES));
}

/// How many handles this process may hold.
pub fn handle_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |count| count as usize)
}

/// `None` is no limit.
fn raise(resource: Resource, wanted: Option<u64>) {
    let Rlimit { current, maximum } = getrlimit(resource);
    let allowed = wanted.into_iter().chain(maximum).min();
    if current.is_some_and(|current| allowed.is_none_or(|allowed| allowed > current)) {
        let _ = setrlimit(resource, Rlimit { current: allowed, maximum });
    }
}
