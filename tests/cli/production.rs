//! A server on real Mesos, as an operator would run it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Cluster, Folder, QUICK_PINGS, Running, Server, await_that, list};

/// Notes each start in `ran`, then waits for the file `go`.
const GATED: &str = "sh -c 'echo $$ >>@HERE/ran; until [ -e @HERE/go ]; do sleep 0.02; done'";

fn serve(cluster: &Cluster, options: &str) -> (Folder, Server) {
    let folder = Folder::new();
    let server = Server::start(&folder, &format!("--master {} {options}", cluster.master));
    server.await_master("connected");
    (folder, server)
}

fn start_gated(folder: &Folder, options: &str) {
    folder.run(&format!("submit {options} -- {GATED}")).ok();
    folder.await_file("ran");
}

/// Lets the gated job finish, and says how often its members were started.
fn release(folder: &Folder) -> usize {
    folder.write("go", "");
    folder.run("wait 1").ok();
    folder.read("ran").lines().count()
}

fn outcomes(folder: &Folder) -> Vec<Value> {
    list(&folder.ask("show 1")["members"][0]["attempts"]).iter().map(|attempt| attempt["outcome"].clone()).collect()
}

#[test]
fn the_leader_is_followed_through_zookeeper_and_through_a_list() {
    let mut cluster = Cluster::start("--masters 3");
    let (by_zookeeper, _first) = serve(&cluster, "");
    // With the leader last, the first master redirects.
    let mut masters = cluster.addresses.clone();
    masters.rotate_left(cluster.leader().unwrap() + 1);
    let by_list = Folder::new();
    let _second = Server::start(&by_list, &format!("--master {}", masters.join(",")));
    [&by_zookeeper, &by_list].into_iter().for_each(|folder| start_gated(folder, "--cpus 0.5 --array 1-2"));
    cluster.kill_leader();
    for folder in [by_zookeeper, by_list] {
        assert_eq!(release(&folder), 2);
        folder.run("submit --wait --cpus 0.5 -- true").ok();
    }
}

#[test]
fn a_master_that_restarts_or_freezes_shows_as_disconnected_and_every_job_ends() {
    let mut cluster = Cluster::start(QUICK_PINGS);
    let (folder, server) = serve(&cluster, "");
    start_gated(&folder, "--array 1-20");
    cluster.kill("master0");
    server.await_master("disconnected");
    cluster.sh("./master0.start");
    assert_eq!(release(&folder), 20);

    cluster.signal("master0", "STOP");
    folder.run("submit --array 1-20 -- true").ok();
    server.await_master("disconnected");
    cluster.signal("master0", "CONT");
    folder.run("wait 2").ok();
    assert_eq!(cluster.frameworks().len(), 1);
}

#[test]
fn a_restart_with_another_port_and_binary_adopts_what_runs() {
    let cluster = Cluster::start("");
    let (folder, server) = serve(&cluster, "");
    start_gated(&folder, "");
    drop(server);
    let binary = [std::fs::read(env!("CARGO_BIN_EXE_anagrammer")).unwrap(), b"upgraded".into()].concat();
    folder.write("upgraded", binary);
    let _server = Server::start(&folder, &format!("--master {} --executor-uri @HERE/upgraded", cluster.master));
    folder.run("submit --wait -- true").ok();
    assert_eq!(release(&folder), 1);
    assert!(cluster.tasks().iter().all(|task| task["state"] != "TASK_ERROR") && cluster.frameworks().len() == 1);
}

#[test]
fn after_a_teardown_by_us_or_by_an_operator_running_jobs_are_queued_again() {
    let cluster = Cluster::start("");
    let (folder, server) = serve(&cluster, "");
    start_gated(&folder, "");
    let teardown = format!("teardown --master {}", cluster.master);
    let again = format!("--master {}", cluster.master);
    folder.run(&teardown).exits(1, "must be stopped");
    drop(server);
    folder.run(&teardown).exits(0, "is gone");
    folder.await_death("ran");
    await_that("the framework is gone", || cluster.frameworks().is_empty());

    let server = Server::start(&folder, &again);
    await_that("the job runs again", || folder.read("ran").lines().count() == 2);
    drop(server);
    cluster.post("/teardown", &format!("frameworkId={}", cluster.frameworks()[0]["id"].as_str().unwrap()));
    let _server = Server::start(&folder, &again);
    await_that("the job runs a third time", || folder.read("ran").lines().count() == 3);
    assert_eq!(release(&folder), 3);
}

