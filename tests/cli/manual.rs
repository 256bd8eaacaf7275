//! Runs the examples in the README and the manual, and compares what they print with what the page shows.
//!
//! `docs/developing.md` says how a page marks its examples.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use regex::Regex;

use crate::support::Folder;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
/// A page that names this address gets a real Mesos master there.
const MASTER: &str = "127.0.0.1:5050";
/// What differs from run to run: dates with times, durations, random ids, the seconds in `show` and `results` with
/// the peak that may follow them, and usage in JSON.
const VARYING: &str = concat!(
    r"\d{4}-\d\d-\d\d[T ][\d:.]+Z?|\b[\d.]+ m?s\b|\b[0-9a-f]{16}\b",
    r"|\b\d+\.\d{3}\b( +\d+\.\d\b)?|\b\d+\.\d{6}\b(,[\d.]+)?",
    r#"|"(peak_mib|peak_kib|cpu_us)":[\d.]+"#,
);
/// How long a command in another terminal may take to print what the page shows.
const TIMEOUT: Duration = Duration::from_secs(60);

/// One command of a page, with the output that the page shows for it.
#[derive(Default)]
struct Example {
    line_number: usize,
    /// The name of the other terminal that it runs in, while the page goes on.
    terminal: Option<String>,
    /// Empty where a block only shows more output of its terminal.
    command: String,
    output: String,
}

/// The examples in a page's `console` blocks, in order.
fn parse(page: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let mut lines = page.lines().zip(1..);
    while let Some((fence, _)) = lines.next() {
        let Some(name) = fence.strip_prefix("```console") else { continue };
        let terminal = name.split_whitespace().next().map(String::from);
        let first = examples.len();
        for (line, line_number) in lines.by_ref().take_while(|(line, _)| *line != "```") {
            let command = line.strip_prefix("$ ");
            if command.is_some() || examples.len() == first {
                examples.push(Example { line_number, terminal: terminal.clone(), ..Example::default() });
            }
            let example = examples.last_mut().unwrap();
            match command {
                Some(command) => example.command = command.into(),
                None if example.command.ends_with('\\') => example.command += &format!("\n{line}"),
                None => example.output += &format!("{line}\n"),
            }
        }
    }
    examples
}

/// Takes out what may differ between runs, the widths of columns included.
fn normalize(text: &str) -> String {
    let text = Regex::new(VARYING).unwrap().replace_all(text, "*");
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

/// A line `...` in `shown` stands for any lines.
fn is_shown_as(printed: &str, shown: &str) -> bool {
    let mut pattern = String::new();
    for line in normalize(shown).split_inclusive('\n') {
        pattern += &if line == "...\n" { "(.*\n)*".into() } else { regex::escape(line) };
    }
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&normalize(printed))
}

/// The reader's shell. It has a host name, a network and processes of its own, so commands run exactly as they are
/// written, on their default ports, and nothing outlives it.
struct Shell {
    process: Child,
    replies: BufReader<ChildStdout>,
    folder: Folder,
}

