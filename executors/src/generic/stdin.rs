//! Gives a member of a job with `pipe` its block of the input.
//!
//! It comes through a pipe and not as the file itself, since programs such as `wc` behave differently on a file.

use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::path::Path;
use std::process::{Child, ChildStdin};
use std::sync::mpsc::{self, Receiver};

use anagrammer_proto::job::Member;
use anagrammer_spec::access::stdin_folder;
use anyhow::Context;
use rustix::io::retry_on_intr;
use rustix::pipe::{SpliceFlags, splice};

use super::context::MemberContext;

/// The member's block: the server's own file if this is its executor, or else a copy in `folder` that has no name.
pub fn fetch(member: MemberContext, folder: &Path) -> anyhow::Result<File> {
    let Member { job, index } = member.work.member;
    if let Some(state) = member.server.state_folder() {
        return File::open(state.join(stdin_folder(job)).join(index.to_string())).context("cannot open its stdin");
    }
    let route = member.route(&format!("stdin/{index}"));
    let fetched = member.server.request(member.stop, |rest| {
        let mut file = tempfile::tempfile_in(folder)?;
        io::copy(&mut rest.request("GET", &route, ())?, &mut file).map_err(|error| rest.while_receiving(error))?;
        file.rewind()?;
        Ok(file)
    });
    fetched.context("cannot fetch its stdin")
}

/// A thread that writes a block to a member. Nobody waits for it: it ends with the block, or with the pipe's last reader.
pub struct Writer {
    errors: Receiver<io::Error>,
}

impl Writer {
    /// Starts to write `block` to the process's stdin, which must be a pipe.
    pub fn start(block: File, child: &mut Child) -> io::Result<Writer> {
        let pipe = child.stdin.take().ok_or(ErrorKind::NotConnected)?;
        let (sender, errors) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            // The error is sent before the pipe closes, and so before the member can take its input for whole.
            if let Err(error) = write_all(&block, &pipe) {
                _ = sender.send(error);
            }
        })?;
        Ok(Writer { errors })
    }

    /// Once the member has ended: fails if its input was cut short. A member may stop reading, as `head` does.
    pub fn check(self) -> anyhow::Result<()> {
        let error = self.errors.try_recv().ok().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        error.map_or(Ok(()), Err).context("cannot write its stdin")
    }
}

/// Lends the file's pages to the pipe, which saves copying them.
fn write_all(block: &File, pipe: &ChildStdin) -> io::Result<()> {
    while retry_on_intr(|| splice(block, None, pipe, None, 1 << 20, SpliceFlags::empty()))? > 0 {}
    Ok(())
}
