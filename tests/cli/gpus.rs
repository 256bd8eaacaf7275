//! Finding and assigning gpus. There are none here, so a script plays `nvidia-smi`.

use std::collections::BTreeSet;

use crate::support::{Cluster, Folder, Running, Server, await_that, list};

const TWO_CARDS: &str = "echo 'GPU 0: Tesla T4 (UUID: GPU-a)'; echo 'GPU 1: Tesla T4 (UUID: GPU-b)'";
/// Writes down its gpus, and runs until the file `end-ITEM` is there.
const MEMBER: &str = "sh -c 'echo $CUDA_VISIBLE_DEVICES >@HERE/new-{}; mv @HERE/new-{} @HERE/gpus-{}; \
                      until [ -e @HERE/end-{} ]; do sleep 0.02; done'";
/// Its two members print their gpus, while both run.
const PAIR: &str = "--gpus 1 --cpus 0.1 --array 1-2 -- sh -c 'touch {}; until [ -e 1 -a -e 2 ]; do sleep 0.02; done; \
                    echo $CUDA_VISIBLE_DEVICES'";

/// The start of a script in which `nvidia-smi` does this.
fn with_nvidia_smi(folder: &Folder, script: &str) -> &'static str {
    folder.write("nvidia-smi", format!("#!/bin/sh\n{script}\n"));
    folder.sh("chmod +x nvidia-smi");
    "unset CUDA_VISIBLE_DEVICES; PATH=$PWD:$PATH;"
}

fn gpus_of(folder: &Folder, item: u32) -> String {
    folder.await_file(&format!("gpus-{item}"));
    folder.read(&format!("gpus-{item}")).trim().into()
}

#[test]
fn members_get_different_gpus_of_those_that_the_variable_or_nvidia_smi_names() {
    for (variable, expected) in [("", ["0", "1"]), ("CUDA_VISIBLE_DEVICES=5,GPU-c", ["5", "GPU-c"])] {
        let folder = Folder::new();
        let start = with_nvidia_smi(&folder, TWO_CARDS);
        let printed = folder.sh(&format!("{start} {variable} anagrammer run {PAIR}"));
        assert_eq!(BTreeSet::from_iter(printed.lines()), expected.into());
        let both = folder.sh(&format!("{start} {variable} anagrammer run --gpus 2 -- printenv CUDA_VISIBLE_DEVICES"));
        assert_eq!(both.trim(), expected.join(","));
    }
}

#[test]
fn a_job_that_asks_for_no_gpus_keeps_its_variable_and_starts_no_search() {
    let folder = Folder::new();
    let start = with_nvidia_smi(&folder, "touch asked");
    let show = "anagrammer run -- sh -c 'echo ${CUDA_VISIBLE_DEVICES-unset}'";
    assert_eq!(folder.sh(&format!("{start} {show}; CUDA_VISIBLE_DEVICES=2,3 {show}")).trim(), "unset\n2,3");
    assert!(!folder.path("asked").exists());
}

#[test]
fn gpus_that_are_not_there_are_refused() {
    let folder = Folder::new();
    let start = with_nvidia_smi(&folder, "echo 'the driver is not loaded'; exit 9");
    let run = |before: &str, options: &str| {
        folder.start_shell(&format!("{start} {before} anagrammer run --gpus 1 {options} -- true")).finish()
    };
    run("", "").exits(2, "the driver is not loaded").exits(2, "1 gpus, and this machine has");
    run("CUDA_VISIBLE_DEVICES=-1", "").exits(2, "1 gpus, and this machine has");
    run("CUDA_VISIBLE_DEVICES=4", "--capacity-gpus 2").exits(2, "is 2, but CUDA_VISIBLE_DEVICES lists 1");
    run("", "--capacity-gpus 1").ok();
}

/// The server has one host with two gpus. `restart` kills it and starts it again.
fn check_across_a_restart(folder: &Folder, names: [&str; 2], restart: impl FnOnce() -> Server) {
    folder.run(&format!("submit --gpus 1 --cpus 0.1 --array 1-2 -- {MEMBER}")).ok();
    let first = [gpus_of(folder, 1), gpus_of(folder, 2)];
    assert_eq!(BTreeSet::from_iter(first.iter().map(String::as_str)), names.into());
    folder.run(&format!("submit --gpus 1 --cpus 0.2 --array 3-3 -- {MEMBER}")).ok();
    let reason = || folder.ask("show 2")["waiting"].to_string();
    await_that("the job in the way is named", || reason().contains("job 1 has gpus that it needs"));
    folder.run("submit --wait --cpus 0.5 -- true").ok();

    let _server = restart();
    let on_last_gpu = if first[0] == names[1] { 1 } else { 2 };
    folder.write(&format!("end-{on_last_gpu}"), "");
    assert_eq!(gpus_of(folder, 3), names[1]);
    assert_eq!(list(&folder.ask("agents"))[0]["gpus_in_use"], 2.0);
    folder.sh("touch end-1 end-2 end-3");
    folder.run("wait 1 2").ok();
}

#[test]
fn a_workers_gpus_stay_apart_across_a_restart() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let mut worker = folder.command(&format!("worker http://{} --capacity 1", server.address));
    let _worker = Running::start(worker.env("CUDA_VISIBLE_DEVICES", "6,GPU-c"));
    let again = format!("serve --capacity 0 --port {}", server.port());
    check_across_a_restart(&folder, ["6", "GPU-c"], || {
        drop(server);
        Server::start_as(&folder, &again)
    });
}

#[test]
fn two_frameworks_on_one_agent_get_different_gpus() {
    let cluster = Cluster::start("--resources 'cpus:2;mem:2048;gpus:2'");
    let folder = Folder::new();
    let start = |item| {
        folder.start(&format!("run --master {} --gpus 1 --cpus 0.5 --array {item}-{item} -- {MEMBER}", cluster.master))
    };
    let _first = start(1);
    assert_eq!(gpus_of(&folder, 1), "0");
    let _second = start(2);
    assert_eq!(gpus_of(&folder, 2), "1");
}

#[test]
fn a_mesos_agents_gpus_stay_apart_across_a_restart() {
    let cluster = Cluster::start("--resources 'cpus:2;mem:2048;gpus:2'");
    let folder = Folder::new();
    let options = format!("--master {}", cluster.master);
    let server = Server::start(&folder, &options);
    check_across_a_restart(&folder, ["0", "1"], || {
        drop(server);
        Server::start(&folder, &options)
    });
}
