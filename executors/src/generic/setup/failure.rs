//! Remembers that a job's set-up has failed on this host, so that its other members fail without running it again.
//!
//! The record also has a mark for each member that has been told. One that comes back is being retried, and so the
//! set-up is tried again: once for each round of retries, however many members there are.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::MemberContext;

/// The record starts with the text for the other members, padded to this length. A byte for each member follows.
const TEXT_BYTES: usize = 256;

/// The error of a member whose set-up has failed. Another host may do better.
#[derive(Debug)]
pub struct SetupFailed(String);

impl fmt::Display for SetupFailed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the set-up failed: {}", self.0)
    }
}

impl std::error::Error for SetupFailed {}

/// Notes how the set-up that this member ran has ended.
pub fn record(member: MemberContext, ending: String) -> SetupFailed {
    let text = format!("{ending}; its output is with the member that ran it");
    let write = || {
        let path = path(member)?;
        let draft = tempfile::NamedTempFile::new_in(member.cache.folder()?)?;
        draft.as_file().write_all_at(format!("{text:TEXT_BYTES$}").as_bytes(), 0)?;
        draft.as_file().write_all_at(&[1], mark_offset(member))?;
        draft.persist(path)?;
        member.cache.charge(0);
        anyhow::Ok(())
    };
    if let Err(error) = write() {
        tracing::warn!(cause = format!("{error:#}"), "cannot note that a set-up has failed");
    }
    SetupFailed(ending)
}

/// Forgets a failure, once a later try has succeeded.
pub fn clear(member: MemberContext) {
    _ = path(member).map(fs::remove_file);
}

/// Fails if the job's set-up has failed on this host, and the member has not been told of that yet.
pub fn check_no_failure(member: MemberContext) -> anyhow::Result<()> {
    if super::of(member).is_none() {
        return Ok(());
    }
    let Ok(record) = File::options().read(true).write(true).open(path(member)?) else { return Ok(()) };
    let mut mark = [0];
    record.read_at(&mut mark, mark_offset(member))?;
    if mark == [1] {
        return Ok(());
    }
    let mut text = [0; TEXT_BYTES];
    record.read_exact_at(&mut text, 0)?;
    record.write_all_at(&[1], mark_offset(member))?;
    Err(SetupFailed(String::from_utf8_lossy(&text).trim_end().into()).into())
}

fn path(member: MemberContext) -> anyhow::Result<PathBuf> {
    member.cache.job_note(&member.occasion(), "failed")
}

fn mark_offset(member: MemberContext) -> u64 {
    TEXT_BYTES as u64 + u64::from(member.work.member.index)
}
