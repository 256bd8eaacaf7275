//! The logs of a result that is reused.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use anagrammer_proto::command::{Channel, CommandResult, Output};
use anagrammer_proto::job::Member;

use crate::store::StateFolder;

const CHANNELS: [Channel; 3] = [Channel::Stdout, Channel::Stderr, Channel::Value];

/// The channels that are too large to be a part of the result itself.
fn in_files(result: &CommandResult) -> impl Iterator<Item = Channel> {
    CHANNELS
        .into_iter()
        .filter(|channel| !result.output(*channel).is_empty() && result.output(*channel).base64.is_none())
}

pub fn are_in_files(result: &CommandResult) -> bool {
    in_files(result).next().is_some()
}

/// Whether they are as they were written. A run does not sync its logs, so a power loss can damage one.
pub fn are_intact(folder: &StateFolder, member: Member, result: &CommandResult) -> bool {
    in_files(result)
        .all(|channel| is_intact(&folder.log(member, result.started, channel), result.output(channel)).unwrap_or(false))
}

fn is_intact(path: &Path, output: &Output) -> io::Result<bool> {
    let file = File::open(path)?;
    if file.metadata()?.len() < output.bytes - output.dropped {
        return Ok(false);
    }
    // A log without a checksum was synced.
    let Some(expected) = output.crc32 else { return Ok(true) };
    let mut reader = BufReader::with_capacity(output.bytes.min(256 << 10) as usize, file.take(output.bytes));
    let mut checksum = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let count = bytes.len();
        checksum.update(bytes);
        reader.consume(count);
    }
    Ok(checksum.finalize() == expected)
}

/// Gives the member `to` logs of its own, which stay when the earlier job is pruned.
///
/// They are not synced one by one. Call [`sync`] before the results are stored.
pub fn share(folder: &StateFolder, from: Member, to: Member, result: &CommandResult) -> io::Result<()> {
    fs::create_dir_all(folder.logs(to))?;
    for channel in in_files(result) {
        let [source, target] = [from, to].map(|member| folder.log(member, result.started, channel));
        let linked = fs::hard_link(&source, &target).or_else(|error| {
            if error.kind() == ErrorKind::AlreadyExists {
                fs::remove_file(&target)?;
            }
            fs::hard_link(&source, &target)
        });
        // Not every file system has links.
        linked.or_else(|_| fs::copy(&source, &target).map(drop))?;
    }
    Ok(())
}

/// Makes all the logs that have been shared survive a power loss.
pub fn sync(folder: &StateFolder) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder.root())?)?)
}
