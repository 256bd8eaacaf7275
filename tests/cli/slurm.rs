//! `--slurm`, on a real Slurm of two nodes with two cpus each.

use serde_json::{Value, json};

use crate::support::{Folder, Running, Server, Site, await_that, list};

/// Notes its allocation, and waits for the file `go`.
const GATED: &str = "sh -c 'echo $SLURM_JOB_ID >>ran{}; until [ -e go ]; do sleep 0.02; done; echo {}'";
const OPEN_JOBS: &str = "squeue --noheader --states PENDING,RUNNING --sort i --format %T | xargs";

fn start(settings: &str) -> (Site, Folder) {
    let mut site = Site::slurm(settings);
    let folder = site.folder();
    (site, folder)
}

fn await_reason(folder: &Folder, job: &str, text: &str) {
    let reason = || folder.ask(&format!("show {job}"))["waiting"].to_string();
    await_that(&format!("job {job} waits for {text}"), || reason().contains(text));
}

fn attempts(folder: &Folder, job: &str) -> Vec<Value> {
    list(&folder.ask(&format!("show {job}"))["members"][0]["attempts"]).to_vec()
}

#[test]
fn allocations_are_shaped_by_the_work_and_fill_the_cluster() {
    let (mut site, folder) = start("");
    let all_at_once =
        "sh -c 'touch up{}; until [ $(ls up* | wc -l) -ge 4 ]; do sleep 0.02; done; echo $MINE $SLURMD_NODENAME'";
    let mut run = folder.command(&format!("run --slurm --array 1-20 -- {all_at_once}"));
    let ran = Running::start(run.env("MINE", "mine")).finish().ok();
    assert!(ran.out.contains("mine node1") && ran.out.contains("mine node2"), "{}", ran.out);
    site.assert_left_clean();

    let size = "sh -c 'squeue --noheader --jobs $SLURM_JOB_ID --format \"%C %m %j\"'";
    assert_eq!(folder.run(&format!("run --slurm --cpus 2 --mem 3G -- {size}")).ok().out, "2 1.50G anagrammer\n");
    assert_eq!(folder.run(&format!("run --slurm='-c 2 --mem 900 -J \"a b\"' -- {size}")).ok().out, "2 900M a b\n");
    assert_eq!(folder.sh("ls -A $XDG_STATE_HOME/anagrammer | grep -v runs || true"), "");
}

