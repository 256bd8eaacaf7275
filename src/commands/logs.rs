//! `anagrammer logs`.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use anagrammer_client::{Channel, Client, Error, JobId, JobView, MemberView, Piece, State, gap_line};
use anagrammer_proto::job::Member;
use anagrammer_unix::stdio::{self, Blocking};
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;
use crate::foreground::{Tag, Tagger};
use crate::terminal::check_reader;

const CHANNELS: [Channel; 2] = [Channel::Stdout, Channel::Stderr];
/// How often a follower with nothing to print checks that somebody still reads it.
const READER_CHECK: Duration = Duration::from_millis(200);

/// Print a job's stdout and stderr, member by member
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// Keep printing until the job is over
    #[arg(short, long)]
    follow: bool,
    /// Only the members with this array index, line or NAME=VALUE
    #[arg(long, value_name = "TEXT")]
    item: Option<String>,
    /// Only the members that failed
    #[arg(long)]
    failed: bool,
    /// Put the member's item and a tab before each line
    #[arg(long)]
    tag: bool,
    /// This attempt, from 1, in place of the latest
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<u32>,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, follow, item, failed, tag, attempt, state }: Arguments) -> Result<(), Failure> {
    let client = Arc::new(state.client()?);
    let mut detail = client.job(&job)?;
    let id = detail.job.id;
    client.pin(&[id]);
    let wants_winner = detail.job.definition.race && item.is_none() && !failed;
    if wants_winner && follow {
        detail = client.wait(id, READER_CHECK, |_| check_reader().map_err(Error::Io))?;
    }
    let out = BufWriter::with_capacity(1 << 16, stdio::stdout());
    let mut printer = Printer {
        client,
        id,
        follow,
        only_failed: failed,
        tag: tag.then_some(Tag::LABEL),
        taggers: None,
        attempt,
        out,
        has_found_attempt: false,
        left_out: 0,
    };
    let winner = detail.members.first().filter(|_| wants_winner && detail.job.winner.is_some());
    match (&item, winner) {
        (Some(item), _) => printer.print_item(item)?,
        (None, Some(winner)) => printer.print(winner)?,
        (None, None) => printer.print_all(&detail.job)?,
    }
    printer.out.flush()?;
    if let Some(number) = attempt.filter(|_| !printer.has_found_attempt) {
        let whose = item.map_or(format!("job {id}"), |item| format!("the item {item:?} of job {id}"));
        return Err(Failure::Input(anyhow!("{whose} has no attempt {number}")));
    }
    if let bytes @ 1.. = printer.left_out {
        let cut = anyhow!("the output is cut: {bytes} bytes were left out, as it is over the server's --output-limit");
        return Err(cut.into());
    }
    Ok(())
}

struct Printer {
    client: Arc<Client>,
    id: JobId,
    follow: bool,
    only_failed: bool,
    tag: Option<Tag>,
    /// With a tag: those of the member that is being printed, for each of [`CHANNELS`].
    taggers: Option<[Tagger; 2]>,
    attempt: Option<u32>,
    out: BufWriter<Blocking<io::Stdout>>,
    has_found_attempt: bool,
    /// How many bytes the server's limit has kept from being printed.
    left_out: u64,
}

impl Printer {
    /// Members that never ran are not asked for, as there may be millions.
    fn print_all(&mut self, job: &JobView) -> Result<(), Error> {
        let client = self.client.clone();
        let mut next = 0;
        let mut is_over = job.state.is_over();
        while self.follow && !is_over && next < job.counts.total {
            // Those that are over, up to the first that is not; or else that one.
            let mut page = client.members(self.id, next, "limit=1000&values=false&wait=0")?;
            if page.members.is_empty() {
                page = client.members(self.id, next, "limit=1&values=false")?;
            }
            page.members.iter().try_for_each(|member| self.print(member))?;
            next = page.members.last().map_or(job.counts.total, |member| member.index + 1);
            is_over = page.job.state.is_over();
        }
        let filter = if self.only_failed { "state=failed" } else { "started=true" };
        client.each_member(self.id, next, &format!("{filter}&values=false"), |member| self.print(&member))
    }

    fn print_item(&mut self, item: &str) -> Result<(), Error> {
        let mut next = Some(0);
        while let Some(from) = next {
            let page = self.client.members_with_item(self.id, from, item)?;
            if from == 0 && page.members.is_empty() {
                return Err(Error::Invalid(format!("job {} has no such item", self.id)));
            }
            page.members.iter().try_for_each(|member| self.print(member))?;
            next = page.next;
        }
        Ok(())
    }

