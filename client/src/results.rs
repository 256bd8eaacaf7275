//! Reads a job's results as the server stores them.

use std::time::Duration;

use anagrammer_http::rest::{Lines, Rest};
use anagrammer_proto::api::{ErrorCode, JobDetail, JobView, ResultLine, ResultsQuery};
use anagrammer_proto::job::JobId;

use crate::stream::Stream;
use crate::{Client, Error};

/// The cursor after which no result comes, so that a stream has only progress.
const NO_RESULTS: u64 = u64::MAX;
const PAUSE_FOR_ROOM: Duration = Duration::from_millis(250);

/// The lines of a job's stream of results. The last is [`ResultLine::End`], or an error.
pub struct Results<'a> {
    client: &'a Client,
    /// Its reply is `None` if the server had no room for another stream.
    stream: Stream<'a, Option<Lines<ResultLine>>>,
    job: JobId,
    /// What is still to be read.
    query: ResultsQuery,
    has_warned: bool,
    has_ended: bool,
}

impl Client {
    /// Streams a job's results until it is over.
    ///
    /// After a broken connection or a restart of the server it goes on where it was, so each result comes once.
    /// While the server has no room for another stream, only progress lines come.
    pub fn results(&self, job: JobId, query: ResultsQuery) -> Results<'_> {
        Results { client: self, stream: Stream::new(self), job, query, has_warned: false, has_ended: false }
    }

    /// Waits until the job is over, also across a restart of the server.
    ///
    /// `on_progress` sees the job once in each `interval`, which is from 50 ms to 60 s. An error from it ends the wait.
    pub fn wait<E: From<Error>>(
        &self,
        job: JobId,
        interval: Duration,
        mut on_progress: impl FnMut(&JobView) -> Result<(), E>,
    ) -> Result<JobDetail, E> {
        let progress = Some(interval.as_secs_f64());
        let no_results = ResultsQuery { after: Some(NO_RESULTS), progress, ..ResultsQuery::default() };
        loop {
            // A short job needs no stream.
            let detail = self.await_job(job, interval)?;
            if detail.job.state.is_over() {
                return Ok(detail);
            }
            for line in self.results(job, no_results) {
                match line? {
                    ResultLine::Progress(view) if !view.state.is_over() => on_progress(&view)?,
                    _ => break,
                }
            }
        }
    }
}

fn path(job: JobId, ResultsQuery { after, from, progress, members, output }: ResultsQuery) -> String {
    let parameters = [
        after.map(|cursor| format!("after={cursor}")),
        from.map(|index| format!("from={index}")),
        progress.map(|seconds| format!("progress={seconds}")),
        members.then(|| "members=true".into()),
        output.then(|| "output=true".into()),
    ];
    format!("/jobs/{job}/results?{}", Vec::from_iter(parameters.into_iter().flatten()).join("&"))
}

impl Results<'_> {
    /// Whether the next line is arriving already. A caller that buffers what it prints flushes when it is not.
    pub fn has_more(&self) -> bool {
        self.stream.reply().and_then(Option::as_ref).is_some_and(Lines::has_more)
    }

    fn read(&mut self) -> Result<ResultLine, Error> {
        let open = |rest: &Rest| match rest.lines(&path(self.job, self.query)) {
            Err(error) if error.code() == Some(ErrorCode::TooManyStreams) => Ok(None),
            opened => opened.map(Some),
        };
        if let Some(line) = self.stream.next(open, |lines| lines.as_mut().map(Lines::read).transpose())? {
            return Ok(line);
        }
        self.stream.take();
        if self.query.after != Some(NO_RESULTS) && !self.has_warned {
            self.has_warned = true;
            tracing::warn!(job = self.job.0, "the server has too many streams open; waiting for room");
        }
        std::thread::sleep(PAUSE_FOR_ROOM);
        Ok(ResultLine::Progress(Box::new(self.client.await_job(self.job, Duration::ZERO)?.job)))
    }
}

impl Iterator for Results<'_> {
    type Item = Result<ResultLine, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let line = self.read();
        match &line {
            Ok(ResultLine::Progress(_) | ResultLine::Running(_)) => {}
            Ok(ResultLine::Finished(finished)) => self.query.after = Some(finished.cursor),
            Ok(ResultLine::Result(result)) => self.query.after = Some(result.cursor),
            Ok(ResultLine::Member(member)) => self.query.from = Some(member.index + 1),
            Ok(ResultLine::End(_)) => {
                self.has_ended = true;
                // A connection serves the next request only once its reply is read to the end.
                _ = self.stream.take().flatten().map(|mut lines| lines.read());
            }
            Err(_) => self.has_ended = true,
        }
        Some(line)
    }
}
