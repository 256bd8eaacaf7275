//! Limits of the process, the user and the container.

use super::as_ordinary_user;
use crate::support::Folder;

fn lines(count: usize, line: &str) -> String {
    format!("{line}\n").repeat(count)
}

#[test]
fn a_soft_limit_on_files_is_raised_but_not_for_jobs() {
    // None ends until all run at once.
    let job = "touch up/{}; while set -- up/*; [ $# != 30 ]; do sleep 0.1; done; ulimit -Sn";
    let script = format!("mkdir up; ulimit -Sn 64; anagrammer run --capacity 30 --mem 1 --array 1-30 -- sh -c '{job}'");
    assert_eq!(Folder::new().sh(&script), lines(30, "64"));
}

#[test]
fn under_a_hard_limit_on_files_fewer_run_at_once() {
    let script = "ulimit -n 128; anagrammer run --capacity 150 --mem 1 --array 1-150 -- sh -c 'sleep 0.05; echo ok'";
    assert_eq!(Folder::new().sh(script), lines(150, "ok"));
}

#[test]
fn under_a_limit_on_processes_fewer_run_at_once() {
    let folder = Folder::new();
    let user = as_ordinary_user(&folder);
    // The limit counts all of the user's threads.
    let limit = "$(( $(find /proc/[0-9]*/task/* -maxdepth 0 -uid $(id -u) 2>/dev/null | wc -l) + 70 ))";
    folder.write("job", "sleep 0.05 | cat; echo ok");
    let run = "bin/anagrammer run --capacity 80 --mem 1 --array 1-80 -- sh job";
    assert_eq!(folder.sh(&format!("{user} bash -c 'ulimit -u {limit}; {run}'")), lines(80, "ok"));
}

#[test]
fn a_containers_memory_limit_is_the_capacity() {
    // A stand-in for the control groups, which only this mount namespace sees.
    let limit = "mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory; cd /sys/fs/cgroup
        echo 314572800 | tee memory.max >memory/memory.limit_in_bytes; cd $OLDPWD";
    let run = "anagrammer run --mem 300M -- echo fits; ! anagrammer run --mem 301M -- true 2>&1";
    let said = Folder::new().sh(&format!("unshare --mount sh -ec '{limit}; {run}'"));
    assert!(said.starts_with("fits\n") && said.contains("this machine has"), "{said}");
}

#[test]
fn a_limit_on_address_space_leaves_room_to_work() {
    for kibibytes in [400_000, 600_000, 1_150_000] {
        let script =
            format!("ulimit -v {kibibytes}; anagrammer run --capacity 40 --mem 1 --array 1-40 -- sh -c 'echo ok'");
        assert_eq!(Folder::new().sh(&script), lines(40, "ok"));
    }
}
