//! Finds and starts a program by the rules of `execvp`, for a `PATH` and a folder that are not this process's.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::{inherited, os_text};

/// A file that was just written stays busy until every child that was forked meanwhile has started its program.
const BUSY_PAUSE: Duration = Duration::from_millis(10);
const BUSY_TRIES: u32 = 100;

/// The file that the name stands for. The error's kind is `NotFound` or `PermissionDenied`, and its text names it.
pub fn find(name: &OsStr, path: &OsStr, folder: &Path) -> io::Result<PathBuf> {
    search(name, path, folder, |file| Ok(file.into()))
}

/// Starts the program in `folder`. `prepare` adds the arguments and all else, perhaps to several commands in turn.
pub fn start(
    name: &OsStr,
    path: &OsStr,
    folder: &Path,
    prepare: impl Fn(&mut Command) -> io::Result<()>,
) -> io::Result<Child> {
    let spawn = |command: &mut Command| {
        prepare(command.current_dir(folder))?;
        inherited::spawn(command)
    };
    search(name, path, folder, |file| {
        let mut tries = 1..BUSY_TRIES;
        loop {
            let started = spawn(Command::new(file).arg0(name));
            match started.as_ref().err().and_then(Errno::from_io_error) {
                Some(Errno::TXTBSY) if tries.next().is_some() => std::thread::sleep(BUSY_PAUSE),
                Some(Errno::NOEXEC) if is_text(file) => return spawn(Command::new("/bin/sh").arg(file)),
                _ => return started,
            }
        }
    })
}

/// Tries each file that the name may stand for, until one is neither missing nor forbidden.
fn search<T>(
    name: &OsStr,
    path: &OsStr,
    folder: &Path,
    mut attempt: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let is_path = name.as_bytes().contains(&b'/');
    // An empty entry is the folder itself.
    let entries = if is_path { &[] } else { path.as_bytes() }.split(|byte| *byte == b':');
    let shown = |name: &OsStr| os_text::readable(&os_text::encode(name)).into_owned();
    let mut first_fault = None;
    for file in entries.map(|entry| folder.join(OsStr::from_bytes(entry)).join(name)) {
        let (kind, fault) = match file.metadata() {
            Err(error) if is_path && error.kind() == ErrorKind::PermissionDenied => (error.kind(), "is out of reach"),
            Err(_) => continue,
            Ok(found) if found.is_dir() => (ErrorKind::PermissionDenied, "is a folder, not a program"),
            Ok(_) if access(&file, Access::EXEC_OK).is_err() => (ErrorKind::PermissionDenied, "is not executable"),
            Ok(_) => match attempt(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    (error.kind(), "needs an interpreter that is not there; see its #! line")
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => (error.kind(), "may not be run"),
                tried => return tried,
            },
        };
        let file = if is_path { name } else { file.as_os_str() };
        first_fault.get_or_insert_with(|| io::Error::new(kind, format!("{} {fault}", shown(file))));
    }
    Err(first_fault.unwrap_or_else(|| {
        let place = if is_path { "" } else { " on the PATH" };
        io::Error::new(ErrorKind::NotFound, format!("there is no program {}{place}", shown(name)))
    }))
}

/// As shells judge it: a program for another processor is no script.
fn is_text(file: &Path) -> bool {
    let mut start = Vec::new();
    _ = std::fs::File::open(file).and_then(|file| file.take(80).read_to_end(&mut start));
    !start.iter().take_while(|byte| **byte != b'\n').any(|byte| *byte == 0)
}