#[test]
fn a_job_rides_out_a_restart_of_its_agent() {
    let mut cluster = Cluster::start("");
    let (folder, _server) = serve(&cluster, "");
    start_gated(&folder, "");
    cluster.restart("agent0");
    folder.run("submit --wait -- true").ok();
    assert_eq!(release(&folder), 1);
}

#[test]
fn a_job_on_an_unreachable_agent_runs_elsewhere_and_its_spare_is_killed() {
    let mut cluster = Cluster::start(&format!("--agents 2 {QUICK_PINGS}"));
    let (folder, _server) = serve(&cluster, "");
    start_gated(&folder, "");
    folder.write("first", folder.read("ran"));
    let agent = cluster.sh("dirname agent*/meta/slaves/latest/frameworks | cut -d/ -f1");
    cluster.signal(&agent, "STOP");
    await_that("the job runs elsewhere", || folder.read("ran").lines().count() == 2);
    cluster.signal(&agent, "CONT");
    cluster.sh(&format!("while kill -0 {} 2>/dev/null; do sleep 0.02; done", folder.read("first").trim()));
    assert_eq!((release(&folder), outcomes(&folder)), (2, vec![json!("lost"), json!("succeeded")]));
}

#[test]
fn jobs_that_cannot_work_fail_with_the_cause() {
    let cluster = Cluster::start("");
    let run = |options: &str| Folder::new().run(&format!("run --master {} {options}", cluster.master));
    run("-- sh -c 'kill -9 $PPID'").exits(1, "TASK_FAILED");
    run("--user no-such-user -- true").exits(1, "the user \"no-such-user\"");
    run(&format!("--executor-uri http://{}/missing -- true", cluster.master)).exits(1, "Failed to fetch");
}

#[test]
fn an_image_reaches_the_agent_in_an_executor_of_its_own() {
    let cluster = Cluster::start("");
    let (folder, _server) = serve(&cluster, "");
    start_gated(&folder, "");
    folder.run("submit --wait --image debian:12 -- true").exits(1, "image");
    assert_eq!(release(&folder), 1);
    Folder::new().run("run --image debian:12 -- true").exits(2, "no master");
}

#[test]
fn reserved_and_unreserved_cpus_serve_one_job() {
    let cluster = Cluster::start("--resources 'cpus(batch):1;cpus:1;mem(batch):100;mem:500'");
    let (folder, _server) = serve(&cluster, "--role batch");
    for cpus in [1.5, 2.0, 1.5] {
        folder.run(&format!("submit --wait --cpus {cpus} -- true")).ok();
    }
    assert!(cluster.tasks().iter().all(|task| task["role"] == "batch" && task["state"] != "TASK_ERROR"));
}

#[test]
fn an_agent_with_room_for_one_executor_and_two_jobs_runs_both() {
    for resources in ["cpus:2.01;mem:288", "cpus:2;mem:256"] {
        let cluster = Cluster::start(&format!("--resources '{resources}'"));
        let meet = "sh -c 'touch @HERE/{}; until [ -e @HERE/1 -a -e @HERE/2 ]; do sleep 0.02; done'";
        Folder::new().run(&format!("run --master {} --array 1-2 -- {meet}", cluster.master)).ok();
    }
}

#[test]
fn constraints_match_host_names_and_attributes() {
    let cluster = Cluster::start("--agent-flag 'attributes=rack:a;level:3'");
    let (folder, _server) = serve(&cluster, "");
    folder.run("submit --constraint rack=b -- true").ok();
    folder.run("submit --wait --constraint rack=a --constraint level=3 --constraint hostname=127.0.0.1 -- true").ok();
    assert!(folder.ask("show 1")["waiting"].as_str().unwrap().contains("rack=b"));
}

