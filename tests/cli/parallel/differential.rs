//! Runs the same command lines through GNU parallel and through us. Both must print the same, and exit the same.
//!
//! `SEEDS=1000..2000` chooses the seeds.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::generator::{Case, draw};
use crate::support::{Folder, Ran, Running};

/// `home` keeps what GNU parallel learns about this machine, and none of the user's settings.
fn run(mut command: Command, case: &Case, folder: &Folder, home: &Folder) -> Ran {
    command.args(case.arguments.iter().map(|argument| OsStr::from_bytes(argument)));
    command.current_dir(folder.path("")).stdin(File::open(folder.path("stdin")).unwrap());
    command.env("HOME", home.path("")).env("PARALLEL_SHELL", case.shell).env_remove("PARALLEL");
    command.env("BASH_FUNC_show%%", r#"() { echo "$#: $*"; }"#);
    Running::start(&mut command).finish()
}

/// How the two programs differ on this case, if they do.
fn difference(case: &Case, home: &Folder) -> Option<String> {
    let folder = Folder::new();
    folder.write("stdin", &case.stdin);
    case.files.iter().enumerate().for_each(|(name, content)| folder.write(&format!("file{name}"), content));
    let theirs = run(Command::new("parallel"), case, &folder, home);
    let ours = run(folder.command("parallel"), case, &folder, home);
    let shown =
        |texts: &[Vec<u8>]| Vec::from_iter(texts.iter().map(|text| format!("$'{}'", text.escape_ascii()))).join(" ");
    let outcome = |ran: &Ran| format!("{} {} {:?}", ran.status, ran.bytes.escape_ascii(), ran.err);
    (theirs.bytes != ours.bytes || theirs.status != ours.status).then(|| {
        let input = format!("stdin {}, files {}", case.stdin.escape_ascii(), shown(&case.files));
        let call = format!("parallel {} in {} with {input}", shown(&case.arguments), case.shell);
        format!("{call}\n  GNU:  {}\n  ours: {}", outcome(&theirs), outcome(&ours))
    })
}

#[test]
fn generated_command_lines_give_the_same_output_and_status() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..50".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let home = Folder::new();
    let differences = (first.parse().unwrap()..end.parse().unwrap())
        .filter_map(|seed: u64| Some(format!("seed {seed}: {}", difference(&draw(seed), &home)?)));
    let differences = Vec::from_iter(differences);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

#[test]
fn long_inputs_are_cut_at_the_same_places() {
    let stdin = String::from_iter((0..30_000).map(|number| format!("é {number}\n"))).into_bytes();
    for line in
        ["-k -j3 -X --dry-run echo x{}", "-k -j1 -m echo", "-k --pipe --block 100k wc", "-k --pipe --header : -N9k wc"]
    {
        let arguments = line.split(' ').map(Vec::from).collect();
        let case = Case { arguments, stdin: stdin.clone(), shell: "bash", ..Case::default() };
        assert!(difference(&case, &Folder::new()).is_none(), "{line}");
    }
}
