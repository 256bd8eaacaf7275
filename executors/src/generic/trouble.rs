//! Tells the errors that are the host's trouble from those that are the job's.

use std::io;

use anagrammer_http::rest;
use rustix::io::Errno;

/// The exit code by which a kind says that its host is in trouble: `EX_IOERR` of sysexits.h.
pub const EXIT_CODE: u8 = 74;

/// What is wrong with a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Full, over quota, read-only or broken.
    Disk,
    /// Out of descriptors, processes or memory.
    Limit,
}

/// The host's trouble that has caused this error, or `None` if the host is not to blame.
pub fn of(error: &anyhow::Error) -> Option<Trouble> {
    error.chain().find_map(|cause| {
        let cause = match cause.downcast_ref() {
            Some(rest::Error::Local(cause)) => cause,
            _ => cause.downcast_ref()?,
        };
        match errno(cause)? {
            Errno::NOSPC | Errno::DQUOT | Errno::FBIG | Errno::ROFS | Errno::IO | Errno::STALE => Some(Trouble::Disk),
            Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM => Some(Trouble::Limit),
            _ => None,
        }
    })
}

/// The system's error number. `tempfile` wraps errors to add a path, and then only their text has the number.
fn errno(error: &io::Error) -> Option<Errno> {
    let from_text = || error.to_string().split_once("(os error ")?.1.split_once(')')?.0.parse().ok();
    error.raw_os_error().or_else(from_text).filter(|number| (1..4096).contains(number)).map(Errno::from_raw_os_error)
}

#[test]
fn the_cause_is_found_however_it_is_wrapped() {
    let error = |errno: Errno| io::Error::from(errno);
    assert_eq!(of(&anyhow::Error::new(error(Errno::DQUOT)).context("cannot fetch")), Some(Trouble::Disk));
    assert_eq!(of(&rest::Error::Local(error(Errno::NOSPC)).into()), Some(Trouble::Disk));
    assert_eq!(of(&io::Error::other(format!("{} at path x", error(Errno::MFILE))).into()), Some(Trouble::Limit));
    assert_eq!(of(&error(Errno::NOENT).into()), None);
    let of_server = rest::Error::Refused {
        code: anagrammer_proto::api::ErrorCode::Internal,
        status: 500,
        message: error(Errno::NOSPC).to_string(),
    };
    assert_eq!(of(&of_server.into()), None);
}
