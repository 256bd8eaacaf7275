//! Prints the members that it is given, in a [`Style`], and writes the files that come back.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anagrammer_client::run::Downloader;
use anagrammer_client::{AttemptView, Channel, Error, JobId, MemberView, State};
use anagrammer_proto::api::{AttemptOutcome, RunningMember};
use anagrammer_proto::command::Output;
use anagrammer_proto::job::Member;
use anagrammer_scheduler::store::StateFolder;
use anagrammer_unix::stdio::{self, Blocking};
use anyhow::anyhow;

use super::observer::Observer;
use super::outlet::Outlet;
use super::relay::{Copied, Log, Relay};
use super::style::{Grain, Style};
use crate::failure::Failure;
use crate::target::Session;

/// Prints one job's members.
pub struct Printer<'a> {
    session: &'a Session,
    job: JobId,
    style: Style,
    pub observer: &'a mut dyn Observer,
    out: Outlet<Blocking<io::Stdout>>,
    err: Outlet<Blocking<io::Stderr>>,
    files: Downloader<'a>,
    /// The state folder of a run that cannot be resumed. Nobody will read a log there again once it is printed.
    disposable: Option<&'a StateFolder>,
    /// The members that have been printed in part, by index.
    begun: BTreeMap<u32, Printed>,
    /// Why stdout is not just what the members printed.
    flaw: Option<String>,
}

/// What has gone wrong with a job's output and its files.
pub struct Flaws {
    output: Option<String>,
    files: Option<io::Error>,
}

impl Flaws {
    /// Fails if there are any. Otherwise gives `outcome`.
    pub fn spoil(self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        if let Some(flaw) = self.output {
            return Err(anyhow!(flaw).into());
        }
        outcome.and_then(|()| self.files.map_or(Ok(()), |error| Err(error.into())))
    }
}

/// What has been printed of one member.
struct Printed {
    stdout: Relay,
    stderr: Relay,
    /// How many of its attempts need no further look.
    attempts: usize,
}

/// What one attempt has written.
struct Written<'a> {
    attempt: u32,
    is_over: bool,
    stdout: &'a Output,
    stderr: &'a Output,
}

impl<'a> From<&'a AttemptView> for Written<'a> {
    fn from(attempt: &'a AttemptView) -> Written<'a> {
        Written { attempt: attempt.number, is_over: true, stdout: &attempt.stdout, stderr: &attempt.stderr }
    }
}