#[test]
fn logins_and_executor_tokens_are_used_and_never_reach_a_job() {
    let folder = Folder::new();
    folder.write("credentials", r#"{"credentials":[{"principal":"us","secret":"open-sesame"}]}"#);
    folder.write("key", "signing-key");
    folder.write("secret", "\u{feff}open-sesame\r\n");
    let credentials = folder.path("credentials").display().to_string();
    let key = folder.path("key").display().to_string();
    let cluster = Cluster::start(&format!(
        "--master-flag authenticate_http_frameworks=true --master-flag http_framework_authenticators=basic \
         --master-flag credentials=file://{credentials} --agent-flag authenticate_http_executors=true \
         --agent-flag jwt_secret_key={key} --agent-flag http_credentials=file://{credentials}"
    ));
    let run = |options: &str| folder.command(&format!("run --master {} {options} -- env", cluster.master));
    Running::start(&mut run("")).finish().exits(1, "wants a login");
    Running::start(run("--principal us").env("ANAGRAMMER_MESOS_SECRET", "wrong"))
        .finish()
        .exits(1, "refused the principal");
    Running::start(run("--principal us").env("ANAGRAMMER_MESOS_SECRET", "open-sesame")).finish().ok();
    let seen = Running::start(&mut run("--principal us --secret-file secret")).finish().ok().out;
    assert!(
        !seen.contains("TOKEN") && !seen.contains("sesame") && !cluster.get("/state").to_string().contains("sesame")
    );
}

/// This build of Mesos has no TLS of its own, so a proxy stands in front of it.
#[test]
fn an_https_master_is_trusted_only_with_its_certificate() {
    let mut cluster = Cluster::start("");
    let folder = Folder::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=master \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(request.split_whitespace())
            .current_dir(folder.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let listen =
        format!("OPENSSL-LISTEN:{},bind=127.0.0.1,fork,reuseaddr,verify=0,cert=cert.pem,key=key.pem", address.port());
    cluster.sh(&format!("(cd {} && socat {listen} TCP:$MESOS_MASTER >/dev/null 2>&1 &)", folder.path("").display()));
    let run = format!("run --master https://{address} -- true");
    Running::start(folder.command(&run).env("SSL_CERT_FILE", folder.path("cert.pem"))).finish().ok();
    folder.run(&run).exits(1, "certificate");
}

#[test]
fn nothing_starts_on_an_agent_that_is_due_for_maintenance() {
    let cluster = Cluster::start("");
    let (folder, _server) = serve(&cluster, "");
    start_gated(&folder, "");
    let soon = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 60) * 1_000_000_000;
    let window = json!({"machine_ids": [{"hostname": "127.0.0.1", "ip": "127.0.0.1"}], "unavailability": {"start": {"nanoseconds": soon}}});
    cluster.post("/maintenance/schedule", &json!({"windows": [window]}).to_string());
    // Inverse offers come only while we ask for offers.
    folder.run("submit --gpus 1 -- true").ok();
    await_that("the inverse offer is answered", || cluster.get("/maintenance/status").to_string().contains("DECLINE"));
    folder.run("submit --mem 64 -- true").ok();
    assert_eq!(release(&folder), 1);
    await_that("we have left the agent", || cluster.frameworks()[0]["resources"]["cpus"] == 0.0);
    assert_eq!(folder.ask("show 3")["state"], "queued");
    cluster.post("/maintenance/schedule", "{}");
    folder.run("wait 3").ok();
}

#[test]
fn a_full_queue_shares_the_cluster_and_an_idle_one_holds_nothing() {
    let cluster = Cluster::start("");
    let (folder, _server) = serve(&cluster, "");
    folder.run("submit --array 1-1000000 -- sleep 0.05").ok();
    cluster.await_running("generic");
    Folder::new().run(&format!("run --master {} -- true", cluster.master)).ok();
    folder.run("cancel 1").ok();

    let metric = |ending: &str| {
        let all = cluster.get("/metrics/snapshot");
        let id = cluster.frameworks()[0]["id"].as_str().unwrap().to_string();
        all.as_object()
            .unwrap()
            .iter()
            .find(|(name, _)| name.contains(&id) && name.ends_with(ending))
            .unwrap()
            .1
            .clone()
    };
    await_that("we hold nothing and ask for nothing", || {
        cluster.frameworks()[0]["resources"]["mem"] == 0.0 && metric("/suppressed") == 1.0
    });
    let offers = metric("/offers/sent");
    Folder::new().run(&format!("run --master {} -- sleep 3", cluster.master)).ok();
    assert_eq!(metric("/offers/sent"), offers);
    folder.run("submit --wait -- true").ok();
}

#[test]
fn nothing_stalls_under_suppress() {
    let cluster = Cluster::start("");
    let (folder, _server) = serve(&cluster, "");
    // Each fourth job has another shape, and so needs a fresh offer.
    for number in 0..200 {
        folder.run(&format!("submit --wait --mem {} -- true", 32 + number / 4)).ok();
    }
    folder.run("submit --wait --retries 1 --backoff 3s -- sh -c '[ -e @HERE/tried ] || ! touch @HERE/tried'").ok();
}

#[test]
fn a_short_chaos_run_loses_nothing() {
    let chaos = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/chaos");
    let ran =
        Command::new(chaos).args([env!("CARGO_BIN_EXE_anagrammer"), "--jobs=1500", "--kills=4"]).output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
}
