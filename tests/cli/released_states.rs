//! State folders that released programs wrote open whole. `tests/states/record` says what is in them.

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::store::{StateFolder, Store};

use crate::support::{Folder, Running, Server, list};

fn unpack(format: u32) -> Folder {
    let folder = Folder::new();
    let archive = format!("{}/tests/states/{format}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    folder.sh(&format!("cd $XDG_STATE_HOME; tar --no-same-owner -xzf {archive}; mkdir anagrammer; mv runs anagrammer"));
    folder
}

fn check_server(format: u32) {
    let folder = unpack(format);
    // From format 3 on, the wait before a retry outlasts a restart. It is cut short here.
    let end_wait = match format {
        ..3 => "",
        3 => "UPDATE attempts SET retry_at = 1 WHERE retry_at IS NOT NULL",
        _ => "UPDATE attempts SET list = json_replace(list, '$[0].retry.at', 1)",
    };
    folder.write("end-wait.sql", end_wait);
    folder.sh("sqlite3 $ANAGRAMMER_STATE/state.db <end-wait.sql");
    let _server = Server::start(&folder, "--keep 1000years");
    let states = ["logs", "value", "files", "failed", "skipped", "cancelled", "queued", "dependent"]
        .map(|name| folder.ask(&format!("show {name}"))["state"].as_str().unwrap().to_string());
    assert_eq!(states.join(" "), "succeeded succeeded succeeded failed skipped cancelled queued queued");

    let logs = folder.run("logs logs").ok();
    assert_eq!((logs.out, logs.err), (folder.sh("seq 1000; seq 2000"), "err1\nerr2\n".into()));
    assert_eq!(list(&folder.ask("show value")["value"]).len(), 2000);
    folder.run("fetch files").ok();
    assert_eq!(folder.read("copy.txt"), "shipped\n");

    // Budgets carry over: this one had used its only retry, and a user's retry makes that one's whole again.
    let attempts =
        |job: &str, member: usize| list(&folder.ask(&format!("show {job}"))["members"][member]["attempts"]).len();
    folder.run("wait backing-off").exits(1, "1 failed");
    folder.run("retry --wait failed").exits(1, "1 succeeded, 1 failed");
    assert_eq!([attempts("backing-off", 0), attempts("failed", 0), attempts("failed", 1)], [2, 1, 4]);
    folder.run("retry skipped").exits(2, "which did not succeed");

    assert_eq!(folder.sh("cd /; anagrammer submit --name keyed --key once -- true"), "7\n");
    for other in ["-- false", "--array 4 -- true", "--input 1 -- true"] {
        folder.run(&format!("submit --cwd / --key once {other}")).exits(2, "belongs to job 7");
    }

    let queue = &folder.ask("queue later")[0];
    assert!(queue["paused"] == true && queue["cap"] == 1 && queue["queued"] == 2);
    folder.run("queue later --resume").ok();
    folder.run("wait queued dependent").ok();
    assert_eq!(folder.run("logs queued").ok().out, "kept a b\nkept c\n");
    assert_eq!(folder.run("logs dependent").ok().out, "shipped\n");
}

fn check_run(format: u32) {
    let folder = unpack(format);
    let mut resume = folder
        .command(r#"run --resume --array 1-3 -- sh -c 'echo {} ${MENDED-first}; [ {} != 2 ] || [ -n "$MENDED" ]'"#);
    let ran = Running::start(resume.current_dir("/").env("MENDED", "second")).finish().exits(0, "2 reused");
    assert_eq!(ran.out, "1 first\n2 second\n3 first\n");
}

/// The server was killed while one member ran on its own machine, and one on a worker.
fn check_killed_server(format: u32) {
    let folder = unpack(format);
    folder.sh("rm -r $ANAGRAMMER_STATE; mv $XDG_STATE_HOME/killed $ANAGRAMMER_STATE");
    let survivors = Store::open(StateFolder::new(folder.state())).unwrap().recover().unwrap().survivors;
    let [local, worker] = &survivors[..] else { panic!("{survivors:?}") };
    assert!(local.agent.is_local() && worker.agent.name.starts_with("worker-"));
    assert_eq!(local.agent_info.attributes["anagrammer.local"], "true");
    let [lease] = &worker.leases[..] else { panic!("{worker:?}") };
    assert_eq!(lease.request.resources, Resources::new(0.75, 200.0, 0.0));
    assert_eq!(worker.held, [(Member::new(JobId(2), 0), lease.id)]);

    // The worker keeps its member. The other one was lost with the server, and runs again.
    let server = Server::start(&folder, "--keep 1000years --capacity 1");
    let members = server.call("GET /api/v1/jobs/running/members?from=1&limit=1&wait=60", "").1;
    assert_eq!(members["members"][0]["attempts"][0]["outcome"], "lost");
    assert_eq!(members["members"][0]["state"], "succeeded");
    let first = &folder.ask("show running")["members"][0];
    assert!(first["state"] == "running" && first["host"] == "example", "{first}");

    // Failures from before a user's retry are shown, and are no results.
    assert_eq!(list(&folder.ask("show retried")["members"][0]["attempts"]).len(), 2);
    let lines = server.text("GET /api/v1/jobs/retried/results", "").1;
    assert_eq!(lines.matches(r#"{"result":"#).count(), 3, "{lines}");
    assert_eq!(lines.matches(r#""attempt":2,"succeeded":false"#).count(), 2, "{lines}");

    // A crawl was a job like any other then. Now it runs as a workload.
    folder.run("wait crawl").ok();
    assert_eq!(folder.ask("show 4")["parent"], 3);
}

#[test]
fn an_upgrade_that_stops_while_it_moves_the_files_is_taken_up_again() {
    let folder = unpack(3);
    let file = folder.sh("ls $ANAGRAMMER_STATE/jobs/*/files/* | head -1");
    let blob = file.trim().rsplit('/').next().unwrap();
    // A folder in the file's new place stops the upgrade after the database has its new format.
    folder.sh(&format!("cd $ANAGRAMMER_STATE/blobs; rm -f {blob}; mkdir {blob}"));
    assert!(Store::open(StateFolder::new(folder.state())).is_err());
    folder.sh(&format!("rmdir $ANAGRAMMER_STATE/blobs/{blob}"));

    let _server = Server::start(&folder, "--keep 1000years");
    assert_eq!(folder.sh("find $ANAGRAMMER_STATE/jobs -name files"), "");
    folder.run("submit --wait --fresh --after files --in copy.txt -- cat copy.txt").ok();
    assert_eq!(folder.run("logs last").ok().out, "shipped\n");
}

#[test]
fn format_1() {
    check_server(1);
    check_run(1);
}

#[test]
fn format_2() {
    check_server(2);
    check_run(2);
    check_killed_server(2);
}

#[test]
fn format_3() {
    check_server(3);
    check_killed_server(3);
}

#[test]
fn format_4() {
    check_server(4);
    check_killed_server(4);
}