impl<'a> Printer<'a> {
    pub fn new(
        session: &'a Session,
        job: JobId,
        style: Style,
        observer: &'a mut dyn Observer,
        files: Downloader<'a>,
        disposable: Option<&'a StateFolder>,
    ) -> Printer<'a> {
        let out = Outlet::new(stdio::stdout());
        let err = Outlet::new(stdio::stderr());
        Printer { session, job, style, observer, out, err, files, disposable, begun: BTreeMap::new(), flaw: None }
    }

    /// Prints what is left of members that are over, and tells the observer.
    pub fn print_finished(&mut self, members: &[MemberView]) -> Result<(), Error> {
        if members.is_empty() {
            return Ok(());
        }
        members.iter().for_each(|member| self.tell_of_stops(member));
        let mut attempts = members.iter().flat_map(|member| &member.attempts);
        let has_output = attempts.any(|attempt| !attempt.stdout.is_empty() || !attempt.stderr.is_empty());
        let print = |printer: &mut Self| members.iter().try_for_each(|member| printer.print_rest(member));
        if has_output { self.without_bar(print) } else { print(self) }?;
        Ok(self.observer.on_printed(members)?)
    }

    /// Gives a line to each time that the member was stopped for memory, and ran again.
    fn tell_of_stops(&self, member: &MemberView) {
        let Some((_, earlier)) = member.attempts.split_last() else { return };
        for attempt in earlier.iter().filter(|attempt| attempt.outcome == AttemptOutcome::OutOfMemory) {
            let AttemptView { host, ending, .. } = attempt;
            let item = member.item.as_ref().map(|item| format!(" [{item}]")).unwrap_or_default();
            let line = format!("Job {}{item} was stopped for memory on {host}, and ran again: {ending}.", self.job);
            self.session.progress.notice(&line);
        }
    }

    /// Prints what a member that runs has written so far.
    pub fn print_running(&mut self, RunningMember { member, stdout, stderr }: &RunningMember) -> Result<(), Error> {
        let mut printed = self.take_printed(member);
        let written = Written { attempt: member.attempts.len() as u32 + 1, is_over: false, stdout, stderr };
        let copied = self.without_bar(|printer| {
            printer.copy_failures(member, &member.attempts, &mut printed)?;
            printer.copy(member, written, &mut printed)
        });
        self.begun.insert(member.index, printed);
        match copied {
            // The member may have gone back to the queue since.
            Err(error) if error.is_bad_input() => Ok(()),
            copied => copied,
        }
    }

    /// What was not printed or written as it should be.
    pub fn finish(self, state: State) -> Flaws {
        Flaws { output: self.flaw, files: self.files.finish(state).err() }
    }

    /// Calls `print` with the progress bar out of the way, and flushes.
    fn without_bar(&mut self, print: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.observer.before_output();
        let session = self.session;
        session.progress.clear_while(|| {
            print(self)?;
            self.out.flush()?;
            Ok(!self.out.is_in_mid_line() && !self.err.is_in_mid_line())
        })
    }

    fn take_printed(&mut self, member: &MemberView) -> Printed {
        self.begun.remove(&member.index).unwrap_or_else(|| {
            let relay = || Relay::new(self.style.tag.map(|tag| tag.tagger(member)));
            Printed { stdout: relay(), stderr: relay(), attempts: 0 }
        })
    }

    fn print_rest(&mut self, member: &MemberView) -> Result<(), Error> {
        let mut printed = self.take_printed(member);
        let Some((last, earlier)) = member.attempts.split_last() else { return Ok(()) };
        if self.observer.wants_output(member) {
            if self.style.grain != Grain::Member {
                self.copy_failures(member, earlier, &mut printed)?;
            }
            if printed.attempts < member.attempts.len() {
                self.copy(member, last.into(), &mut printed)?;
            }
        }
        if let Some(folder) = self.disposable.filter(|_| last.stdout.file.is_some() || last.stderr.file.is_some()) {
            _ = std::fs::remove_dir_all(folder.logs(Member::new(self.job, member.index)));
        }
        self.files.download(member).map(drop)
    }

    /// A style that prints members as they run cannot know that one will fail and be retried. So that what shows
    /// does not depend on timing, it prints each such attempt whole.
    fn copy_failures(&mut self, view: &MemberView, over: &[AttemptView], printed: &mut Printed) -> Result<(), Error> {
        for attempt in over.iter().skip(printed.attempts) {
            if attempt.outcome == AttemptOutcome::Failed {
                self.copy(view, attempt.into(), printed)?;
                printed.attempts = attempt.number as usize;
            }
        }
        Ok(())
    }

    /// Copies what is new in an attempt's stdout, and then in its stderr.
    fn copy(&mut self, view: &MemberView, written: Written, printed: &mut Printed) -> Result<(), Error> {
        let Written { attempt, is_over, stdout, stderr } = written;
        let client = &self.session.client;
        let member = Member::new(self.job, view.index);
        let grain = (!is_over).then_some(self.style.grain);

        let log = Log { client, member, attempt, channel: Channel::Stdout, output: stdout };
        while printed.stdout.copy(log, grain, &mut self.out)? == Copied::Diverged {
            if !printed.stdout.take_back(&mut self.out)? {
                let name = view.label().map_or("the job".into(), |item| format!("the member [{item}]"));
                self.flaw = Some(format!(
                    "{name} was lost or stopped for memory, and printed something else when it ran again, so stdout has \
                     the start of its lost attempt before its whole output"
                ));
            }
        }
        // The two may be the same file or terminal.
        if !stderr.is_empty() {
            self.out.flush()?;
        }
        let log = Log { channel: Channel::Stderr, output: stderr, ..log };
        while printed.stderr.copy(log, grain, &mut self.err)? == Copied::Diverged {
            printed.stderr.start_afresh(&mut self.err)?;
        }
        Ok(self.err.flush()?)
    }
}
