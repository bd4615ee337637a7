//! Logs to stderr or a file, a line at a time. The usual loggers take a lock, which a forked child could inherit held.
//!
//! Each line is appended to the file whole, with its time in UTC and its process's id. A relative path is taken from
//! the working folder of the process that starts the keeper. A file that can't be written fails no call, and each
//! process says so once on stderr. A keeper or stager logs its start, its exit and the reason, a fatal error, a
//! panic, and on Linux a fatal signal. Once it is detached, its stderr goes there too.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Write};
use std::panic;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use log::{Level, Log, Metadata, Record};
use once_cell::race::OnceBox;

use super::settings;
use crate::os;

struct Logger {
    file: Option<&'static Path>,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("gpuferry")
    }

    fn log(&self, record: &Record) {
        match self.file {
            _ if !self.enabled(record.metadata()) => {}
            Some(file) => append_line(file, record.args()),
            None => print_line(record.args()),
        }
    }

    fn flush(&self) {}
}

fn print_line(text: impl Display) {
    os::write_to_stderr(&format!("gpuferry[{}]: {text}\n", std::process::id()));
}

/// The file is opened for each line, so it may be rotated, and the host program may close any descriptor.
fn append_line(path: &Path, text: impl Display) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let line = dated_line(text.to_string().replace('\n', " ")).to_string();
    if let Err(cause) = os::open_log(path).and_then(|file| os::append_to_log(&file, line.as_bytes()))
        && !HAS_FAILED.swap(true, Ordering::Relaxed)
    {
        print_line(format_args!("could not write to GPUFERRY_LOG_FILE, {}: {cause}", path.display()));
    }
}

/// It allocates nothing.
fn dated_line(text: impl Display) -> impl Display {
    let time = humantime::format_rfc3339_millis(SystemTime::now().max(UNIX_EPOCH));
    fmt::from_fn(move |f| writeln!(f, "{time} gpuferry[{}]: {text}", std::process::id()))
}

/// Logs what `GPUFERRY_LOG` and `GPUFERRY_LOG_FILE` ask for, unless there is a logger already.
pub fn start_log() {
    static LOGGER: OnceBox<Logger> = OnceBox::new();
    if log::set_logger(LOGGER.get_or_init(|| Box::new(Logger { file: settings::log_file() }))).is_ok() {
        log::set_max_level(settings::log_level());
    }
}

/// Has the log file, if there is one, show a panic or a signal that ends `subject`, which is this process. If it
/// `is_detached`, the file also takes what it prints, as when memory runs out. Never for a guest.
pub fn log_sudden_ends(subject: &str, is_detached: bool) {
    /// Open already, since a signal's handler can do little.
    static LAST_WORDS: OnceBox<(File, String)> = OnceBox::new();
    fn log_signal(name: &str) {
        let Some((file, subject)) = LAST_WORDS.get() else { return };
        let mut line = io::Cursor::new([0; 1024]);
        let _ = write!(line, "{}", dated_line(format_args!("{subject} is ended by {name}")));
        let _ = os::append_to_log(file, &line.get_ref()[..line.position() as usize]);
    }

    let Some(path) = settings::log_file().filter(|_| Level::Error <= log::max_level()) else { return };
    let (print, own_subject) = (panic::take_hook(), subject.to_owned());
    panic::set_hook(Box::new(move |panic| {
        log::error!("{own_subject} {panic}");
        if !is_detached {
            print(panic);
        }
    }));
    let Ok(file) = os::open_log(path) else { return };
    let (file, _) = LAST_WORDS.get_or_init(|| Box::new((file, subject.to_owned())));
    os::before_fatal_signals(log_signal);
    if is_detached {
        os::redirect_stderr(file);
    }
}
