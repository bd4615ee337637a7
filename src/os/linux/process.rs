//! Processes: who we are, and starting a detached process.

use std::io::{self, Read};
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::event::PollFlags;
use rustix::process::{geteuid, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::descriptor::poll;
use super::endpoint::Listener;
use super::signals::reset_signals;
use super::standard_streams::{read_file, read_text, reserve_standard_streams};
use crate::os::start::{START_PATIENCE, start_failure};

pub const COMMAND_FILE: &str = "gpuferry";

pub fn user_identity() -> u64 {
    geteuid().as_raw().into()
}

/// The same in every container of a machine, until it reboots.
pub fn machine_identity() -> Vec<u8> {
    read_file("/proc/sys/kernel/random/boot_id")
}

pub fn program_name() -> String {
    read_text("/proc/self/comm").trim().to_owned()
}

/// The file that holds this code. The loader's own answer may be relative to a former working folder.
pub fn library_path() -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    let here = library_path as *const () as usize;
    read_file("/proc/self/maps").split(|&byte| byte == b'\n').find_map(|line| {
        let (range, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(range).ok()?.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&here).then(|| std::ffi::OsStr::from_bytes(path).into())
    })
}

/// This very program, even if its file has since been replaced.
pub fn own_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(COMMAND_FILE);
    command
}

/// Runs a command that will call [`detach`], and returns when it has. A failure carries what it printed.
/// Being killed just before that is no failure, as it is none just after: the caller finds nobody listening.
pub fn start_detached(command: &mut Command) -> io::Result<()> {
    reserve_standard_streams();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut pipe = child.stderr.take().expect("stderr is piped");
    let (mut printed, mut chunk) = (Vec::new(), [0; 512]);
    let deadline = Instant::now() + START_PATIENCE;
    // The pipe's end can't be waited for: a child that another thread forked may hold it open.
    let status = loop {
        let ended = child.try_wait();
        while printed.len() < 4096 && poll(&pipe, PollFlags::IN, Duration::ZERO) {
            match pipe.read(&mut chunk) {
                Ok(count @ 1..) => printed.extend(&chunk[..count]),
                _ => break,
            }
        }
        match ended {
            Ok(Some(status)) => break Some(status),
            // The host program ignores SIGCHLD, or reaps every child.
            Err(_) => break None,
            Ok(None) if Instant::now() > deadline => {
                let _ = child.kill().and_then(|()| child.wait());
                return Err(io::ErrorKind::TimedOut.into());
            }
            Ok(None) => thread::sleep(Duration::from_micros(200)),
        }
    };
    match status {
        Some(status) if status.signal() == Some(libc::SIGKILL) => Ok(()),
        _ if status.map_or(printed.is_empty(), |status| status.success()) => Ok(()),
        status => Err(start_failure(&printed, status.unwrap_or_default())),
    }
}

/// Drops the descriptors and signal state that came from the starter. To be called before opening anything.
pub fn prepare_to_detach() -> io::Result<()> {
    let listed = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: no object of this program owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    reset_signals();
    Ok(())
}

/// Goes on in a new process with no terminal, parent or working folder, while this one exits with success.
/// To be called before starting a thread.
pub fn detach(listener: &Listener) -> io::Result<()> {
    let null = fs::File::options().read(true).write(true).open("/dev/null")?;
    std::env::set_current_dir("/")?;
    let (mut claimed, claiming) = io::pipe()?;
    // SAFETY: the process has one thread.
    match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        0 => {}
        1.. => {
            // A starter that connected before the claim would take this process for the other end.
            drop(claiming);
            let _ = claimed.read_exact(&mut [0]);
            // SAFETY: it runs no destructor, and so leaves the listener's file to the child.
            unsafe { libc::_exit(0) }
        }
    }
    let _ = setsid();
    let _ = rustix::thread::set_name(c"gpuferry");
    let _ = [dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null)];
    listener.claim()
}

/// Runs `handler` at exit, before those that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(handler) };
}
