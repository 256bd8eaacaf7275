//! Placeholders in a shell's text, judged by real shells.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

use std::process::Command;

use anagrammer_spec::placeholders::Placeholders;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const SHELLS: [&str; 3] = ["dash", "bash", "zsh"];
/// An item that means nothing to a shell.
const PLAIN: &str = "PLAINITEM";

/// Parts of a word, each with a placeholder in some kind of quotes or with something that could mislead the reader.
const PARTS: [&str; 20] = [
    "{}",
    "'{}'",
    "\"{}\"",
    "'a\"{}\\'",
    "\"a'{}\\\"\"",
    "\"$x{}\"",
    "${x}{}",
    "\"$(printf '%s.' {})\"",
    "\"$( (printf %s. \"{}\") )\"",
    "\"$(echo # it's ) {}\necho b)\"",
    "\"`echo \\`echo a\\``\"",
    "$((1 + (2)))",
    "${#x}",
    "$#",
    "a#",
    "\\'",
    "\\\"",
    "\\\\",
    "\\\n",
    "é",
];
const COMMAND_ENDS: [&str; 4] = ["; ", " && ", " # don't {}\n", " | cat\n"];
const ITEM_PARTS: [&str; 22] = [
    "'",
    "\"",
    "\\",
    "\n",
    " ",
    ";",
    "$x",
    "`echo a`",
    "$(echo a)",
    "*",
    "~",
    "#",
    "{}",
    "{a,b}",
    ")",
    "(",
    "!",
    "-",
    "é",
    "7",
    "=",
    ">&-",
];

fn words(shell: &str, text: &str) -> Vec<String> {
    [shell, "-c", text].map(String::from).into()
}

fn expand_command(words: &[String], item: &str) -> Result<Vec<String>, String> {
    Placeholders::new(Some("{}"), &[]).expand_command(words, item)
}

fn check(words: &[String]) -> Result<(), String> {
    expand_command(words, "any line").map(drop)
}

fn output(shell: &str, text: &str, item: &str) -> String {
    let words = expand_command(&words(shell, text), item).unwrap();
    let ran = Command::new(&words[0]).args(&words[1..]).env("x", "X").output().expect(shell);
    assert!(ran.status.success(), "{words:?}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

fn joined(parts: &'static [&str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(parts), 1..=most).prop_map(|parts| parts.concat())
}

fn texts() -> impl Strategy<Value = String> {
    let command = (joined(&PARTS, 4), joined(&PARTS, 2), select(&COMMAND_ENDS[..]))
        .prop_map(|(first, second, end)| format!("printf '<%s>' {first} {second} {end}"));
    prop::collection::vec(command, 1..4).prop_map(|commands| commands.concat() + "true")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 60, ..ProptestConfig::default() })]

    #[test]
    fn any_item_behaves_as_a_plain_word_does(text in texts(), item in joined(&ITEM_PARTS, 5)) {
        for shell in SHELLS {
            prop_assert_eq!(output(shell, &text, &item), output(shell, &text, PLAIN).replace(PLAIN, &item), "{}", shell);
        }
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in r#"(\{\}|\$|[(){}\[\]'"`\\#<>& \né]|case|eval){0,20}"#) {
        _ = check(&words("sh", &text));
    }
}

#[test]
fn what_cannot_be_quoted_is_refused() {
    for text in [
        "echo `basename {}`",
        "echo $(( {} + 1 ))",
        "(( {} ))",
        "echo ${x:-{}}",
        "echo ${}",
        r"echo \{}",
        r#"echo "\{}""#,
        "echo $'{}'",
        r"echo $'\'' {}",
        "cat <<END\n{}\nEND",
        r#"echo "$(case a in a) echo "{}";; esac)""#,
        "if eval echo {}; then :; fi",
        "trap 'rm {}' EXIT",
        r#"timeout 5 sh -c "echo {}""#,
        "[[ -e a && {} -eq 1 ]]",
        "a[b[0]+{}]=1",
        "echo >&{}",
    ] {
        assert!(check(&words("bash", text)).is_err_and(|why| why.contains("cannot be quoted")), "{text}");
    }
    assert!(check(&words("fish", "echo {}")).is_err());
}

#[test]
fn numbers_go_anywhere_and_a_lone_placeholder_runs_the_line() {
    assert_eq!(output("bash", "echo $(( {} * 2 )) {1..{}} `echo {}` $x{}; echo {}>&1", "2"), "4 1 2 2 X2\n2\n");
    assert_eq!(output("sh", "{}", "echo a; echo b"), "a\nb\n");
    assert_eq!(output("sh", r#"sh -c 'echo "$1"' sh {/.}"#, "a/b;c.d"), "b;c\n");
}
