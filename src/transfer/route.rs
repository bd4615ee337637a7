//! Picks a route from facts about the two ends. It calls nothing.
//!
//! A call takes a route only if both it and `GPUFERRY_ROUTES` allow that. An array in host memory takes the host
//! route regardless, since it has no other. With only that route allowed, a GPU's loan or writable buffer can't be
//! read, and a copy can't go between two GPUs. The setting affects neither a copy within one GPU nor NCCL.
//!
//! No call makes a context on a GPU that it did not name. So reading a GPU's export into host memory is staged,
//! unless an earlier call named that GPU. A GPU's MIG instances share no memory, so each counts as a GPU of its own.

use std::fmt::Display;

use crate::model::{Error, Result, Route, Routes, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Host,
    Vmm,
    Loan,
}

/// Where the reader is, seen from the GPU that holds the array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// `has_context`: an earlier call of this process named the source's GPU.
    Cpu {
        has_context: bool,
    },
    SameGpu,
    OtherGpu(Peering),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peering {
    Allowed,
    Hidden,
    Mig,
    Refused,
    NoVmm,
    Corrupts,
}

pub const CORRUPTS: &str = "a test pattern did not cross between the two GPUs intact";

/// Why `route` can't serve, if it can't.
pub fn obstacle(route: Route, source: SourceKind, reader: Reader) -> Option<&'static str> {
    Some(match (route, source, reader) {
        (Route::Host, SourceKind::Host, _) => return None,
        (_, SourceKind::Host, _) => {
            "the array lies in host memory (so do small GPU exports, unless their options leave out the host route)"
        }
        (Route::Host, ..) => {
            "the array lies in GPU memory; to have it on the host, export it, or add it to its total, by the host route"
        }
        (Route::Staged, ..)
        | (Route::Mapped, _, Reader::SameGpu | Reader::Cpu { has_context: true })
        | (Route::Peer, SourceKind::Vmm, Reader::OtherGpu(Peering::Allowed)) => return None,
        (Route::Mapped, _, Reader::Cpu { .. }) => "no call of this process has named the array's GPU",
        (Route::Mapped, _, Reader::OtherGpu(_)) => "the array is on another GPU",
        (Route::Peer, _, Reader::Cpu { .. }) => "the target is host memory",
        (Route::Peer, _, Reader::SameGpu) => "the array is on the same GPU",
        (Route::Peer, _, Reader::OtherGpu(peering)) => match peering {
            Peering::Allowed => "a loan never takes the peer route",
            Peering::Hidden => "the array's GPU is hidden from this process (see CUDA_VISIBLE_DEVICES)",
            Peering::Mig => "MIG instances share no device memory",
            Peering::Refused => "the driver reports no peer access in this direction",
            Peering::NoVmm => "one of the GPUs has no VMM",
            Peering::Corrupts => CORRUPTS,
        },
    })
}

/// Tries each allowed route that has no obstacle, fastest first, until one works. `open` are those that
/// `GPUFERRY_ROUTES` leaves, which can't shut an array in host memory out of its only route.
pub fn choose<T>(
    subject: impl Display,
    allowed: Routes,
    open: Routes,
    source: SourceKind,
    reader: Reader,
    mut attempt: impl FnMut(Route) -> Result<T>,
) -> Result<(Route, T)> {
    let (mut reasons, mut failure) = (Vec::new(), None::<Error>);
    let applies = |route: &Route| (*route == Route::Host) == (source == SourceKind::Host);
    let any_applies = Route::ALL.iter().any(|route| allowed.has(*route) && applies(route));
    for route in
        Route::ALL.into_iter().filter(|route| allowed.has(*route) && (applies(route) || !any_applies))
    {
        let shut = (route != Route::Host && !open.has(route)).then_some("GPUFERRY_ROUTES leaves it out");
        match shut.or(obstacle(route, source, reader)).map_or_else(|| Ok(attempt(route)), Err) {
            Ok(Ok(value)) => {
                log::info!(
                    "{subject}: {route} route{}",
                    reasons.iter().map(|r| format!("; {r}")).collect::<String>()
                );
                return Ok((route, value));
            }
            Ok(Err(cause)) => {
                reasons.push(format!("not {route}, since {cause}"));
                match cause.status {
                    Status::NoRoute | Status::CudaError => {}
                    // Another route may work all the same. If none does, this is what to report.
                    Status::OutOfMemory | Status::PeerLost => _ = failure.get_or_insert(cause),
                    _ => return Err(cause),
                }
            }
            Err(why) => reasons.push(format!("not {route}, since {why}")),
        }
    }
    let failure = failure.unwrap_or_else(|| {
        Error::new(Status::NoRoute, format!("no allowed route reaches the array: {}", reasons.join("; ")))
    });
    log::info!("{subject}: {failure}");
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error;

    fn pick(allowed: Routes, source: SourceKind, reader: Reader) -> Result<Route> {
        choose("test", allowed, Routes::ANY, source, reader, |_| Ok(())).map(|(route, ())| route)
    }

    #[test]
    fn every_pair_of_ends_gets_its_fastest_route() {
        use Peering::*;
        let mut cases = vec![
            (Reader::SameGpu, Route::Mapped, Route::Mapped),
            (Reader::Cpu { has_context: true }, Route::Mapped, Route::Mapped),
            (Reader::Cpu { has_context: false }, Route::Staged, Route::Staged),
            (Reader::OtherGpu(Allowed), Route::Peer, Route::Staged),
        ];
        cases.extend(
            [Hidden, Mig, Refused, NoVmm, Corrupts]
                .map(|p| (Reader::OtherGpu(p), Route::Staged, Route::Staged)),
        );
        for (reader, vmm, loan) in cases {
            assert_eq!(pick(Routes::ANY, SourceKind::Vmm, reader), Ok(vmm));
            assert_eq!(pick(Routes::ANY, SourceKind::Loan, reader), Ok(loan));
            assert_eq!(pick(Routes::ANY, SourceKind::Host, reader), Ok(Route::Host));
        }
    }

    #[test]
    fn a_forced_route_that_cannot_be_had_says_why() {
        let refusal = pick(Route::Peer.into(), SourceKind::Vmm, Reader::OtherGpu(Peering::Mig)).unwrap_err();
        assert!(refusal.status == Status::NoRoute && refusal.message.contains("MIG"), "{refusal}");
        let refusal = pick(Route::Mapped.into(), SourceKind::Host, Reader::SameGpu).unwrap_err();
        assert!(refusal.status == Status::NoRoute && refusal.message.contains("host memory"), "{refusal}");
    }

    #[test]
    fn a_failed_import_falls_back_to_the_staged_route() {
        let attempt = |route| if route == Route::Mapped { Err(error!(CudaError, "no")) } else { Ok(()) };
        assert_eq!(
            choose("test", Routes::ANY, Routes::ANY, SourceKind::Vmm, Reader::SameGpu, attempt),
            Ok((Route::Staged, ()))
        );
    }
}