#[test]
fn a_worker_offers_its_allocation_and_gives_it_back() {
    let (mut site, folder) = start("");
    let server = Server::start(&folder, "--slurm='-c 1 --mem 700' --max-workers 2 --idle-timeout 1");
    assert_eq!(site.sh(OPEN_JOBS), "");
    folder.run(&format!("submit --array 1-9 -- {GATED}")).ok();
    folder.await_file("ran2");
    await_reason(&folder, "1", "--max-workers");
    let size = |agent: &Value| (agent["cpus"].as_f64().unwrap(), agent["mem"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(list(&folder.ask("agents")).iter().map(size)), [(1.0, 700.0); 2]);

    let shown = site.sh("scontrol show job; scontrol write batch_script 1 -; ps -eww -o args");
    let pilot_token = folder.sh("cat $XDG_STATE_HOME/anagrammer/slurm-*/token");
    assert!(shown.contains("run-pilot") && !shown.contains(&server.token) && !shown.contains(pilot_token.trim()));

    folder.write("go", "");
    folder.run("wait 1").exits(0, "9 succeeded");
    site.await_sh(OPEN_JOBS, "");
}

#[test]
fn a_wait_has_slurms_reason_and_is_withdrawn_with_its_job() {
    let (mut site, folder) = start("");
    site.sh("scontrol update PartitionName=main State=DOWN");
    let _server = Server::start(&folder, "--slurm='-c 1'");
    folder.run("submit --array 1-1000 -- true").ok();
    await_reason(&folder, "1", "PartitionDown");
    assert_eq!(site.sh(OPEN_JOBS), "PENDING PENDING PENDING");
    folder.run("cancel 1").ok();
    site.await_sh(OPEN_JOBS, "");
}

#[test]
fn an_interrupt_cancels_every_allocation() {
    let (mut site, folder) = start("");
    let mut run = folder.start(&format!("run --slurm='-c 2' --array 1-100 -- {GATED}"));
    folder.await_file("ran4");
    site.await_sh("squeue --noheader --states PENDING --format %T | uniq", "PENDING");
    run.interrupt();
    run.await_line("Ctrl-C");
    run.interrupt();
    run.finish().exits(130, "");
    site.assert_left_clean();
}

#[test]
fn a_killed_run_leaves_nothing_that_would_meet_its_resumption() {
    let (mut site, folder) = start("");
    let script = "exec 9>lock; flock -n 9 || exit 1; [ -e began ] || { echo >began; sleep 1000; }";
    let run = folder.start(&format!("run --slurm -- sh -c '{script}'"));
    folder.await_file("began");
    drop(run);
    folder.run(&format!("run --resume --slurm -- sh -c '{script}'")).ok();
    site.assert_left_clean();
}

#[test]
fn a_refusal_comes_in_slurms_words() {
    let (mut site, folder) = start("");
    folder.run("run --slurm='-p nowhere' --array 1-50 -- true").exits(1, "invalid partition specified: nowhere");
    folder.run("run --slurm=--nonsense -- true").exits(1, "unrecognized option '--nonsense'");
    folder.run("run --slurm --mem 100G -- true").exits(1, "Memory specification can not be satisfied");
    folder.run("run --slurm='-t 61' -- true").exits(1, "PartitionTimeLimit");
    folder.run("run --slurm='-c 1' --cpus 2 -- true").exits(1, "each member needs");
    folder.run("run --slurm='-t 1' --timeout 5m -- true").exits(1, "cannot fit in the time limit");
    folder.run("run --slurm --constraint a=b -- true").exits(1, "starts no allocation");
    folder.write("text", "a\n");
    for command in ["listen", "phrases art", "mapreduce --map cat --reduce cat -o out text"] {
        folder.run(&format!("{command} --slurm='-p nowhere'")).exits(1, "invalid partition");
    }
    folder.run("parallel --slurm='-p nowhere' echo ::: a").exits(255, "invalid partition");
    let call = r#"python -c 'import anagrammer; print(anagrammer.Executor(slurm="-p x").submit(abs, 1).exception())'"#;
    assert!(folder.sh(call).contains("invalid partition"));
    folder.run("run --slurm=--array=1-3 -- true").exits(2, "give --array to anagrammer");
    site.assert_left_clean();
}

#[test]
fn workers_that_die_at_start_stop_the_requests() {
    let (mut site, folder) = start("");
    // The nodes have mounts of their own, and there the program is now another.
    folder.sh("printf '#!/bin/sh\\necho no such library >&2; exit 1\\n' >broken; chmod +x broken");
    site.sh(&format!("mount --bind {} {}", folder.path("broken").display(), env!("CARGO_BIN_EXE_anagrammer")));
    folder.run("run --slurm='-c 1' --array 1-1000 -- true").exits(1, "its log says: no such library");
    assert!(site.sh("squeue --noheader --states all").lines().count() <= 5);
}

#[test]
fn scancel_and_a_dead_node_cost_no_attempt() {
    let (mut site, folder) = start("");
    let server = Server::start(&folder, "--slurm");
    folder.run(&format!("submit --array 1-1 -- {GATED}")).ok();
    let await_run = |count: usize| {
        folder.await_file("ran1");
        await_that(&format!("run {count} begins"), || folder.read("ran1").lines().count() == count);
        let id = folder.read("ran1").lines().last().unwrap().to_string();
        // One that goes before it is seen to work counts as dead at its start.
        let busy = json!([{"name": format!("slurm:{id}"), "state": "busy", "reason": null}]);
        await_that("it is seen to work", || server.call("GET /api/v1/hosts", "").1["providers"][0]["pilots"] == busy);
        id
    };
    // That is more often than a member may lose its host.
    for count in 1..=6 {
        site.sh(&format!("scancel {}", await_run(count)));
    }
    let node = site.sh(&format!("squeue --noheader --format %N --jobs {}", await_run(7)));
    site.sh(&format!("kill -9 $(cat {node}.pid) $(pgrep -f 'slurmstepd|run-pilot|anagrammer executor|ran1')"));
    site.sh(&format!("scontrol update NodeName={node} State=DOWN Reason=killed"));
    await_run(8);
    folder.write("go", "");
    folder.run("wait 1").ok();
    let attempts = attempts(&folder, "1");
    assert!(attempts[0]["error"].as_str().unwrap().contains("cancelled or preempted"), "{attempts:?}");
    assert_ne!(attempts.last().unwrap()["host"], *node);
}

#[test]
fn preemption_costs_no_attempt() {
    let urgent = "PartitionName=urgent Nodes=ALL PriorityTier=2";
    let (mut site, folder) = start(&format!("PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n{urgent}"));
    let run = folder.start(&format!("run --slurm --array 1-1 -- {GATED}"));
    folder.await_file("ran1");
    site.sh("srun --quiet --partition urgent --nodes 2 --ntasks 4 true </dev/null");
    await_that("it runs again", || folder.read("ran1").lines().count() == 2);
    folder.write("go", "");
    assert_eq!(run.finish().ok().out, "1\n");
}

/// Slurm's shortest time limit is a minute.
#[test]
fn the_time_limit_fails_only_a_member_that_can_never_fit() {
    let (_site, folder) = start("");
    let _server = Server::start(&folder, "--slurm='-c 2 -t 1' --max-workers 1");
    folder.run("submit --name endless -- sleep 1000").ok();
    folder.run("submit --name first --wait -- sleep 8").ok();
    folder.run("submit --name careful --timeout 54 -- sh -c 'echo $SLURM_JOB_ID'").ok();
    folder.run("submit --name late -- sh -c 'if mkdir once; then sleep 1000; fi'").ok();
    await_reason(&folder, "careful", "time");

    folder.run("wait endless").exits(1, "cannot fit in the time limit");
    folder.run("wait careful late").ok();
    assert_eq!([attempts(&folder, "careful").len(), attempts(&folder, "late").len()], [1, 2]);
    assert_eq!(folder.run("logs careful").ok().out, "2\n");
}

#[test]
fn restarts_of_the_controller_and_of_the_server_rerun_nothing() {
    let (mut site, folder) = start("");
    let options = "--slurm='-c 2' --max-workers 3 --idle-timeout 1";
    let server = Server::start(&folder, options);
    folder.run(&format!("submit --array 1-6 -- {GATED}")).ok();
    folder.await_file("ran4");
    site.await_sh(OPEN_JOBS, "RUNNING RUNNING PENDING");

    let port = server.port().to_string();
    drop(server);
    site.sh("pid=$(cat slurmctld.pid); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.02; done");
    let _server = Server::start_as(&folder, &format!("serve --port {port} {options}"));
    await_that("both workers are back", || list(&folder.ask("agents")).len() == 2);
    site.sh("slurmctld");
    await_reason(&folder, "1", "slurm:3 is pending");
    assert_eq!(site.sh(OPEN_JOBS), "RUNNING RUNNING PENDING");

    folder.write("go", "");
    folder.run("wait 1").exits(0, "6 succeeded");
    assert_eq!(folder.sh("cat ran* | wc -l"), "6\n");
    site.await_sh(OPEN_JOBS, "");
}

#[test]
fn without_slurm_it_says_where_to_run() {
    let mut folder = Folder::new();
    folder.variables.insert("PATH", "/nowhere".into());
    folder.run("run --slurm -- /bin/true").exits(2, "login node");
}