    fn print(&mut self, view: &MemberView) -> Result<(), Error> {
        self.taggers = self.tag.map(|tag| CHANNELS.map(|_| tag.tagger(view)));
        if self.follow && !view.state.is_over() {
            return if self.only_failed { self.print_once_over(view.index) } else { self.follow_attempts(view) };
        }
        if self.only_failed && view.state != State::Failed {
            return Ok(());
        }
        let latest = view.attempts.len() as u32 + u32::from(view.state == State::Running);
        let number = self.attempt.unwrap_or(latest);
        if !(1..=latest).contains(&number) {
            return Ok(());
        }
        self.has_found_attempt = true;
        let client = self.client.clone();
        let member = Member::new(self.id, view.index);
        for channel in CHANNELS {
            let mut log = match view.attempts.get(number as usize - 1) {
                Some(attempt) => client.read_output(member, attempt, channel),
                None => client.read_log(member, number, channel),
            };
            log.try_for_each(|piece| self.write(channel, &piece?))?;
            self.end_line(channel)?;
        }
        Ok(())
    }

    /// Only a member's end tells whether it has failed.
    fn print_once_over(&mut self, index: u32) -> Result<(), Error> {
        self.out.flush()?;
        let query = format!("limit=1&values=false&wait={}", READER_CHECK.as_secs_f64());
        loop {
            match self.client.members(self.id, index, &query)?.members.pop() {
                Some(member) => return self.print(&member),
                None => check_reader()?,
            }
        }
    }

    /// Every attempt from the one that comes next.
    fn follow_attempts(&mut self, view: &MemberView) -> Result<(), Error> {
        let mut number = view.attempts.len() as u32 + 1;
        loop {
            match self.follow_attempt(Member::new(self.id, view.index), number) {
                // The member was cancelled before this attempt could begin.
                Err(error) if error.is_bad_input() && !self.may_have_attempt(view.index, number)? => return Ok(()),
                followed => followed?,
            }
            number += 1;
            if !self.may_have_attempt(view.index, number)? {
                return Ok(());
            }
        }
    }

    fn may_have_attempt(&self, index: u32, number: u32) -> Result<bool, Error> {
        let page = self.client.members(self.id, index, "limit=1&values=false")?;
        Ok(page.members.iter().any(|member| !member.state.is_over() || member.attempts.len() >= number as usize))
    }

    /// Each channel is read by a thread of its own, which is left behind if printing fails.
    fn follow_attempt(&mut self, member: Member, number: u32) -> Result<(), Error> {
        let (sender, pieces) = sync_channel(1);
        for channel in CHANNELS {
            let client = self.client.clone();
            let sender = sender.clone();
            std::thread::Builder::new().spawn(move || {
                client.read_log(member, number, channel).following().all(|piece| sender.send((channel, piece)).is_ok())
            })?;
        }
        drop(sender);
        loop {
            self.out.flush()?;
            match pieces.recv_timeout(READER_CHECK) {
                Ok((channel, piece)) => self.write(channel, &piece?)?,
                Err(RecvTimeoutError::Timeout) => check_reader()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return CHANNELS.into_iter().try_for_each(|channel| self.end_line(channel));
                }
            }
        }
    }

    fn write(&mut self, channel: Channel, piece: &Piece) -> Result<(), Error> {
        self.left_out += piece.gap;
        if piece.gap > 0 {
            self.write_bytes(channel, gap_line(piece.gap).as_bytes())?;
        }
        Ok(self.write_bytes(channel, &piece.bytes)?)
    }

    fn write_bytes(&mut self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        let mut tagged = Vec::new();
        let Some(tagger) = self.tagger(channel) else { return self.put(channel, bytes) };
        tagger.write(bytes, &mut tagged)?;
        self.put(channel, &tagged)
    }

    /// Ends an attempt's last line if it has a tag, so that the next tag starts a line.
    fn end_line(&mut self, channel: Channel) -> Result<(), Error> {
        let mut ending = Vec::new();
        self.tagger(channel).map_or(Ok(()), |tagger| tagger.finish(&mut ending))?;
        if !ending.is_empty() {
            self.put(channel, &ending)?;
        }
        Ok(())
    }

    fn tagger(&mut self, channel: Channel) -> Option<&mut Tagger> {
        self.taggers.as_mut().map(|[stdout, stderr]| if channel == Channel::Stdout { stdout } else { stderr })
    }

    fn put(&mut self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        if channel == Channel::Stdout {
            return self.out.write_all(bytes);
        }
        self.out.flush()?;
        stdio::stderr().write_all(bytes)
    }
}
