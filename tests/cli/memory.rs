//! What attempts use, memory that sizes itself, and `--max-mem`.

use serde_json::Value;

use crate::support::{Cluster, Folder, Server, await_that, list};

/// Takes the MiB of its first argument, and holds them until the file `go` is there.
const HOG: &str = r#"
import os, sys, time
print("begun", flush=True)
held = b"x" * (int(sys.argv[1]) << 20)
while not os.path.exists("go"):
    time.sleep(0.02)
print("done")
"#;

fn folder_with_hog() -> Folder {
    let folder = Folder::new();
    folder.write("hog.py", HOG);
    folder
}

fn attempts(folder: &Folder, job: u32) -> Vec<Value> {
    let members = folder.ask(&format!("show {job}"))["members"].take();
    list(&members).iter().flat_map(|member| list(&member["attempts"]).to_vec()).collect()
}

fn stops(folder: &Folder, job: u32) -> usize {
    attempts(folder, job).iter().filter(|attempt| attempt["outcome"] == "out of memory").count()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn an_attempt_records_its_own_usage_and_agents_shows_it() {
    let folder = folder_with_hog();
    let _server = Server::start(&folder, "--capacity 2 --capacity-mem 4G");
    folder.run("submit --wait -- true").ok();
    assert!(number(&folder.ask("results 1")["peak_mib"]) < 2.0, "that is the executor's size");

    // One of the two leaves the group, and loses its parent.
    folder.run("submit -- sh -c '(setsid python3 hog.py 50 >/dev/null 2>&1 &); python3 hog.py 50'").ok();
    await_that("both are measured", || number(&folder.ask("agents")[0]["mem_measured"]) >= 100.0);
    assert!(folder.run("agents").ok().out.contains(" 1/2 "));
    folder.write("go", "");
    folder.run("wait 2").ok();
    let row = folder.ask("results 2");
    assert!((100.0..140.0).contains(&number(&row["peak_mib"])), "{row}");
    assert_eq!(row["peak_mib"].as_f64(), attempts(&folder, 2)[0]["peak_mib"].as_f64());
    await_that("nothing is measured", || folder.ask("agents")[0]["mem_measured"] == 0.0);

    folder.run("submit --wait -- python3 -c 'import time\nwhile time.process_time() < 0.2: pass'").ok();
    assert!((0.2..1.0).contains(&number(&folder.ask("results 3")["cpu_seconds"])));
}

#[test]
fn run_stops_members_that_crowd_their_host_and_prints_each_once() {
    let folder = folder_with_hog();
    let mut run =
        folder.start("run --capacity 4 --capacity-mem 256M --mem 32M --array 1-6 --shell -- 'python3 hog.py 90 # {}'");
    run.await_line("memory is short");
    folder.write("go", "");
    let ran = run.finish().exits(0, "was stopped for memory on");
    assert_eq!(ran.out, "begun\ndone\n".repeat(6));
}

/// The host has four cpus and 256 MiB.
fn an_array_is_sized(folder: &Folder, mut restart: impl FnMut()) {
    folder.run("submit --here --mem 32M --array 1-6 --shell -- 'python3 hog.py 90 # {}'").ok();
    await_that("two run, and the rest wait for more", || {
        let job = folder.ask("show 1");
        stops(folder, 1) >= 2 && job["counts"]["running"] == 2 && job["mem_grown"].is_number()
    });
    restart();
    await_that("the size is known again", || folder.ask("show 1")["mem_grown"].is_number());
    folder.write("go", "");
    folder.run("wait 1").exits(0, "6 succeeded");
    assert!(folder.run("show 1").ok().out.contains("MiB requested, and the members on its host had nearly all"));
}

#[test]
fn a_worker_sizes_an_array_and_a_restarted_server_remembers() {
    let folder = folder_with_hog();
    let mut server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "--capacity 4 --capacity-mem 256M");
    an_array_is_sized(&folder, || {
        server.process.kill();
        server = Server::start_as(&folder, &format!("serve --capacity 0 --port {}", server.port()));
    });
}

#[test]
fn mesos_sizes_an_array() {
    let folder = folder_with_hog();
    let cluster = Cluster::start("--agents 1 --resources 'cpus:4;mem:256'");
    let _server = Server::start(&folder, &format!("--master {}", cluster.master));
    an_array_is_sized(&folder, || {});
}

#[test]
fn a_member_larger_than_its_host_is_stopped_once_and_then_runs_alone() {
    let folder = folder_with_hog();
    let _server = Server::start(&folder, "--capacity 2 --capacity-mem 100M");
    folder.run("submit --mem 30M -- python3 hog.py 8").ok();
    await_that("the small one is measured", || number(&folder.ask("agents")[0]["mem_measured"]) > 0.0);
    folder.run("submit --mem 30M -- python3 hog.py 130").ok();
    await_that("the large one is stopped", || stops(&folder, 2) == 1);
    folder.write("go", "");
    folder.run("wait 1 2").ok();
    assert_eq!([stops(&folder, 1), stops(&folder, 2)], [0, 1]);
}

#[test]
fn max_mem_is_a_hard_limit_and_a_retry_can_raise_it() {
    let folder = folder_with_hog();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait --max-mem 60M -- python3 hog.py 100").exits(1, "over its --max-mem of 60 MiB");
    assert_eq!([&folder.ask("show 1")["max_mem"], &folder.ask("show 1")["mem"]], [60.0, 60.0]);
    folder.write("go", "");
    folder.run("retry 1 --max-mem 200M --wait").ok();
    // Only for a moment is it over.
    folder.run("run --max-mem 100M -- python3 -c 'b\"x\" * (100 << 20)'").exits(1, "over its --max-mem");
    folder.run("run --mem 1G --max-mem 1M -- true").exits(2, "is less than mem");
}

#[test]
fn shared_pages_count_once_and_files_not_at_all() {
    let folder = Folder::new();
    let script = r#"
import mmap, os, subprocess, time
held = b"x" * (60 << 20)
for _ in range(30):
    subprocess.run("true")
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.3)
        os._exit(0)
with open(os.environ["LARGE"], "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    sum(mapped[at] for at in range(0, min(len(mapped), 100 << 20), 4096))
for _ in range(4):
    os.wait()
"#;
    folder.write("share.py", script);
    // A temporary folder may be in memory, and the program's is not.
    let large = env!("CARGO_BIN_EXE_anagrammer");
    folder.run(&format!("run --max-mem 100M --env LARGE={large} --results r.json -- python3 share.py")).ok();
    assert!(number(&folder.json("r.json")["peak_mib"]) >= 60.0);
}
