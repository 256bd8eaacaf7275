//! Executors on Mesos: what crosses the network, and what they run.

use super::run_script;
use crate::support::{Cluster, Folder, Server};

#[test]
fn a_relay_learns_nothing_from_an_executor() {
    let wrapper = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/mesos/cluster --apart --agent-flag switch_user=false --");
    // The agent is told its own machine's address, where the relay is.
    let script = r#"
        relay TCP-LISTEN:8082 TCP:$NEAR:8082 "$MESOS_CLUSTER_DIR/far"
        yes hush-input | head -c 1M >input
        anagrammer run --master "$MESOS_MASTER" --address $FAR --port 8082 --in input --out copy --env A=hush-value -- \
            sh -c 'cp input copy; yes $A | head -n 100000' | uniq
        cmp input copy
        grep -ao 'GET /[a-z]*' sent | uniq
        relay_has_not_seen hush-input hush-value
        # A token with a fingerprint, whoever's it is.
        curl --silent --fail --noproxy '*' "$MESOS_MASTER/state" >state
        grep -q generic-executor state
        test -z "$(grep -lE '~[0-9a-f]{32}|hush' state sent)"
    "#;
    assert_eq!(run_script(&Folder::new(), wrapper, script), "hush-value\nGET /files\n");
}

#[test]
fn a_binary_that_was_changed_never_runs() {
    let mut cluster = Cluster::start("");
    let folder = Folder::new();
    let mut server = Server::start(&folder, &format!("--master {}", cluster.master));
    folder.run("submit --wait -- true").ok();
    folder.write("changed", format!("#!/bin/sh\ntouch {}\n", folder.path("ran").display()));
    cluster.sh(&format!("find agent0-cache -type f -exec cp {} {{}} ';'", folder.path("changed").display()));
    server.process.await_line("job ended");
    cluster.kill_executors("generic");
    // It is lost, or was idle for so long that it has been retired.
    server.process.await_line("executor=0");
    folder.run("submit -- true").ok();
    server.process.await_line("does not have the right hash");
    drop(server);

    let run = |hash: &str| {
        folder.run(&format!("run --master {} --executor-uri @HERE/changed#sha256={hash} -- true", cluster.master))
    };
    run("abc").exits(2, "64 hex digits");
    run(&"0".repeat(64)).exits(1, "does not have the right hash");
    assert!(!folder.path("ran").exists());
}
