//! The state folder: what survives, and what is refused.

use std::os::unix::fs::{FileExt, PermissionsExt};

use crate::support::{Folder, Server, await_that, list};

#[test]
fn jobs_queues_and_the_token_survive_a_kill() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue default --pause").ok();
    folder.write("lines", "a\nb\n");
    folder.run("submit --each-line lines -- echo").ok();
    folder.run("submit --after 1 --array 1-1000000 -- true").ok();
    folder.run("serve --port 0").exits(1, "another server is using it");
    let token = server.token.clone();
    drop(server);

    assert_eq!(Server::start(&folder, "").token, token);
    let _server = Server::start(&folder, "");
    assert_eq!(folder.ask("show 2")["counts"]["queued"], 1_000_000);
    folder.run("cancel 2").ok();
    folder.run("queue default --resume").ok();
    assert_eq!(folder.run("logs -f 1").ok().out, "a\nb\n");
    for name in ["token", "state.db", "state.db-wal", "jobs", "blobs"] {
        assert_eq!(folder.state().join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn a_damaged_database_is_refused_and_left_alone() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --wait --array 1-500 -- seq 100").ok();
    server.process.interrupt();
    server.process.finish().exits(130, "");
    let path = folder.state().join("state.db");
    let whole = std::fs::read(&path).unwrap();
    let damages: [fn(&std::fs::File, u64); 4] = [
        |file, size| file.set_len(size / 2).unwrap(),
        |file, _| file.set_len(0).unwrap(),
        |file, _| file.write_all_at(&[0; 8192], 4096).unwrap(),
        |file, _| file.write_all_at(&[0; 100], 0).unwrap(),
    ];
    for damage in damages {
        std::fs::write(&path, &whole).unwrap();
        damage(&std::fs::File::options().write(true).open(&path).unwrap(), whole.len() as u64);
        let damaged = std::fs::read(&path).unwrap();
        folder.run("serve --port 0").exits(1, "damaged");
        assert!(std::fs::read(&path).unwrap() == damaged);
    }
    std::fs::remove_file(&path).unwrap();
    folder.run("serve --port 0").exits(1, "state.db is missing");
}

#[test]
fn old_jobs_are_pruned_and_their_ids_never_come_back() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    folder.run("submit --gpus 1 -- true").ok();
    folder.run("submit --wait -- seq 10000").ok();
    await_that("the ended job is gone", || {
        list(&folder.ask("jobs")).len() == 1 && !folder.state().join("jobs/2").exists()
    });
    assert_eq!(folder.run("submit -- true").ok().out, "3\n");
}

#[test]
fn a_full_disk_refuses_submissions_and_loses_nothing() {
    let folder = Folder::new();
    let shell = |script: &str| {
        std::process::Command::new("sh").args(["-c", script]).arg(folder.state()).output().unwrap().status.success()
    };
    assert!(shell("mkdir $0 && mount -t tmpfs -o size=8m none $0"), "this needs a mount namespace: use tools/test");
    let mut server = Server::start(&folder, "");
    folder
        .run("submit --array 1-20 -- sh -c 'echo >up; until [ -e go ]; do sleep 0.02; done; echo >>ran{}; seq 5000'")
        .ok();
    folder.run("submit -- sh -c 'echo >>ran0'").ok();
    folder.await_file("up");
    assert!(!shell("cat /dev/zero >$0/filler"));
    folder.run("submit -- true").exits(1, "full");
    folder.run("cancel 2").exits(1, "full");
    server.process.await_line("cannot write the state");
    assert_eq!(server.call("GET /health", "").0, 503);

    folder.write("go", "");
    folder.await_file("ran1");
    assert!(shell("rm $0/filler"));
    folder.run("wait 1").exits(0, "20 succeeded");
    assert!(
        (1..=20).all(|n| folder.read(&format!("ran{n}")) == "\n")
            && folder.run("logs 1").out.lines().count() == 100_000
    );
    assert_eq!(folder.run("submit -- true").ok().out, "3\n");
    drop(server);
    shell("umount -l $0");
}
