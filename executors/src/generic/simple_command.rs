//! Recognizes a shell's text that only starts one program, so that the shell need not be started for it.
//!
//! Starting bash takes longer than all the rest of a short member. Wherever there is doubt, the shell runs.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anagrammer_unix::os_text::decode;
use anagrammer_unix::program;

use super::environment::STOCK_PATH;

/// These read no file of the user's before they run a text, and we know what is built into them.
const KNOWN_SHELLS: [&str; 3] = ["sh", "dash", "bash"];
/// With one of these set, bash runs other code first, or behaves differently.
const SHELL_SETTINGS: [&str; 4] = ["BASH_ENV", "BASHOPTS", "SHELLOPTS", "EXECIGNORE"];
/// The keywords and builtins of those shells. A program of the same name would not be the one that runs.
const SHELL_WORDS: &str = ". : [ alias bg bind break builtin caller case cd chdir command compgen complete compopt \
    continue coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for \
    function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray \
    readonly return select set shift shopt source suspend test then time times trap true type typeset ulimit umask \
    unalias unset until wait while";
/// Builtins that do just what the system's programs do, as long as there is no option and no backslash.
const LIKE_PROGRAMS: [&str; 3] = ["echo", "true", "false"];
const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// A program to start in place of a shell.
pub struct SimpleCommand {
    pub command: Command,
    /// Not if it stands in for a builtin. Without variables it loads no locale, which is much of what it costs.
    pub needs_variables: bool,
}

/// The program that `SHELL -c TEXT` would start in `folder` with the variables `env`, if that is all it would do.
pub fn without_shell(shell: &str, text: &str, env: &BTreeMap<String, String>, folder: &Path) -> Option<SimpleCommand> {
    let is_plain_shell = KNOWN_SHELLS.contains(&shell.rsplit('/').next()?)
        && !SHELL_SETTINGS.iter().any(|setting| env.contains_key(*setting));
    let words = split(text).filter(|_| is_plain_shell)?;
    let (name, arguments) = words.split_first()?;
    let file = program::find(&decode(name), &decode(search_path(name, arguments, env)?), folder).ok()?;
    // A script sees its name as the shell would have written it.
    let mut command = if name.contains('/') { Command::new(decode(name)) } else { Command::new(file) };
    command.arg0(decode(name)).args(arguments.iter().map(|argument| decode(argument))).current_dir(folder);
    Some(SimpleCommand { command, needs_variables: !LIKE_PROGRAMS.contains(&name.as_str()) })
}

/// Where to look for the program. `None` if the shell would take the name as something else.
fn search_path<'a>(name: &str, arguments: &[String], env: &'a BTreeMap<String, String>) -> Option<&'a str> {
    let is_function = ["%%", "()"].iter().any(|ending| env.contains_key(&format!("BASH_FUNC_{name}{ending}")));
    if is_function || name.contains(['=', '%']) || name.starts_with(['-', '+']) {
        return None;
    }
    if LIKE_PROGRAMS.contains(&name) {
        let has_option = arguments.first().is_some_and(|first| first.starts_with('-'));
        return (!has_option && !arguments.iter().any(|argument| argument.contains('\\'))).then_some(SYSTEM_PATH);
    }
    let path = env.get("PATH").map_or(STOCK_PATH, String::as_str);
    // Shells give these two a meaning in PATH.
    (!SHELL_WORDS.split(' ').any(|word| word == name) && !path.contains(['~', '%'])).then_some(path)
}

/// The words of a text that has nothing but plain characters, blanks, and quotes within which nothing is expanded.
fn split(mut text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    while let Some(letter) = text.chars().next() {
        text = &text[letter.len_utf8()..];
        match letter {
            ' ' | '\t' => words.extend(word.take()),
            '\'' | '"' => {
                let (quoted, rest) = text.split_once(letter)?;
                if letter == '"' && quoted.contains(['$', '`', '\\']) {
                    return None;
                }
                word.get_or_insert_default().push_str(quoted);
                text = rest;
            }
            _ if letter.is_ascii_alphanumeric() || "-_./+:,@%=".contains(letter) => {
                word.get_or_insert_default().push(letter)
            }
            _ => return None,
        }
    }
    words.extend(word);
    Some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn is_direct(shell: &str, text: &str, variable: &str) -> bool {
        without_shell(shell, text, &[(variable.into(), String::new())].into(), Path::new("/")).is_some()
    }

    #[test]
    fn only_a_plain_call_of_a_program_goes_without_the_shell() {
        for text in ["ls -l a=b", r#" /bin/ls 'a $b'"'" "#, "echo a -n", "true"] {
            assert!(is_direct("/bin/bash", text, "A"), "{text}");
        }
        let builtins = ["echo -n a", r"echo 'a\n'", "true --help", "pwd", "time ls", "'test' a", "kill 0", "printf a"];
        let others =
            ["", "A=1 ls", "ls *", "ls ~", "ls >a", "ls #", "ls\nls", r#"ls "$a""#, "ls 'a", "no-such-program"];
        for text in builtins.into_iter().chain(others) {
            assert!(!is_direct("/bin/bash", text, "A"), "{text}");
        }
        assert!(!is_direct("zsh", "ls", "A"));
        assert!(!is_direct("bash", "ls", "BASH_ENV"));
        assert!(!is_direct("bash", "ls", "BASH_FUNC_ls%%"));
    }

    #[test]
    fn every_word_that_bash_knows_is_listed() {
        let listed = Command::new("bash").args(["-c", "compgen -b -k"]).output().unwrap().stdout;
        for word in str::from_utf8(&listed).unwrap().lines().filter(|word| split(word).is_some()) {
            assert!(SHELL_WORDS.split(' ').any(|known| known == word), "{word}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_program_prints_what_the_shell_would(text in r#"(echo|/bin/echo)( ?([-ne=%,:]|'[ -&(-~\né]{0,3}'|"[ -~]{0,2}")){0,5}"#) {
            for shell in ["bash", "dash"] {
                if let Some(mut direct) = without_shell(shell, &text, &BTreeMap::new(), Path::new("/")) {
                    prop_assert_eq!(direct.command.output()?, Command::new(shell).args(["-c", &text]).output()?);
                }
            }
        }
    }
}
