//! Members that wait for single members of other jobs, as users see them.

use serde_json::{Value, json};

use crate::support::{Folder, Server, await_that, list};

/// Notes each run in the file `runs`, waits while there is a file `hold-STEP-ITEM`, and fails if there is one named
/// `bad-STEP-ITEM`.
fn step(name: &str, items: &str, more: &str) -> String {
    let script = format!(
        "echo {name}-{{}} >>runs; while [ -e hold-{name}-{{}} ]; do sleep 0.02; done; ! test -e bad-{name}-{{}}"
    );
    format!("- {{name: {name}, items: [{items}], command: [sh, -c, '{script}'], {more}}}\n")
}

fn write_flow(folder: &Folder) {
    let steps = [
        step("clean", "a, b, c", ""),
        step("count", "a, b, c", "after_each: clean"),
        step("total", "all", "after: count"),
        step("report", "all", "after_any: count"),
    ];
    folder.write("flow.yml", steps.concat());
}

/// The first three letters of each member's state.
fn states(folder: &Folder, job: &str) -> String {
    let shown = folder.ask(&format!("show {job}"));
    Vec::from_iter(list(&shown["members"]).iter().map(|member| &member["state"].as_str().unwrap()[..3])).join(" ")
}

/// What has run since this was last called, in order of name.
fn take_runs(folder: &Folder) -> String {
    folder.sh("sort runs | xargs; : >runs").trim().into()
}

#[test]
fn a_failure_skips_only_what_needs_it_and_a_retry_brings_that_back_across_restarts() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 3");
    write_flow(&folder);
    folder.sh("touch bad-clean-a bad-clean-b hold-clean-b; anagrammer submit --file flow.yml");
    await_that("c is through", || states(&folder, "count") == "ski que suc");
    let shown = folder.run("show count").ok().out;
    assert!(shown.contains("job 1 (clean) [a] did not succeed") && shown.contains("waits for job 1 (clean) [b]"));
    assert!(shown.contains("1 succeeded, 1 queued, 1 skipped"), "{shown}");
    assert_eq!(folder.ask("show total")["members"][0]["waits_for"]["job"], 2);

    drop(server);
    folder.sh("rm hold-clean-b");
    let server = Server::start(&folder, "--capacity 3");
    folder.run("wait count").exits(1, "Job 2 (count) [a] was skipped, because job 1 (clean) [a] did not succeed.");
    folder.run("wait report").ok();
    assert_eq!([states(&folder, "count"), states(&folder, "total")], ["ski ski suc", "ski"]);
    assert!(folder.run("jobs").ok().out.contains("1/3 (2 skipped)"));
    assert!(folder.run("results count --csv").out.contains("b,skipped"));
    folder.run("retry count").exits(2, "retry that one");
    take_runs(&folder);

    folder.sh("rm bad-clean-*; anagrammer retry clean --item b; ! anagrammer wait count total");
    assert_eq!((take_runs(&folder), states(&folder, "count")), ("clean-b count-b".into(), "ski suc suc".into()));
    drop(server);
    let _server = Server::start(&folder, "--capacity 3");
    folder.run("retry clean --wait").ok();
    assert_eq!(folder.read("runs"), "clean-a\ncount-a\ntotal-all\n");
}

#[test]
fn a_job_that_still_waits_for_any_outcome_waits_for_a_retry_too() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 3");
    folder.write("flow.yml", [step("x", "1", ""), step("w", "1", ""), step("z", "1", "after_any: [x, w]")].concat());
    folder.sh("touch bad-x-1 hold-w-1; anagrammer submit --file flow.yml; ! anagrammer wait x");
    folder.sh("touch hold-x-1; anagrammer retry x; rm hold-w-1; anagrammer wait w");
    assert_eq!(folder.ask("show z")["waiting"], "waiting for job 1 to end");
    folder.sh("rm hold-x-1; anagrammer wait z");
}

#[test]
fn a_later_job_can_follow_one_that_is_over_and_a_cancel_skips_likewise() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 3");
    folder.write("first.yml", step("first", "a, b, c", ""));
    folder.sh("touch bad-first-a hold-first-c; anagrammer submit --file first.yml");
    await_that("only c runs", || states(&folder, "first") == "fai suc run");
    folder.write("early.yml", step("early", "c, b, a", "after_each: first"));
    folder.write("late.yml", step("late", "c, b, a", "after_each: first"));
    folder.sh("anagrammer submit --file early.yml; anagrammer cancel first; ! anagrammer wait first");
    folder.sh("anagrammer submit --file late.yml; ! anagrammer wait early late");
    assert_eq!([states(&folder, "early"), states(&folder, "late")], ["ski suc ski"; 2]);
    folder.sh("rm bad-* hold-*; anagrammer retry first --wait");
    assert_eq!([states(&folder, "early"), states(&folder, "late")], ["suc suc suc"; 2]);
}

#[test]
fn bad_links_are_refused() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let link = |members: [u32; 2], needs: [u32; 2], pairwise| {
        let range = |[start, end]: [u32; 2]| json!({"start": start, "end": end});
        json!([{"members": range(members), "needs": range(needs), "pairwise": pairwise}])
    };
    let refused = |to_first: Value, to_second: Value, problem: &str| {
        let job = |name, links| json!({"name": name, "command": ["true"], "array": "1-3", "links": links});
        let jobs = json!([job("first", to_second), job("second", json!({"first": to_first}))]);
        let (status, reply) = server.text("POST /api/v1/jobs", &jobs.to_string());
        assert!((400..500).contains(&status) && reply.contains(problem), "{status} {reply}");
    };
    refused(link([0, 4], [0, 1], false), json!({}), "for member 3, but the job has only 3");
    refused(link([0, 3], [1, 4], true), json!({}), "member 3 of an earlier job is needed");
    refused(link([0, 3], [0, 2], true), json!({}), "as many members on both sides");
    refused(link([2, 1], [0, 2], false), json!({}), "members on both sides");
    refused(link([0, 1], [0, 1], true), json!({"second": link([1, 2], [1, 2], true)}), "cycle");
    refused(link([0, 1], [0, 1], true), json!({"none": []}), "none");
    assert_eq!(folder.ask("jobs"), json!([]));
}

#[test]
fn a_retry_of_a_job_whose_items_stopped_coming_runs_what_it_has_and_ends() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    server.call("POST /api/v1/jobs", r#"{"command": ["echo"], "items": ["a", "b"], "open_ended": true, "queue": "q"}"#);
    await_that("they have run", || states(&folder, "1") == "suc suc");
    folder.sh("anagrammer queue q --pause");
    server.call("POST /api/v1/jobs/1/items", r#"{"first": 2, "items": ["c"]}"#);
    folder.sh("anagrammer cancel 1; ! anagrammer wait 1; anagrammer retry 1");
    drop(server);
    let _server = Server::start(&folder, "");
    folder.sh("anagrammer queue q --resume");
    folder.run("wait 1 --timeout 1m").exits(1, "3 succeeded");
    assert_eq!(folder.ask("show 1")["state"], "cancelled");
}
