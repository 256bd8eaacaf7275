//! Draws GNU parallel command lines, with odd items, whose output does not depend on timing.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// All are harmless even where a command leaves them unquoted.
const ITEMS: &[&[u8]] = &[
    b"a",
    b"b",
    b"7",
    b"007",
    b"",
    b" ",
    b"two words",
    b" padded ",
    b"it's",
    b"''",
    b"\"",
    b"a\"b'c",
    b"-n",
    b"-e",
    b"--help",
    b"-",
    b"$HOME",
    b"$(echo x)",
    b"`echo x`",
    b"a;b",
    b"a|b",
    b"a&b",
    b"*",
    b"?",
    b"~",
    b"#",
    b"!!",
    b"(",
    b"\\",
    b"a\\nb",
    b"a\\",
    b"a\tb",
    b"a\nb",
    b"cr\r",
    b"{}",
    b"{1}",
    b"{#}",
    b"{%}",
    b"{.}",
    b"{a,b}",
    b"{=",
    b"%s",
    b"x=y",
    b"a,b",
    b"a, b ,c",
    b"a::b",
    b"dir/file.txt",
    b"dir.d/file",
    b"/abs/a.tar.gz",
    b".hidden",
    b"dot.",
    b"a//b/",
    b"a/./b",
    b"a/.",
    b"/",
    b"..",
    b"d e/f g.h i",
    b"caf\xc3\xa9",
    b"\xf0\x9f\x99\x82.png",
    b"latin\xe9",
    b"\xff\xfe",
    b"\xef\xbb\xbfbom",
];
const LINES_THAT_ARE_COMMANDS: &[&[u8]] = &[
    b"echo a  b",
    b"",
    b"exit 3",
    b"echo 'x  y' | tr x z",
    b"no-such-program",
    b"# nothing",
    b"false",
    b"echo -n a",
    b"echo $PARALLEL_SEQ",
    b"printenv PARALLEL_SEQ",
    b"echo {}",
    b"kill -9 $$",
    b"cat",
    b"A=1 printenv A",
    b"./",
    b"echo 'a",
];
const PROGRAMS: &[&str] = &["echo", "echo", "/bin/echo", "printf '[%s]'", "printf '<%s>\\n'", "show", "echo x; echo"];
const WORDS: &[&str] = &[
    "{}",
    "{}",
    "{.}",
    "{/}",
    "{//}",
    "{/.}",
    "{#}",
    "{1}",
    "{2}",
    "{3}",
    "{-1}",
    "{-2}",
    "{1.}",
    "{2/}",
    "{1//}",
    "{2/.}",
    "pre{}post",
    "{.}.{#}",
    "{1}-{2}",
    "{/}:{}",
    "x {} y",
    "plain",
    "'a  b'",
    "{x}",
    "{ }",
    "@",
    "{one}",
    "{two.}",
    "{one/}",
];
/// Words that are sure to be printed only, and not read by a shell.
const UNSAFE_WORDS: &[&str] = &["'{}'", "\"{}\"", "a={}", ";{}", "", "it's {}", "$x{/}", "{}\t{}"];

/// One call of `parallel`.
#[derive(Default)]
pub struct Case {
    pub arguments: Vec<Vec<u8>>,
    pub stdin: Vec<u8>,
    /// The contents of the files `file0`, `file1` and so on.
    pub files: Vec<Vec<u8>>,
    pub shell: &'static str,
}

struct Generator {
    random: StdRng,
    case: Case,
}

