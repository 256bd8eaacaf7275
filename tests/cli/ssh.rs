//! `--ssh`, against a real sshd that forwards no ports.

use crate::support::{Folder, Server, Site, await_that, list};

/// Notes that it has begun, and waits for the file `go`.
const GATED: &str = "sh -c 'echo >>@HERE/ran{}; until [ -e @HERE/go ]; do sleep 0.02; done; seq 5000'";
/// The processes that sshd has for its connections.
const SESSIONS: &str = "$(pgrep -P $(pgrep -f 'sshd.*listener'))";

fn start() -> (Site, Folder) {
    let mut site = Site::ssh();
    let folder = site.folder();
    (site, folder)
}

#[test]
fn the_program_is_sent_once_and_files_come_back() {
    let (mut site, folder) = start();
    site.sh("echo 'echo Welcome; echo mail >&2' >home/.bashrc");
    folder.sh("echo one >'a b.wav'; echo two >c.wav");
    let run = "run --ssh node1,root@node2:2222 --each *.wav --in {} -- cp {} {.}.flac";
    folder.run(run).ok();
    assert_eq!(folder.sh("cat *.flac"), "one\ntwo\n");
    site.assert_left_clean();

    let cached = "stat --format %i home/.cache/anagrammer/programs/*";
    folder.run("run --ssh node1 -- true").ok();
    let before = site.sh(cached);
    folder.run("run --ssh node1 -- true").ok();
    assert!(site.sh(cached) == before && before.lines().count() == 1, "{before}");
    site.assert_left_clean();
    assert_eq!(site.sh("ls -A tmp | grep -v cache; true"), "");
}

#[test]
fn a_host_that_is_down_is_reported_and_joins_later() {
    let (mut site, folder) = start();
    let mut run = folder.start(&format!("run --ssh 1/node1,1/late --array 1-2 -- {GATED}"));
    assert!(run.await_line("cannot reach late").contains("Connection refused"));
    folder.await_file("ran1");
    site.sh("./start-late");
    folder.await_file("ran2");
    folder.write("go", "");
    run.finish().exits(0, "2 succeeded");
    site.assert_left_clean();
}

#[test]
fn hosts_that_cannot_work_are_named_with_the_reason() {
    let (mut site, folder) = start();
    folder.run("run --ssh late,nobody@node1 -- true").exits(1, "Permission denied");
    folder.run("run --ssh 1/node1 --cpus 2 -- true").exits(1, "each member needs");
    folder.run("run --ssh node1 --constraint a=b -- true").exits(1, "node1 does not meet its constraints");
    folder.run("run --ssh 'a b' -- true").exits(2, "[USER@]HOST[:PORT]");

    site.sh("printf '#!/bin/sh\\necho Darwin arm64\\n' >uname; chmod +x uname; mount --bind uname $(command -v uname)");
    folder.run("run --ssh node2 -- true").exits(1, "cannot run on node2: it is Darwin arm64");
    site.assert_left_clean();
}

#[test]
fn a_dropped_connection_loses_nothing() {
    let (mut site, folder) = start();
    let mut run = folder.start(&format!("run --ssh 2/node1 --array 1-4 -- {GATED}"));
    folder.await_file("ran2");
    site.sh(&format!("kill -9 {SESSIONS}"));
    run.await_line("lost node1");
    folder.write("go", "");
    assert_eq!(run.finish().ok().out.lines().count(), 4 * 5000);
    assert_eq!(folder.sh("cat ran* | wc -l"), "4\n");
    site.assert_left_clean();
}

#[test]
fn the_members_of_a_dead_host_run_again() {
    let (mut site, folder) = start();
    let run = folder.start(&format!("run --ssh 1/node1 --array 1-2 -- {GATED}"));
    folder.await_file("ran1");
    site.sh(&format!("kill -9 {SESSIONS} $(pgrep -f 'run-pilot|anagrammer executor|ran1')"));
    folder.write("go", "");
    assert_eq!(run.finish().ok().out.lines().count(), 2 * 5000);
    assert_eq!(folder.read("ran1"), "\n\n");
}

#[test]
fn nothing_runs_on_after_an_interrupt_or_a_kill() {
    let (mut site, folder) = start();
    let mut run = folder.start(&format!("run --ssh node1 --array 1-1 -- {GATED}"));
    folder.await_file("ran1");
    run.interrupt();
    run.await_line("Ctrl-C");
    run.interrupt();
    run.finish().exits(130, "");
    assert_eq!(site.sh("pgrep -af 'ran[1]'; true"), "");

    let run = folder.start(&format!("run --ssh node1 --array 2-2 -- {GATED}"));
    folder.await_file("ran2");
    drop(run);
    site.await_sh("pgrep -af 'ran[2]'", "");
    site.assert_left_clean();
}

#[test]
fn a_server_has_its_hosts_at_once_and_shows_no_token() {
    let (mut site, folder) = start();
    let server = Server::start(&folder, "--ssh 3/node1,1/node2,1/node2");
    let hosts = || {
        let agents = folder.ask("agents");
        let mut hosts =
            Vec::from_iter(list(&agents).iter().map(|agent| format!("{} {}", agent["host"], agent["cpus"])));
        hosts.sort();
        hosts
    };
    await_that("both hosts have offered", || hosts() == [r#""node1" 3.0"#, r#""node2" 1.0"#]);
    assert!(!site.sh("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ | tr '\\0' '\\n'").contains(&server.token));
    server.process.interrupt();
    server.process.finish();
    site.assert_left_clean();
}

#[test]
fn parallel_takes_its_hosts_from_sshlogin() {
    let (mut site, folder) = start();
    let both = "touch @HERE/{}; until [ -e @HERE/a -a -e @HERE/b ]; do sleep 0.02; done; echo {} $PWD";
    let remote = site.sh("echo $PWD/tmp");
    let ran = folder.run(&format!("parallel -k -j 1 -S node1,node2 '{both}' ::: a b")).ok();
    assert!(ran.out.starts_with(&format!("a {remote}")) && ran.out.contains(&format!("\nb {remote}")), "{}", ran.out);
    site.assert_left_clean();
}
