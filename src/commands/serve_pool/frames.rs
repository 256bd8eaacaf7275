//! Reads a caller's calls, and writes what becomes of them.

use std::io;

use anagrammer_proto::api::AttemptOutcome;
use anagrammer_proto::call::{Call, Input, Value};
use anagrammer_proto::command::{Channel, CommandResult};
use anagrammer_proto::frame::{self, Frame, FrameWriter};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::CallResult;
use anyhow::{Context, bail};

/// From the caller.
pub const CALL: u8 = b'C';
pub const QUESTION: u8 = b'Q';
/// To the caller.
const RETURNED: u8 = b'R';
const FAILED: u8 = b'F';
const STDOUT: u8 = b'1';
const STDERR: u8 = b'2';
const ENDED: u8 = b'X';
const BROKEN: u8 = b'Z';

/// The call's member, and its item. It has this place among the pool's calls.
pub fn read_call(frame: Frame, number: u64) -> anyhow::Result<(Member, String)> {
    let mut parts = frame.parts();
    let member = read_member(parts.next().context("a call is empty")?)?;
    let inputs = parts.map(read_input).collect::<Result<_, _>>()?;
    Ok((member, Call { number, inputs }.to_string()))
}

fn read_input(part: Frame) -> anyhow::Result<Input> {
    Ok(match part.kind {
        frame::BYTES => Input::Value(Value::Bytes(part.body.to_vec().into())),
        frame::HASH => Input::Value(Value::Blob(String::from_utf8(part.body.into())?)),
        frame::MEMBER => Input::Result(read_member(part)?),
        other => bail!("a call has a part of the unknown kind {:?}", char::from(other)),
    })
}

fn read_member(part: Frame) -> anyhow::Result<Member> {
    let (job, index) = part.body.split_first_chunk().context("a member is cut short")?;
    Ok(Member::new(JobId(u64::from_le_bytes(*job)), u32::from_le_bytes(index.try_into()?)))
}

/// Begins a frame about a member.
fn about(buffer: &mut Vec<u8>, kind: u8, member: Member) -> FrameWriter<'_> {
    let mut named = [0; 12];
    named[..8].copy_from_slice(&member.job.0.to_le_bytes());
    named[8..].copy_from_slice(&member.index.to_le_bytes());
    let mut frame = FrameWriter::new(buffer, kind);
    frame.part(frame::MEMBER, &named);
    frame
}

fn add_value(frame: &mut FrameWriter, value: &Value) {
    match value {
        Value::Bytes(bytes) => frame.part(frame::BYTES, bytes),
        Value::Blob(blob) => frame.part(frame::HASH, blob.as_bytes()),
    };
}

/// `report` is the result's own.
pub fn write_result(buffer: &mut Vec<u8>, result: &CallResult, report: &CommandResult) -> io::Result<()> {
    let mut frame = if result.outcome == AttemptOutcome::Succeeded {
        about(buffer, RETURNED, result.member)
    } else {
        let error = report.error.clone().or_else(|| report.exit_status()).unwrap_or("it was stopped".into());
        failure(buffer, result.member, result.outcome, &result.host, &error)
    };
    report.returned.iter().for_each(|value| add_value(&mut frame, value));
    frame.finish()
}

/// For a call that its queue had no room for.
pub fn write_refusal(buffer: &mut Vec<u8>, member: Member) -> io::Result<()> {
    failure(buffer, member, AttemptOutcome::Failed, "", "its queue is full").finish()
}

fn failure<'a>(
    buffer: &'a mut Vec<u8>,
    member: Member,
    outcome: AttemptOutcome,
    host: &str,
    error: &str,
) -> FrameWriter<'a> {
    let mut frame = about(buffer, FAILED, member);
    for text in [&outcome.to_string(), host, error] {
        frame.part(frame::BYTES, text.as_bytes());
    }
    frame
}

pub fn write_printed(buffer: &mut Vec<u8>, member: Member, channel: Channel, bytes: &Value) -> io::Result<()> {
    let mut frame = about(buffer, if channel == Channel::Stdout { STDOUT } else { STDERR }, member);
    add_value(&mut frame, bytes);
    frame.finish()
}

pub fn write_ended(buffer: &mut Vec<u8>, job: JobId, ending: &str) -> io::Result<()> {
    about(buffer, ENDED, Member::new(job, 0)).part(frame::BYTES, ending.as_bytes()).finish()
}

/// The last frame, if the pool cannot go on.
pub fn write_broken(buffer: &mut Vec<u8>, cause: &str) -> io::Result<()> {
    about(buffer, BROKEN, Member::new(JobId(0), 0)).part(frame::BYTES, cause.as_bytes()).finish()
}
