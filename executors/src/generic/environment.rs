//! Environment variables that commands and job kinds get alike.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;

use anagrammer_unix::os_text::decode;

/// For a job that brings no PATH, so that its environment is the same on every host.
pub const STOCK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Names the file to which a member may write its value.
pub const RESULT_VARIABLE: &str = "ANAGRAMMER_RESULT";

/// A spec's variables, as the system takes them.
pub fn variables(env: &BTreeMap<String, String>) -> impl Iterator<Item = (Cow<'_, OsStr>, Cow<'_, OsStr>)> {
    env.iter().map(|(name, value)| (decode(name), decode(value)))
}
