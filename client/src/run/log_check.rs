//! Checks that an earlier run's logs are still whole. A run does not sync them, so a power loss can damage one whose
//! result is stored.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anagrammer_proto::api::AttemptView;
use anagrammer_proto::command::Output;

/// Whether the `state` folder has the attempt's stdout and stderr as they were written.
pub fn are_logs_intact(state: &Path, attempt: &AttemptView) -> bool {
    [&attempt.stdout, &attempt.stderr].into_iter().all(|output| is_intact(state, output).unwrap_or(false))
}

fn is_intact(state: &Path, output: &Output) -> io::Result<bool> {
    // Small output is part of the result itself.
    let Some(name) = &output.file else { return Ok(true) };
    let file = File::open(state.join(name))?;
    if file.metadata()?.len() < output.bytes {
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
