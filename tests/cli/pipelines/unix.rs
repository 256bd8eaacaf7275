//! Names, permissions and streams.

use std::io::Read;

use crate::support::{Folder, Server, await_that};

const ALL: &str = "collectionreader: {class: FolderReader, folders: files, settle: 0s}\nannotators: [regex.Email]\nconsumers: [EntityCount, Html5, print.Entities]";

#[test]
fn names_that_are_not_utf8_stay_as_they_are() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("one.yml", ALL.replace("regex.Email", "{class: gazetteer.File}"));
    for options in ["", "--submit"] {
        folder.sh(&format!(
            r#"e=$(printf '\351'); f=$(printf '\352'); rm -rf "caf$e"; mkdir -p "caf$e/files"; cd "caf$e"
            cp ../one.yml "$e.yml"; echo same >gazetteer.txt; echo same >"files/$e"; echo same >"files/$f"
            anagrammer pipeline "$e.yml" --until-idle {options}
            printf '%s\t1\n' "$PWD/files/$e" "$PWD/files/$f" | cmp - entityCount.tsv
            ls "html/$e"-*.html "html/$f"-*.html"#
        ));
    }
}

#[test]
fn a_server_writes_output_under_the_submitters_umask() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write_documents(0..2);
    folder.write("one.yml", ALL.replace("regex.Email", "{class: Program, command: [sed, -u, /user0@/Q3]}"));
    folder.sh("umask 077; ! anagrammer pipeline one.yml --until-idle --submit");
    assert_eq!(folder.sh("stat -c %a entityCount.tsv one.dead.jsonl html html/*"), "600\n600\n700\n600\n");
}

#[test]
fn output_that_cannot_be_written_ends_the_command() {
    let folder = Folder::new();
    folder.write_documents(0..1);
    folder.write("one.yml", ALL);
    let said = folder.sh("anagrammer pipeline one.yml --until-idle 2>&1 >/dev/full || echo status $?");
    assert!(said.contains("cannot write to stdout: No space left") && said.ends_with("status 1\n"), "{said}");
    folder.write("one.yml", format!("{ALL}\noutputFile: /dev/full"));
    folder.run("pipeline one.yml --until-idle").exits(1, "cannot write /dev/full: No space left");
}

#[test]
fn a_non_blocking_stdout_gets_each_entity_once() {
    let folder = Folder::new();
    folder.write_settled("files/many.txt", "a@example.org ".repeat(5000));
    folder.write("one.yml", ALL);
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::NONBLOCK).unwrap();
    let mut child = folder.command("pipeline one.yml --until-idle").stdout(writer).spawn().unwrap();
    await_that("the pipe is full", || rustix::io::ioctl_fionread(&reader).unwrap() >= 60_000);
    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(printed.matches("Value: a@example.org\n").count(), 5000);
}