pub fn draw(seed: u64) -> Case {
    let mut generator = Generator { random: StdRng::seed_from_u64(seed), case: Case::default() };
    generator.case.shell = generator.pick(&["bash", "bash", "bash", "dash"]);
    match generator.random.random_range(0..10) {
        0 => generator.lines_as_commands(),
        1 => generator.failures(),
        2 => generator.pipe(),
        _ => generator.command_with_arguments(),
    }
    generator.case
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn some<T: Copy>(&mut self, choices: &[T], most: usize) -> Vec<T> {
        (0..self.random.random_range(0..=most)).map(|_| self.pick(choices)).collect()
    }

    fn add(&mut self, word: impl AsRef<[u8]>) {
        self.case.arguments.push(word.as_ref().into());
    }

    /// Adds one of these runs of options, or with the given chance none. Gives what it has added.
    fn option(&mut self, chance: f64, choices: &[&'static str]) -> &'static str {
        let chosen = if self.random.random_bool(chance) { self.pick(choices) } else { "" };
        shlex::split(chosen).unwrap().into_iter().for_each(|word| self.add(word));
        chosen
    }

    fn file(&mut self, items: &[&[u8]], delimiter: &[u8]) -> Vec<u8> {
        let has_last_delimiter = !items.is_empty() && self.random.random_bool(0.8);
        [&items.join(delimiter)[..], if has_last_delimiter { delimiter } else { b"" }].concat()
    }

    fn command_with_arguments(&mut self) {
        let order = self
            .option(1.0, &["-k", "-kj4", "-j1", "--keep-order --jobs=3", "-k -P +1", "-k -j 200%", "-k --line-buffer"]);
        let is_dry = !self.option(0.4, &["--dry-run"]).is_empty();
        let is_quoted = !self.option(0.15, &["-q", "--quote"]).is_empty();
        let batching = self.option(
            0.4,
            &["-n2", "-n 3", "-n1", "-N2", "-N 3", "-N1", "-N0", "-X", "-m", "-X -n2", "-m -N3", "--max-args=2"],
        );
        self.option(0.2, &["--colsep ,", "-C ' '", r"-C '\t'", "--colsep '[,/]+'", r"-C '\s*(:)'"]);
        // With several slots, GNU parallel may give a tag another command's number.
        let numbered = if order == "-j1" { r"--tagstring '{#}\t<{1/}>'" } else { r"--tagstring '\t<{1/}>'" };
        self.option(0.25, &["--tag", "--tagstring {}", numbered, "--tagstring 'x{.}y z'"]);
        let has_header = !self.option(0.15, &["--header :"]).is_empty();
        self.option(if has_header { 0.0 } else { 0.1 }, &["-I @", "-I{x}", "-I plain"]);
        let is_linked = !self.option(0.15, &["--link", "--xapply"]).is_empty();
        let delimiter: &[u8] = match self.option(0.3, &["-0", "--null", "-d ,", r"-d '\t'", "--delimiter=::"]) {
            "" => b"\n",
            "-0" | "--null" => b"\0",
            "-d ," => b",",
            "--delimiter=::" => b"::",
            _ => b"\t",
        };

        let mut sources = Vec::new();
        for name in ["one", "two", "three"].into_iter().take(self.pick(&[1, 1, 2, 2, 3])) {
            let mut items = self.some(ITEMS, 4);
            // GNU parallel fails on an empty source with `--link`.
            items.extend(is_linked.then_some(&b"last"[..]));
            items.splice(..0, has_header.then_some(name.as_bytes()));
            sources.push(items);
        }
        let reads_stdin = sources.len() == 1 && self.random.random_bool(0.5);
        let has_arg_file = !reads_stdin && self.random.random_bool(0.15);
        if reads_stdin || has_arg_file {
            let content = self.file(&sources.remove(0), delimiter);
            if reads_stdin {
                self.case.stdin = content;
            } else {
                self.option(1.0, &["-a file0", "--arg-file file0"]);
                self.case.files.push(content);
            }
        }
        self.option(0.1, &["--"]);
        self.command(is_dry, is_quoted);
        for (at, items) in sources.iter().enumerate() {
            // GNU parallel links the wrong sources after `-a`, and does not always spread the last of linked ones.
            let may_link = at > 0 && !has_arg_file && !["-X -n2", "-m -N3"].contains(&batching);
            let plus = if may_link && self.random.random_bool(0.3) { "+" } else { "" };
            if self.random.random_bool(0.75) {
                self.add(format!(":::{plus}"));
                items.iter().for_each(|item| self.add(item));
            } else {
                self.add(format!("::::{plus}"));
                self.add(format!("file{}", self.case.files.len()));
                let content = self.file(items, delimiter);
                self.case.files.push(content);
            }
        }
    }

    fn command(&mut self, is_dry: bool, is_quoted: bool) {
        let mut words = self.some(WORDS, 3);
        if is_dry || is_quoted {
            words.extend(self.some(UNSAFE_WORDS, 1));
        }
        if !is_dry || self.random.random_bool(0.8) {
            words.insert(0, if is_quoted { "echo" } else { self.pick(PROGRAMS) });
        }
        if !is_quoted && !words.is_empty() && self.random.random_bool(0.3) {
            return self.add(words.join(" "));
        }
        words.into_iter().for_each(|word| self.add(word));
    }

    fn lines_as_commands(&mut self) {
        self.option(1.0, &["-k", "-j1", "-k --tag", "-k -j0", "-j1 -u"]);
        let lines = self.some(LINES_THAT_ARE_COMMANDS, 6);
        self.case.stdin = self.file(&lines, b"\n");
    }

    fn failures(&mut self) {
        self.option(1.0, &["-j1", "-j 1 --tag"]);
        // GNU parallel's percentages count each retry as another command.
        let has_retries = !self.option(0.2, &["--retries 1", "--retries 2"]).is_empty();
        if has_retries || self.random.random_bool(0.8) {
            let when = self.pick(&["now", "soon"]);
            let counted = self.pick(&["fail", "fail", "success", "done"]);
            let limit = self.pick(if has_retries { &["1", "2"] } else { &["1", "1", "2", "3", "30%", "75%"] });
            self.add(format!("--halt={when},{counted}={limit}"));
        } else {
            self.option(0.7, &["--halt 1", "--halt 2", "--halt never", "--halt-on-error -1", "--halt 50%"]);
        }
        // If none of the first N has failed, GNU parallel's `done=N` exits with 101.
        let has_done = self.case.arguments.last().unwrap().windows(4).any(|part| part == b"done");
        for word in ["echo {#} {%} '{%}' {}; exit {}", ":::", if has_done { "3" } else { "0" }] {
            self.add(word);
        }
        self.some(&["0", "0", "1", "7", "200"], 7).into_iter().for_each(|status| self.add(status));
    }

    fn pipe(&mut self) {
        self.option(1.0, &["-k --pipe", "--pipe -j1", "-k --pipe --tagstring {#}"]);
        self.option(0.9, &["-N1", "-N 3", "-n2", "--block 40", "--block 64", "--block 1k"]);
        // Each reads all its input, or GNU parallel would fail it now and then.
        let command = self.pick(&["wc -l", "cat", "echo {#}; od -c", "grep a"]);
        self.add(command);
        // With `-N`, GNU parallel does not count an empty line at the start of what it has read.
        let lines = Vec::from_iter(self.some(ITEMS, 25).into_iter().skip_while(|line| line.is_empty()));
        self.case.stdin = self.file(&lines, b"\n");
    }
}
