//! Keeps one stream of a member's output, in bounded memory.
//!
//! A little stays in memory and travels with the result. More goes to a [`Spool`], which a thread sends on to the
//! scheduler. So the member never waits for the network, and carries on while the scheduler is away.

use std::io;
use std::path::{Path, PathBuf};

use anagrammer_proto::command::{Channel, INLINE_BYTES, Output};
use anagrammer_proto::time::Time;

use super::context::MemberContext;
use super::spool::{Log, Spool};
use super::upload::Upload;

/// One stream of a running member.
pub struct Capture<'a> {
    member: MemberContext<'a>,
    log: Log,
    spool_folder: PathBuf,
    written: u64,
    checksum: crc32fast::Hasher,
    is_live: bool,
    /// All of the stream, for as long as it [is small](Self::is_small).
    small: Vec<u8>,
    upload: Option<Upload>,
}

impl<'a> Capture<'a> {
    /// `started` is when the attempt did. The job's output limit applies to all channels but its value.
    pub fn new(member: MemberContext<'a>, started: Time, channel: Channel, spool_folder: &Path) -> Self {
        let limit = member.spec.output_limit.filter(|_| channel != Channel::Value);
        let half = limit.map_or(u64::MAX, |limit| (limit / 2).max(1));
        Capture {
            member,
            log: Log { member: member.work.member, started, channel, half },
            spool_folder: spool_folder.into(),
            written: 0,
            checksum: crc32fast::Hasher::new(),
            is_live: false,
            small: Vec::new(),
            upload: None,
        }
    }

    /// The executor's own folder.
    pub fn spool_folder(&self) -> &Path {
        &self.spool_folder
    }

    /// From now on even a little output is sent as it comes.
    pub fn go_live(&mut self) -> io::Result<()> {
        self.is_live = true;
        if self.written > 0 { self.upload().map(drop) } else { Ok(()) }
    }

    /// Takes the stream's next bytes.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        self.checksum.update(bytes);
        if self.is_live || !self.is_small() {
            self.upload()?.write(bytes)?;
        }
        if self.is_small() {
            self.small.extend(bytes);
        }
        Ok(())
    }

    /// Whether all that it has written can travel with the result.
    fn is_small(&self) -> bool {
        self.written <= self.log.half.min(INLINE_BYTES as u64)
    }

    /// The upload, which starts at the first call.
    fn upload(&mut self) -> io::Result<&Upload> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => {
                let server = self.member.server;
                let mut spool = Spool::new(self.log, server.state_folder(), &self.spool_folder);
                spool.write(&self.small)?;
                Upload::start(spool, server.clone(), self.is_live)
            }
        };
        Ok(self.upload.insert(upload))
    }

    /// Returns once the scheduler has all of it, or with all of it if it is small.
    pub fn finish(self) -> anyhow::Result<Output> {
        let Some(upload) = self.upload.as_ref().filter(|_| !self.is_small()) else {
            return Ok(Output::small(&self.small));
        };
        upload.finish(self.member.stop)?;
        let dropped = self.log.dropped(self.written);
        let crc32 = (dropped == 0).then(|| self.checksum.finalize());
        Ok(Output { bytes: self.written, dropped, crc32, ..Output::default() })
    }
}