impl Shell {
    /// It has the clusters that the examples use.
    fn start(examples: &[Example]) -> Shell {
        let uses = |text| examples.iter().any(|example| example.command.contains(text));
        let folder = Folder::new();
        folder.sh("mkdir home terminals tmp; cp -r $EXAMPLES home/examples");
        let programs = Path::new(env!("CARGO_BIN_EXE_anagrammer")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());

        let mut command = Command::new("unshare");
        // Slurm and sshd change between users, of which such a namespace would have only one.
        command.args((!uses("--slurm")).then_some("--map-root-user"));
        command.args(["--uts", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-ec", r#"hostname myhost; ip link set lo up; exec "$@""#, "-"]);
        if uses("--slurm") {
            command.args([&format!("{REPOSITORY}/tools/slurm/cluster"), "--"]);
            // Given a folder, sshd stays in Slurm's network.
            command.arg("env").arg(format!("SSH_CLUSTER_DIR={}", folder.path("sshd").display()));
            command.args([&format!("{REPOSITORY}/tools/ssh/cluster"), "--"]);
        }
        if uses(MASTER) {
            command.arg(format!("{REPOSITORY}/tools/mesos/cluster"));
            command.args(["--port", "5050", "--agent-flag", "switch_user=false", "--"]);
        }
        command.arg("bash").current_dir(folder.path("home"));
        command.env_clear().env("PATH", path).env("HOME", folder.path("home")).env("TMPDIR", folder.path("tmp"));
        command.env("ANAGRAMMER_OWNER", "me");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        Shell { process, replies, folder }
    }

    /// Gives stdout and stderr together, as a terminal shows them. The next command finds the exit status in `$?`.
    fn run(&mut self, command: &str) -> String {
        let script = format!("{{ {command}\n}} </dev/null 2>&1; last=$?; echo @done; (exit $last)\n");
        self.process.stdin.as_ref().unwrap().write_all(script.as_bytes()).unwrap();
        let mut printed = String::new();
        while !printed.ends_with("@done\n") {
            assert!(self.replies.read_line(&mut printed).unwrap() > 0, "the shell ended at `{command}`: {printed}");
        }
        self.with_usual_home(printed.trim_end_matches("@done\n"))
    }

    /// Starts `command` in another terminal, and gives all that this terminal has printed once `shown` is among it.
    fn run_in(&mut self, terminal: &str, command: &str, shown: &str) -> String {
        let file = self.folder.path(&format!("terminals/{terminal}"));
        if !command.is_empty() {
            self.run(&format!("{command} >'{}' 2>&1 &", file.display()));
        }
        let began = Instant::now();
        loop {
            let printed = self.with_usual_home(&std::fs::read_to_string(&file).unwrap_or_default());
            if is_shown_as(&printed, shown) || began.elapsed() > TIMEOUT {
                return printed;
            }
            // A file announces no event when it grows.
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn with_usual_home(&self, printed: &str) -> String {
        printed.replace(self.folder.path("home").to_str().unwrap(), "/home/me")
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Runs a page's examples in one shell, and describes each whose output is not as shown.
fn mistakes_in(page: &str) -> Vec<String> {
    let examples = parse(page);
    assert!(!examples.is_empty(), "the page has no examples");
    let mut shell = Shell::start(&examples);
    let mut mistakes = Vec::new();
    for Example { line_number, terminal, command, output } in examples {
        let shown = if terminal.is_some() { format!("...\n{output}...\n") } else { output };
        let printed = match terminal {
            Some(terminal) => shell.run_in(&terminal, &command, &shown),
            None => shell.run(&command),
        };
        if !is_shown_as(&printed, &shown) {
            mistakes.push(format!("line {line_number}: $ {command}\nThe page shows:\n{shown}It printed:\n{printed}"));
        }
    }
    mistakes
}

fn read(page: &str) -> String {
    std::fs::read_to_string(Path::new(REPOSITORY).join(page)).unwrap()
}

macro_rules! pages {
    ($($test:ident: $page:literal,)*) => {
        $(#[test]
        fn $test() {
            let mistakes = mistakes_in(&read($page));
            assert!(mistakes.is_empty(), "{} is wrong.\n\n{}", $page, mistakes.join("\n"));
        })*
    };
}

pages! {
    readme: "README.md",
    tutorial: "docs/tutorial.md",
    jobs: "docs/jobs.md",
    workflows: "docs/workflows.md",
    gnu_parallel: "docs/gnu-parallel.md",
    streams: "docs/streams.md",
    sweeps: "docs/sweeps.md",
    files: "docs/files.md",
    resources: "docs/resources.md",
    python: "docs/python.md",
    kinds: "docs/kinds.md",
    server: "docs/server.md",
    sharing: "docs/sharing.md",
    schedules: "docs/schedules.md",
    api: "docs/api.md",
    cthulhu: "docs/cthulhu.md",
    clusters: "docs/clusters.md",
    mesos: "docs/mesos.md",
    crawl: "docs/crawl.md",
    phrases: "docs/phrases.md",
    mapreduce: "docs/mapreduce.md",
    operations: "docs/operations.md",
    security: "docs/security.md",
    video: "docs/video.md",
    dita: "docs/dita.md",
    pipelines: "docs/pipelines.md",
}

#[test]
fn a_page_that_is_wrong_fails() {
    let page = |output: &str| format!("```console\n$ anagrammer run --array 1-2 -- echo {{}}\n{output}\n```");
    assert_eq!(mistakes_in(&page("1\n2\n2 succeeded, 0 failed in 9.99 s.")), [""; 0]);
    for wrong in
        ["2\n1\n2 succeeded, 0 failed in 0.01 s.", "1\n2\n2 succeeded, 1 failed in 0.01 s.", "1\n2", "...\n3\n..."]
    {
        assert_eq!(mistakes_in(&page(wrong)).len(), 1, "{wrong}");
    }
}
