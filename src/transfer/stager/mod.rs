//! The staged route. A stager is a short-lived process on the source's GPU. It copies what a reader asks for
//! into that reader's ring of pinned shared memory, so the reader needs no context there, nor a live exporter.
//!
//! A context is slow to start, so a GPU's first stager stays for about 10 s after its last read, and any later one
//! for 60 s. A loop with rounds of up to a minute thus starts it twice at most. Once the keeper has exited, a stager
//! goes within 3 s of losing its last reader, except on Linux before 5.3, which can't tell it. A 0.1.0 keeper's
//! stagers stay for 5 s.

pub mod client;
pub mod server;
