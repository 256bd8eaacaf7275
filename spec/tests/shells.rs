//! Placeholders in a shell's text, judged by real shells.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

use std::process::Command;

use anagrammer_proto::row::join;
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
    stdout_of(&expand_command(&words(shell, text), item).unwrap())
}

fn stdout_of(words: &[String]) -> String {
    let ran = Command::new(&words[0]).args(&words[1..]).env("x", "X").output().expect(&words[0]);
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
    fn a_batch_and_a_parameter_behave_as_plain_words_do(text in texts(), values in prop::collection::vec(joined(&ITEM_PARTS, 3), 3)) {
        let names = ["it's".to_string()];
        let words = words("bash", &text.replacen("{}", "{it's}", 1));
        let run = |values: &[String]| Placeholders::new(Some("{}"), &names).expand_command(&words, &join(values)).map(|words| stdout_of(&words));
        let plain = ["A", "B", "C"].map(|letter| format!("{PLAIN}{letter}"));
        let expected = run(&plain).map(|printed| plain.iter().zip(&values).fold(printed, |printed, (plain, value)| printed.replace(plain, value)));
        prop_assert_eq!(run(&values), expected);
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in r#"(\{\}|\$|[(){}\[\]'"`\\#<>& \né]|case|eval){0,20}"#) {
        _ = check(&words("sh", &text));
        _ = expand_command(&words("sh", &text), &join(["a", "b"]));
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
fn a_batch_goes_only_where_several_words_can_stand() {
    let batch = join(["a b", "c"]);
    assert_eq!(
        output("sh", r#"for f in {}; do echo "$f"; done; echo "$(printf '<%s>' x{})""#, &batch),
        "a b\nc\n<xa b><xc>\n"
    );
    for text in
        ["{} x", "x={}", "export x={}", "cat <{}", "echo >| {}", "[[ -e {} ]]", "echo {}$(echo {})", "echo `echo {}`"]
    {
        assert!(expand_command(&words("bash", text), &batch).is_err_and(|why| why.contains("in a batch")), "{text}");
    }
}

#[test]
fn numbers_go_anywhere_and_a_lone_placeholder_runs_the_line() {
    assert_eq!(output("bash", "echo $(( {} * 2 )) {1..{}} `echo {}` $x{}; echo {}>&1", "2"), "4 1 2 2 X2\n2\n");
    assert_eq!(output("sh", "{}", "echo a; echo b"), "a\nb\n");
    assert_eq!(output("sh", r#"sh -c 'echo "$1"' sh {/.}"#, "a/b;c.d"), "b;c\n");
}
