//! Copes with a command that `{in}` has made longer than the system takes.

use anagrammer_spec::placeholders::posix_shell_texts;
use anagrammer_spec::units::MAX_TEXT_BYTES;
use rustix::process::{Resource, getrlimit};

const MAX_ARGUMENT_BYTES: usize = 6 << 20;
/// What to do about arguments that no program can be given.
pub const ADVICE: &str = "the list of files is too long for one program's arguments. In a shell's text, \
                          `printf '%s\\0' {in} | xargs -0 PROGRAM` takes any number";

/// Replaces each shell's text that is too long for an argument by one that reads it from a file, which `save` writes.
pub fn move_texts_to_files(
    words: &mut [String],
    mut save: impl FnMut(&str, &str) -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    if words.iter().all(|word| word.len() <= MAX_TEXT_BYTES) {
        return Ok(());
    }
    for at in posix_shell_texts(words) {
        if words[at].len() > MAX_TEXT_BYTES {
            let file = save(&format!("command-{at}.sh"), &words[at])?;
            words[at] = format!(". '{}'", file.replace('\'', r"'\''"));
        }
    }
    Ok(())
}

/// Whether a shell that is given these words could fail to pass them on to a program.
pub fn may_be_too_long(words: &[String]) -> bool {
    // Linux allows a quarter of the stack, up to a limit of its own.
    let limit =
        getrlimit(Resource::Stack).current.map_or(usize::MAX, |stack| stack as usize / 4).min(MAX_ARGUMENT_BYTES);
    // Each argument also takes a pointer.
    let size = |word: &String| word.len() + word.matches(' ').count() * size_of::<usize>();
    words.iter().map(size).sum::<usize>() > limit
}
