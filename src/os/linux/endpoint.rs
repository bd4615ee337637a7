//! Where a keeper or stager listens: an abstract socket, or a socket file in a folder that containers share.
//!
//! If a keeper's file is removed, new processes start another keeper, whose file the first leaves alone.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::channel::Channel;
use super::descriptor::event_source;
use super::standard_streams::{off_standard_streams, reserve_standard_streams};
use crate::os::Endpoint;

const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// How long a listener that ends waits for an election, which a stopped process can draw out.
const ELECTION_PATIENCE: Duration = Duration::from_millis(200);

impl Endpoint {
    /// `None` if nobody listens there. `WouldBlock` if its queue is full.
    pub fn connect(&self) -> io::Result<Option<Channel>> {
        match self.socket(|socket, address| net::connect(socket, address)) {
            Ok(socket) => Channel::new(socket).map(Some),
            Err(cause) if matches!(cause.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    /// Of all processes that try at once, one gets the listener and the others `None`.
    pub fn listen(&self) -> io::Result<Option<Listener>> {
        let file = self.folder.as_ref().map(|folder| folder.join(&self.name));
        let _election = self.folder.as_deref().map(lock_folder).transpose()?;
        if let Some(file) = &file {
            match self.connect() {
                Ok(None) => drop(fs::remove_file(file)),
                Err(cause) if cause.kind() != ErrorKind::WouldBlock => return Err(cause),
                _ => return Ok(None),
            }
        }
        let listener = match self.socket(|socket, address| net::bind(socket, address)) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Ok(None),
            socket => Listener { socket: socket?, file: file.map(SocketFile::new).transpose()? },
        };
        if let Some(file) = &listener.file {
            fs::set_permissions(&file.path, fs::Permissions::from_mode(0o600))?;
        }
        listener.claim()?;
        Ok(Some(listener))
    }

    fn socket(&self, call: impl Fn(&OwnedFd, &SocketAddrUnix) -> Result<(), Errno>) -> io::Result<OwnedFd> {
        reserve_standard_streams();
        // A socket's address holds 107 bytes, so a file is named through its folder's descriptor.
        let folder = self.folder.as_ref().map(File::open).transpose()?;
        let address = match &folder {
            Some(folder) => {
                SocketAddrUnix::new(format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), self.name))?
            }
            None => SocketAddrUnix::new_abstract_name(self.name.as_bytes())?,
        };
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SOCKET_FLAGS, None)?;
        let socket = off_standard_streams(socket)?;
        retry_on_intr(|| call(&socket, &address))?;
        Ok(socket)
    }
}

/// Closing the file unlocks it.
fn lock_folder(folder: &Path) -> io::Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    retry_on_intr(|| flock(&folder, FlockOperation::LockExclusive))?;
    Ok(folder)
}

/// The file that a socket was bound to. Somebody may remove it, and a successor then makes another at its path.
struct SocketFile {
    path: PathBuf,
    /// Its device and inode, which no other file can have while the socket is open.
    identity: (u64, u64),
}

impl SocketFile {
    fn new(path: PathBuf) -> io::Result<Self> {
        fs::symlink_metadata(&path).map(|found| Self { path, identity: (found.dev(), found.ino()) })
    }

    fn remove_if_ours(&self) {
        let Some(Ok(folder)) = self.path.parent().map(File::open) else { return };
        // The lock keeps a successor from binding between the look and the removal.
        let deadline = Instant::now() + ELECTION_PATIENCE;
        while flock(&folder, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        if Self::new(self.path.clone()).is_ok_and(|found| found.identity == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub struct Listener {
    socket: OwnedFd,
    file: Option<SocketFile>,
}

impl Listener {
    /// `None` if nobody is waiting. Other users are turned away.
    pub fn accept(&mut self) -> io::Result<Option<Channel>> {
        loop {
            match net::accept_with(&self.socket, SOCKET_FLAGS) {
                Ok(socket) => match Channel::new(socket) {
                    Ok(channel) => return Ok(Some(channel)),
                    Err(cause) => log::warn!("refused a connection: {cause}"),
                },
                Err(Errno::WOULDBLOCK) => return Ok(None),
                Err(Errno::CONNABORTED | Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
    }

    /// Listens, as the process that clients will see at the other end.
    pub(super) fn claim(&self) -> io::Result<()> {
        Ok(net::listen(&self.socket, libc::SOMAXCONN)?)
    }
}

event_source!(Listener, socket);

impl Drop for Listener {
    fn drop(&mut self) {
        self.file.iter().for_each(SocketFile::remove_if_ours);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_removes_its_own_file_and_never_a_successors() {
        let folder = std::env::temp_dir().join(format!("gpuferry-test-{:016x}", fastrand::u64(..)));
        let endpoint = Endpoint { name: "keeper".into(), folder: Some(folder.clone()) };
        let first = endpoint.listen().unwrap().unwrap();
        fs::remove_dir_all(&folder).unwrap();
        let second = endpoint.listen().unwrap().unwrap();
        drop(first);
        assert!(endpoint.connect().unwrap().is_some());
        drop(second);
        fs::remove_dir(&folder).expect("no file is left");
    }
}
