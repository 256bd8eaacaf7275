//! The commands that talk to a server, and workers.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Folder, Running, Server, await_that, list};

#[test]
fn a_job_file_is_taken_whole_or_not_at_all() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    for (text, named) in [
        ("- command: [echo]\n- comand: [echo]", "job 2: comand: unknown field"),
        ("- {name: a, after: [b], command: [echo]}\n- {name: b, after: [a], command: [echo]}", "cycle"),
        ("- command: [echo]\n- {command: [echo], after: [77]}", "77"),
        ("- command: [echo]\n- command: []", "job 2: the command is empty"),
        ("command: echo hello", "command"),
    ] {
        folder.write("jobs.yml", text);
        folder.run("submit --file jobs.yml").exits(2, named);
    }
    assert!(list(&folder.ask("jobs")).is_empty());

    folder.write("jobs.yml", "\u{feff}- {name: b, after: [a], script: cat a}\r\n- name: a\r\n  command: [sh, -c, 'echo $@ >a', '-', 1.10, 007, no]\r\n");
    assert_eq!(folder.run("submit --wait --file jobs.yml").ok().out, "1\n2\n");
    assert_eq!(folder.run("logs b").ok().out, "1.10 007 no\n");
}

#[test]
fn the_examples_job_file_runs() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run(concat!("submit --wait --file ", env!("CARGO_MANIFEST_DIR"), "/examples/jobs.yml")).ok();
    assert_eq!(folder.ask("show total")["value"], 55);
}

#[test]
fn a_key_makes_submission_idempotent() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    assert_eq!([(); 2].map(|()| folder.run("submit --key k -- true").ok().out), ["1\n", "1\n"]);
    folder.run("submit --key k -- false").exits(2, "belongs to job 1");
}

#[test]
fn hooks_are_called_when_a_job_ends() {
    use std::io::{Read, Write};
    let folder = Folder::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _server = Server::start(&folder, "");
    folder
        .run(&format!(
            "submit --on-end 'cat >job; echo $ANAGRAMMER_JOB_STATE >state' --webhook http://{}/ -- false",
            listener.local_addr().unwrap()
        ))
        .ok();
    for reply in ["500 Oops", "200 OK"] {
        let mut socket = listener.accept().unwrap().0;
        let mut request = Vec::new();
        while !request.ends_with(b"]}") {
            let mut byte = [0];
            socket.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        assert!(String::from_utf8(request).unwrap().contains(r#""state":"failed""#));
        write!(socket, "HTTP/1.1 {reply}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    }
    assert_eq!((folder.read("state"), &folder.json("job")["id"]), ("failed\n".into(), &1.into()));
}

#[test]
fn a_server_keeps_the_files_that_members_leave() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    folder.run("submit --wait --array 1-2 -- sh -c 'echo {} >same'").ok();
    folder.run("fetch 1 -o got").exits(0, "different files");
    assert_eq!([folder.read("got/same"), folder.read("got/same.~1~")], ["1\n", "2\n"]);
    let inode = folder.sh("stat -c %i got/same");
    folder.write("got/same.~1~", "3\n");
    folder.run("fetch 1 -o got").ok();
    assert_eq!((folder.sh("stat -c %i got/same"), folder.read("got/same.~1~")), (inode, "2\n".into()));
}

#[test]
fn jobs_may_use_huge_pages() {
    let folder = Folder::new();
    let ask = "grep THP_enabled /proc/self/status";
    assert_eq!(folder.run(&format!("run -- {ask}")).ok().out, folder.sh(ask));
    folder.write("line", "x\n");
    folder.run(&format!("mapreduce --map 'cat >/dev/null; {ask}' --reduce cat -o out line")).ok();
    assert_eq!(folder.read("out/part-00000"), folder.sh(ask));
}

#[test]
fn a_host_without_the_program_is_set_aside() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    folder.write("bin/rare", "#!/bin/sh\nsleep 0.02\n");
    std::fs::set_permissions(folder.path("bin/rare"), PermissionsExt::from_mode(0o755)).unwrap();
    let _bare = server.worker(&folder, "--capacity 1 --hostname bare");
    let _equipped = Running::start(
        folder.command(&format!("worker http://{} --capacity 1", server.address)).env("PATH", folder.path("bin")),
    );
    await_that("both workers have offered", || list(&folder.ask("agents")).len() == 2);

    folder.run("submit --wait --array 1-100 -- rare").exits(0, "The host bare cannot start");
    let attempts: usize =
        list(&folder.ask("show 1 --all")["members"]).iter().map(|member| list(&member["attempts"]).len()).sum();
    assert_eq!(attempts, 101);
    folder.run("submit --wait -- nowhere").exits(1, "there is no program nowhere");
}

#[test]
fn a_killed_workers_job_dies_with_it_and_runs_elsewhere() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let first = server.worker(&folder, "--hostname first");
    folder.run("submit -- sh -c '[ -e @HERE/pid ] || { echo $$ >@HERE/pid; sleep 1000; }'").ok();
    folder.await_file("pid");
    let _second = server.worker(&folder, "--hostname second");
    drop(first);
    folder.await_death("pid");
    folder.run("wait 1").ok();
    let attempts = &folder.ask("show 1")["members"][0]["attempts"];
    assert_eq!((&attempts[0]["outcome"], &attempts[1]["host"]), (&"lost".into(), &"second".into()));
}

#[test]
fn a_job_that_kills_its_executor_fails_with_the_cause_and_leaves_nothing() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait -- sh -c 'echo $$ >pid; kill -9 $PPID; sleep 1000'").exits(1, "its executor ended");
    folder.await_death("pid");
    assert_eq!(list(&folder.ask("show 1")["members"][0]["attempts"]).len(), 5);
}

#[test]
fn a_worker_without_the_token_says_where_it_is() {
    let folder = Folder::new();
    let elsewhere = Folder::new();
    let server = Server::start(&folder, "");
    let worker = || elsewhere.command(&format!("worker http://{}", server.address));
    Running::start(&mut worker()).finish().exits(1, "the file `token` in the server's state folder");
    Running::start(worker().env("ANAGRAMMER_TOKEN", "wrong")).finish().exits(1, "refused the token");
}

#[test]
fn the_help_lists_jobs_first_under_headings() {
    let help = Folder::new().run("--help").ok().out;
    let lines = help.lines().skip_while(|line| *line != "Run jobs:").take_while(|line| *line != "Options:");
    let starts = Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(starts[..6], ["Run", "run", "submit", "parallel", "Follow", "jobs"], "{help}");
    assert!(starts.contains(&"crawl") && !starts.contains(&"executor"), "{help}");
}

#[test]
fn completions_and_the_man_page_name_the_commands() {
    for arguments in ["completions bash", "completions zsh", "man"] {
        assert!(Folder::new().run(arguments).ok().out.contains("submit"));
    }
}
