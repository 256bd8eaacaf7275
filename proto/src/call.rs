//! Function calls, as members of a job.
//!
//! A **pool** is one caller's jobs of calls. Their members start no process of their own: each is handed to an
//! **interpreter**, which stays for the next. Only the caller and the interpreter look inside a value.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use base64::display::Base64Display;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::command::INLINE_BYTES;
use crate::files::is_blob_name;
use crate::job::{JobId, Member};

/// The largest value that may travel with its call or its result.
pub const MAX_INLINE_BYTES: usize = 32 << 10;
/// In an item, these start a content's hash and a member. Neither occurs in Base64.
const BLOB_MARK: char = '#';
const RESULT_MARK: char = '@';

/// Up to what size values should travel with their calls. A Mesos master would have to carry them.
pub fn inline_bytes(has_master: bool) -> usize {
    if has_master { INLINE_BYTES } else { MAX_INLINE_BYTES }
}

/// What makes a job one of calls. Its command starts the interpreter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallSpec {
    /// The pool's first job. That job itself has none.
    pub first_job: Option<JobId>,
    /// Set if the calls go on without their caller: the name by which they are collected.
    pub detached_as: Option<String>,
    /// What its members call, for listings.
    pub function: String,
    /// What each interpreter is given before its first call.
    pub start: Vec<Value>,
    /// How long an interpreter waits for another call. The server fills this in.
    pub idle_limit: Duration,
}

impl CallSpec {
    /// Names the pool of the job that has this spec.
    pub fn pool(&self, own: JobId) -> JobId {
        self.first_job.unwrap_or(own)
    }
}

/// A function, an argument, or what a call has returned or raised.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A small one, which is here.
    Bytes(Bytes),
    /// The hash of one that is in the content store.
    Blob(String),
}

/// One of the things that a call is given.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A value that the caller had.
    Value(Value),
    /// What an earlier call of the same pool returns. This call **needs** that one, and waits for it.
    Result(Member),
}

/// A member's item. As text it is its number and its inputs, with spaces between.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Its place among all the calls of its pool.
    pub number: u64,
    /// What the interpreter is given, in order.
    pub inputs: Vec<Input>,
}

/// Text that is no call or no value.
#[derive(Debug, thiserror::Error)]
#[error("the call is malformed")]
pub struct Malformed;

impl Call {
    /// The members that the call with this item needs. This is much quicker than parsing it.
    pub fn needs(item: &str) -> impl Iterator<Item = Member> {
        item.split(RESULT_MARK).skip(1).filter_map(|rest| parse_member(rest.split(' ').next()?).ok())
    }

    /// Likewise its number.
    pub fn number(item: &str) -> Option<u64> {
        item.split(' ').next()?.parse().ok()
    }
}

fn parse_member(text: &str) -> Result<Member, Malformed> {
    let (job, index) = text.split_once('.').ok_or(Malformed)?;
    let job = job.parse().map_err(|_| Malformed)?;
    let index = index.parse().map_err(|_| Malformed)?;
    Ok(Member::new(JobId(job), index))
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.number.fmt(f)?;
        self.inputs.iter().try_for_each(|input| {
            f.write_char(' ')?;
            match input {
                Input::Value(value) => value.fmt(f),
                Input::Result(Member { job, index }) => write!(f, "{RESULT_MARK}{job}.{index}"),
            }
        })
    }
}

impl FromStr for Call {
    type Err = Malformed;

    fn from_str(item: &str) -> Result<Call, Malformed> {
        let parse_input = |word: &str| match word.strip_prefix(RESULT_MARK) {
            Some(member) => parse_member(member).map(Input::Result),
            None => word.parse().map(Input::Value),
        };
        let number = Call::number(item).ok_or(Malformed)?;
        let inputs = item.split(' ').skip(1).map(parse_input).collect::<Result<_, _>>()?;
        Ok(Call { number, inputs })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Bytes(bytes) => Base64Display::new(bytes, &BASE64_STANDARD).fmt(f),
            Value::Blob(blob) => write!(f, "{BLOB_MARK}{blob}"),
        }
    }
}

impl FromStr for Value {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Value, Malformed> {
        match text.strip_prefix(BLOB_MARK) {
            Some(blob) if is_blob_name(blob) => Ok(Value::Blob(blob.into())),
            Some(_) => Err(Malformed),
            None => BASE64_STANDARD.decode(text).map(|bytes| Value::Bytes(bytes.into())).map_err(|_| Malformed),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
