//! Reads a member's stdout or stderr, and carries on where it was if the connection breaks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use anagrammer_http::rest::Rest;
use anagrammer_proto::api::{AttemptView, Frame, MAX_FRAME_BYTES, gap_line};
use anagrammer_proto::command::{Channel, Output};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::location::inside;

use crate::stream::Stream;
use crate::{Client, Error};

/// The next bytes of a log.
pub struct Piece {
    /// How many bytes before these the server has not kept.
    pub gap: u64,
    /// What the member wrote.
    pub bytes: Vec<u8>,
}

impl Piece {
    /// Writes the bytes, after a line that marks the gap if there is one.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        if self.gap > 0 {
            out.write_all(gap_line(self.gap).as_bytes())?;
        }
        out.write_all(&self.bytes)
    }
}

/// One channel of one attempt, piece by piece. By default it is read from its start to what is there now.
pub struct LogReader<'a> {
    client: &'a Client,
    member: Member,
    attempt: u32,
    channel: Channel,
    position: u64,
    /// The position before which to stop.
    end: u64,
    follow: bool,
    /// All of a small log, which needs no request.
    inline: Option<Vec<u8>>,
    /// The server's own file, if it is on this machine. That needs no request either.
    file: Option<File>,
    stream: Stream<'a, Box<dyn Read + Send>>,
    has_ended: bool,
}

impl Client {
    /// The log of an attempt that may still be running. Attempts count from 1.
    pub fn read_log(&self, member: Member, attempt: u32, channel: Channel) -> LogReader<'_> {
        LogReader {
            client: self,
            member,
            attempt,
            channel,
            position: 0,
            end: u64::MAX,
            follow: false,
            inline: None,
            file: None,
            stream: Stream::new(self),
            has_ended: false,
        }
    }

    /// A finished attempt's stdout or stderr.
    pub fn read_output(&self, member: Member, attempt: &AttemptView, channel: Channel) -> LogReader<'_> {
        self.read_known(member, attempt.number, channel, output(attempt, channel))
    }

    /// As much of an attempt's log as `output` tells of.
    pub fn read_known(&self, member: Member, attempt: u32, channel: Channel, output: &Output) -> LogReader<'_> {
        let file = self.open_in_place(output);
        LogReader { inline: output.inline(), file, end: output.bytes, ..self.read_log(member, attempt, channel) }
    }

    /// The file that has this output, if the server's state folder is ours to read. Its name has the microsecond at
    /// which its attempt began, so no other server's folder has one like it.
    fn open_in_place(&self, output: &Output) -> Option<File> {
        let name = inside(output.file.as_ref()?).ok()?;
        File::open(self.local_state.as_ref()?.join(name)).ok()
    }

    /// The last five lines of a finished attempt's stderr, or of its stdout if that is all there is.
    pub fn last_lines(&self, member: Member, attempt: &AttemptView) -> Result<Vec<String>, Error> {
        const LINES: usize = 5;
        const BYTES: u64 = 2000;
        let channel = if attempt.stderr.is_empty() { Channel::Stdout } else { Channel::Stderr };
        let start = output(attempt, channel).bytes.saturating_sub(BYTES);
        let mut tail = Vec::new();
        for piece in self.read_output(member, attempt, channel).starting_at(start) {
            piece?.write_to(&mut tail)?;
        }
        let mut lines: Vec<_> = String::from_utf8_lossy(&tail).trim_end().lines().map(String::from).collect();
        Ok(lines.split_off(lines.len().saturating_sub(LINES)))
    }

    /// Writes a finished attempt's stdout or stderr.
    pub fn copy_output(
        &self,
        id: JobId,
        member: u32,
        attempt: &AttemptView,
        channel: Channel,
        out: &mut impl Write,
    ) -> Result<(), Error> {
        self.read_output(Member::new(id, member), attempt, channel).try_for_each(|piece| Ok(piece?.write_to(out)?))
    }
}

fn output(attempt: &AttemptView, channel: Channel) -> &Output {
    if channel == Channel::Stderr { &attempt.stderr } else { &attempt.stdout }
}

impl LogReader<'_> {
    /// Leaves out what the member wrote before this position.
    pub fn starting_at(self, position: u64) -> Self {
        LogReader { position, ..self }
    }

    /// Leaves out what the member wrote from this position on.
    pub fn ending_at(self, end: u64) -> Self {
        LogReader { end: self.end.min(end), ..self }
    }

    /// Goes on until the attempt is over.
    pub fn following(self) -> Self {
        LogReader { follow: true, ..self }
    }

    fn next_frame(&mut self) -> Result<Option<Frame>, Error> {
        if self.position >= self.end {
            // A connection serves the next request only once its reply is read to the end.
            _ = self.stream.take().map(|mut reply| reply.read(&mut [0]));
            return Ok(None);
        }
        if let Some(bytes) = self.inline.take() {
            self.has_ended = true;
            let rest = bytes.get(self.position as usize..self.end as usize);
            return Ok(rest.map(|rest| Frame { position: self.position, bytes: rest.to_vec() }));
        }
        if let Some(file) = &self.file {
            let mut bytes = vec![0; (self.end - self.position).min(MAX_FRAME_BYTES as u64) as usize];
            if file.read_exact_at(&mut bytes, self.position).is_ok() {
                return Ok(Some(Frame { position: self.position, bytes }));
            }
            // The server will say what is wrong with it.
            self.file = None;
        }
        let LogReader { client, member: Member { job, index }, attempt, channel, position, end, follow, .. } = *self;
        let open = |rest: &Rest| {
            let query = format!("attempt={attempt}&offset={position}&end={end}&follow={follow}&framed=true");
            rest.request("GET", &format!("/jobs/{job}/members/{index}/{channel}?{query}"), ())
        };
        self.stream.next(open, |reply| Frame::read(reply).map_err(|error| client.rest().unreachable(error)))
    }
}

impl Iterator for LogReader<'_> {
    type Item = Result<Piece, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let frame = self.next_frame();
        self.has_ended |= !matches!(frame, Ok(Some(_)));
        Some(frame.transpose()?.map(|Frame { position, bytes }| {
            let gap = position.saturating_sub(self.position);
            self.position = position + bytes.len() as u64;
            Piece { gap, bytes }
        }))
    }
}
