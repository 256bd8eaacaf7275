//! Reads a job's results as the server stores them.

use std::time::Duration;

use anagrammer_http::rest::Lines;
use anagrammer_proto::api::{JobDetail, JobView, ResultLine, ResultsQuery};
use anagrammer_proto::job::JobId;

use crate::stream::Stream;
use crate::{Client, Error};

/// The lines of a job's stream of results. The last is [`ResultLine::End`], or an error.
pub struct Results<'a> {
    stream: Stream<'a, Lines<ResultLine>>,
    job: JobId,
    /// What is still to be read.
    query: ResultsQuery,
    has_ended: bool,
}

impl Client {
    /// Streams a job's results until it is over.
    ///
    /// After a broken connection or a restart of the server it goes on where it was, so each result comes once.
    pub fn results(&self, job: JobId, query: ResultsQuery) -> Results<'_> {
        Results { stream: Stream::new(self), job, query, has_ended: false }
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
        let no_results = ResultsQuery { after: Some(u64::MAX), from: None, progress: Some(interval.as_secs_f64()) };
        loop {
            // A short job needs no stream. This is also how to wait on a server that has no room for another.
            let detail = self.await_job(job, interval)?;
            if detail.job.state.is_over() {
                return Ok(detail);
            }
            let Ok(mut lines) = self.rest().lines(&path(job, no_results)) else {
                on_progress(&detail.job)?;
                continue;
            };
            loop {
                match lines.read() {
                    Ok(ResultLine::Progress(view)) => on_progress(&view)?,
                    Ok(_) => break,
                    Err(_) => break self.note_lapsed_hold(),
                }
            }
        }
    }
}

fn path(job: JobId, ResultsQuery { after, from, progress }: ResultsQuery) -> String {
    let parameters = [
        after.map(|cursor| format!("after={cursor}")),
        from.map(|index| format!("from={index}")),
        progress.map(|seconds| format!("progress={seconds}")),
    ];
    format!("/jobs/{job}/results?{}", Vec::from_iter(parameters.into_iter().flatten()).join("&"))
}

impl Iterator for Results<'_> {
    type Item = Result<ResultLine, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let line = self.stream.next(|rest| rest.lines(&path(self.job, self.query)), Lines::read);
        match &line {
            Ok(ResultLine::Progress(_)) => {}
            Ok(ResultLine::Result(result)) => self.query.after = Some(result.cursor),
            Ok(ResultLine::Member(member)) => self.query.from = Some(member.index + 1),
            Ok(ResultLine::End(_)) => {
                self.has_ended = true;
                // A connection serves the next request only once its reply is read to the end.
                _ = self.stream.take().map(|mut lines| lines.read());
            }
            Err(_) => self.has_ended = true,
        }
        Some(line)
    }
}
