//! Finds the words of a command that a shell will read as code, as in `timeout 5 bash -ec TEXT`.

const POSIX_SHELLS: [&str; 12] =
    ["sh", "ash", "bash", "rbash", "dash", "hush", "ksh", "lksh", "mksh", "posh", "yash", "zsh"];
const OTHER_SHELLS: [&str; 8] = ["csh", "tcsh", "bsd-csh", "fish", "nu", "pwsh", "elvish", "xonsh"];
/// These hand what follows `-c` to the user's shell.
const WRAPPERS: [&str; 3] = ["flock", "runuser", "su"];
const OPTIONS_WITH_VALUES: [&str; 3] = ["--rcfile", "--init-file", "--emulate"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Posix,
    /// One whose quoting we do not know.
    Other,
}

/// The index of each such word. A shell may stand anywhere, as there is no telling which programs start others.
pub fn shell_texts(words: &[impl AsRef<str>]) -> Vec<(usize, Syntax)> {
    let mut texts = Vec::new();
    for (at, word) in words.iter().enumerate() {
        let name = program_name(word.as_ref());
        let rest = words.iter().map(AsRef::as_ref).enumerate().skip(at + 1);
        let syntax = syntax_of(word.as_ref());
        if syntax == Some(Syntax::Posix) {
            texts.extend(first_operand_with_c(rest).map(|text| (text, Syntax::Posix)));
        } else if syntax == Some(Syntax::Other) {
            texts.extend(value_of_c(rest).map(|text| (text, Syntax::Other)));
        } else if WRAPPERS.contains(&name) || (name == "script" && at == 0) {
            // In `flock FILE wc -c NAME`, the option is not flock's.
            let own = if name == "flock" { own_words_of_flock(&words[at + 1..]) } else { usize::MAX };
            let own = rest.take(own).take_while(|(_, word)| *word != "--");
            texts.extend(value_of_c(own).map(|text| (text, Syntax::Posix)));
        }
    }
    texts
}

/// The index of each word that a POSIX shell will read as code.
pub fn posix_shell_texts(words: &[String]) -> impl Iterator<Item = usize> + use<> {
    shell_texts(words).into_iter().filter(|(_, syntax)| *syntax == Syntax::Posix).map(|(at, _)| at)
}

/// Whether the program is a shell that we know.
pub fn is_shell(program: &str) -> bool {
    syntax_of(program).is_some()
}

pub fn syntax_of(program: &str) -> Option<Syntax> {
    let name = program_name(program);
    if POSIX_SHELLS.contains(&name) {
        Some(Syntax::Posix)
    } else {
        OTHER_SHELLS.contains(&name).then_some(Syntax::Other)
    }
}

/// Without its folder or version, so that `/bin/ksh93` is `ksh`.
fn program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    name.trim_end_matches("-static").trim_end_matches(|letter: char| letter.is_ascii_digit() || "-.".contains(letter))
}

/// To a POSIX shell `-c` is a flag, and the text is the first word that is no option.
fn first_operand_with_c<'a>(mut words: impl Iterator<Item = (usize, &'a str)>) -> Option<usize> {
    let mut has_c = false;
    let operand = loop {
        let (at, word) = words.next()?;
        match word {
            "-" | "--" => break words.next()?.0,
            _ if OPTIONS_WITH_VALUES.contains(&word) => _ = words.next(),
            _ if word.starts_with("--") => {}
            _ if word.starts_with(['-', '+']) => {
                has_c |= word.contains('c');
                word.matches(['o', 'O']).for_each(|_| _ = words.next());
            }
            _ => break at,
        }
    };
    has_c.then_some(operand)
}

fn value_of_c<'a>(mut words: impl Iterator<Item = (usize, &'a str)>) -> Option<usize> {
    loop {
        let (at, word) = words.next()?;
        let is_short = word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        if word.starts_with("--command=") {
            return Some(at);
        } else if is_short || word.trim_start_matches('-').eq_ignore_ascii_case("command") && word.starts_with('-') {
            return Some(words.next()?.0);
        }
    }
}

/// Its options, the file, and then `-c TEXT` if that is what follows.
fn own_words_of_flock(words: &[impl AsRef<str>]) -> usize {
    let is_operand = |word: &str| !word.starts_with('-') && word.parse::<f64>().is_err();
    let operands = words.iter().enumerate().filter(|(_, word)| is_operand(word.as_ref()));
    operands.map(|(at, _)| at + 1).nth(1).unwrap_or(words.len())
}

#[test]
fn the_text_is_found_behind_options_and_other_programs() {
    for command in [
        "sh -c TEXT name",
        "/bin/bash -ec TEXT",
        "bash -c -x -- TEXT",
        "bash --norc --rcfile f -euo pipefail +O extglob -c TEXT",
        "env A=1 timeout 5 ksh93 -xc TEXT",
        "busybox sh -c TEXT",
        "flock -w 5 lock -c TEXT",
        "su - name -c TEXT",
    ] {
        let words = Vec::from_iter(command.split(' '));
        let text = words.iter().position(|word| *word == "TEXT").unwrap();
        assert_eq!(shell_texts(&words), [(text, Syntax::Posix)], "{command}");
    }
    for command in ["sh file -c x", "wc -c x", "bash -e x", "sh -c", "flock lock wc -c x", "python script -c x"] {
        assert_eq!(shell_texts(&Vec::from_iter(command.split(' '))), [], "{command}");
    }
}
