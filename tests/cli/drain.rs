//! Draining hosts: by `drain`, and a worker by TERM.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Cluster, Folder, Running, Server, await_that, list};

const GATED: &str = "sh -c 'echo $$ >>@HERE/ran{}; until [ -e @HERE/go ]; do sleep 0.02; done; seq 5000'";

fn terminate(worker: &Running) {
    kill_process(Pid::from_raw(worker.id() as i32).unwrap(), Signal::TERM).unwrap();
}

fn await_drain_as_reason(folder: &Folder) {
    await_that("the job waits for a host that is not drained", || {
        folder.ask("show last")["waiting"].as_str().is_some_and(|why| why.contains("not drained"))
    });
}

/// The server has one slot, on one host.
fn check_drain(folder: &Folder, options: &str) {
    let server = Server::start(folder, options);
    folder.run(&format!("submit --array 1-2 -- {GATED}")).ok();
    folder.await_file("ran1");
    let host = folder.ask("agents")[0]["host"].as_str().unwrap().to_string();
    folder.run("drain nowhere").exits(2, "there is no host");
    folder.run(&format!("drain {host}")).ok();
    assert!(folder.run("agents").ok().out.contains("draining"));
    folder.write("go", "");
    await_that("the host is idle", || folder.run("agents").ok().out.contains("drained"));
    await_that("the first member is done", || folder.ask("show 1")["counts"]["succeeded"] == 1);

    drop(server);
    let _server = Server::start(folder, options);
    await_drain_as_reason(folder);
    assert!(!folder.path("ran2").exists());
    folder.run(&format!("drain {host} --undo")).ok();
    folder.run("wait 1").exits(0, "2 succeeded");
}

#[test]
fn this_machine_finishes_what_it_runs_and_stays_drained_across_a_restart() {
    check_drain(&Folder::new(), "--capacity 1");
}

#[test]
fn so_does_a_mesos_agent() {
    let cluster = Cluster::start("--resources 'cpus:1;mem:1024'");
    check_drain(&Folder::new(), &format!("--master {}", cluster.master));
}

#[test]
fn work_goes_to_the_other_hosts_and_workloads_go_on() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let _worker = server.worker(&folder, "--hostname other");
    await_that("both hosts have offered", || list(&folder.ask("agents")).len() == 2);
    folder.run("drain local").ok();
    folder.run("submit --wait --array 1-20 -- true").ok();
    let job = folder.ask("show 1");
    assert!(list(&job["members"]).iter().all(|member| member["attempts"][0]["host"] == "other"), "{job}");
    folder.run("phrases art --submit").ok();
}

#[test]
fn a_worker_exits_after_term_once_the_server_has_its_results() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let worker = server.worker(&folder, "--capacity 1");
    folder.run(&format!("submit --array 1-2 -- {GATED}")).ok();
    folder.await_file("ran1");
    terminate(&worker);
    await_drain_as_reason(&folder);

    let again = format!("--capacity 0 --port {}", server.port());
    drop(server);
    folder.write("go", "");
    folder.await_death("ran1");
    let _server = Server::start(&folder, &again);
    worker.finish().exits(0, "drained");
    assert_eq!(folder.ask("show 1")["counts"]["succeeded"], 1);
    assert_eq!(folder.run("logs 1 --item 1").ok().out, folder.sh("seq 5000"));
    assert!(!folder.path("ran2").exists());
}

#[test]
fn a_worker_that_owes_nothing_needs_no_server_to_exit() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let worker = server.worker(&folder, "");
    folder.run("submit --wait -- true").ok();
    await_that("its lease has ended", || folder.ask("agents")[0]["leases"] == 0);
    drop(server);
    terminate(&worker);
    worker.finish().exits(0, "drained");
}

#[test]
fn a_second_term_stops_a_worker_and_its_members() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let worker = server.worker(&folder, "");
    folder.run(&format!("submit --array 1-1 -- {GATED}")).ok();
    folder.await_file("ran1");
    let member = format!("/proc/{}/cwd", folder.read("ran1").trim());
    await_that("the member is gone", || {
        terminate(&worker);
        std::fs::read_link(&member).is_err()
    });
    worker.finish().exits(143, "draining");
}
