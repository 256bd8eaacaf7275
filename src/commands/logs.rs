//! `anagrammer logs`.

use std::io::{self, Read, Write};
use std::time::Duration;

use anagrammer_client::{Channel, Client, Error, JobId, MemberView, State};
use anagrammer_proto::rest;

use super::StateOption;
use crate::failure::Failure;

/// Print a job's stdout and stderr, member by member
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// Keep printing until the job is over
    #[arg(short, long)]
    follow: bool,
    /// Only the member with this array index or line
    #[arg(long, value_name = "TEXT")]
    item: Option<String>,
    /// This attempt, from 1, in place of the latest
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<u32>,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let client = arguments.state.client()?;
    let (mut detail, mut matched) = (client.job(&arguments.job)?, false);
    let (id, wants_winner) = (detail.job.id, detail.job.definition.race && arguments.item.is_none());
    while wants_winner && arguments.follow && !detail.job.state.is_over() {
        detail = client.await_job(id, Duration::from_secs(60))?;
    }
    if let Some(winner) = detail.members.first().filter(|_| wants_winner && detail.job.winner.is_some()) {
        return Ok(print_finished(
            &client,
            id,
            winner,
            arguments.attempt.map_or(winner.attempts.len(), |number| number as usize),
        )?);
    }
    client.each_member(id, 0, "", |member| {
        if arguments.item.is_some() && member.item != arguments.item {
            return Ok(());
        }
        matched = true;
        match (arguments.attempt, member.state) {
            (Some(number), _) => print_finished(&client, id, &member, number as usize),
            (None, State::Queued | State::Running) if arguments.follow => follow(&client, id, member),
            (None, State::Running) => stream_both(&client, id, member.index, ""),
            (None, _) => print_finished(&client, id, &member, member.attempts.len()),
        }
    })?;
    if matched { Ok(io::stdout().flush()?) } else { Err(Failure::Input(anyhow::anyhow!("job {id} has no such item"))) }
}

fn print_finished(client: &Client, id: JobId, member: &MemberView, number: usize) -> Result<(), Error> {
    let Some(attempt) = number.checked_sub(1).and_then(|at| member.attempts.get(at)) else { return Ok(()) };
    client.copy_output(id, member.index, attempt, Channel::Stdout, &mut io::stdout())?;
    client.copy_output(id, member.index, attempt, Channel::Stderr, &mut io::stderr())
}

/// Every attempt from the one that comes next.
fn follow(client: &Client, id: JobId, mut member: MemberView) -> Result<(), Error> {
    for attempt in member.attempts.len() + 1.. {
        if member.state.is_over() && member.attempts.len() < attempt {
            break;
        }
        stream_both(client, id, member.index, &format!("follow=true&attempt={attempt}"))?;
        member = client.patiently(|| client.members(id, member.index, "limit=1"))?.members.remove(0);
    }
    Ok(())
}

fn stream_both(client: &Client, id: JobId, member: u32, query: &str) -> Result<(), Error> {
    let stream = |channel, out: &mut dyn Write| {
        let (mut offset, mut buffer) = (0, vec![0; 1 << 16]);
        client.patiently(|| {
            let mut log = client.log(id, member, channel, &format!("{query}&offset={offset}"))?;
            let broken =
                |error: io::Error| rest::Error::Unreachable { url: "its address".into(), cause: error.to_string() };
            while let count @ 1.. = log.read(&mut buffer).map_err(broken)? {
                out.write_all(&buffer[..count]).and_then(|()| out.flush())?;
                offset += count;
            }
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let stderr = scope.spawn(|| stream(Channel::Stderr, &mut io::stderr()));
        // With nobody left to read, waiting for the job's stderr to end would be for nothing.
        stream(Channel::Stdout, &mut io::stdout()).inspect_err(|error| {
            if matches!(error, Error::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe) {
                std::process::exit(1);
            }
        })?;
        stderr.join().expect("copying does not panic")
    })
}
