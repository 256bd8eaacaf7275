//! `submit --at` and `--cron`, and `schedules`.

use serde_json::Value;

use crate::support::{Folder, Server, await_that, list};

const EACH_SECOND: &str = "--cron '* * * * * *'";

fn ticks(folder: &Folder, schedule: &str) -> Vec<Value> {
    list(&folder.ask(&format!("schedules {schedule}"))[0]["ticks"]).to_vec()
}

fn await_tick(folder: &Folder, schedule: &str, field: &str, text: &str) -> Value {
    let find =
        || ticks(folder, schedule).into_iter().find(|tick| tick[field].as_str().is_some_and(|own| own.contains(text)));
    await_that(&format!("a tick's {field} is {text}"), || find().is_some());
    find().unwrap()
}

#[test]
fn a_job_at_a_time_runs_once_with_its_submitters_folder_environment_and_owner() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let submit = "ANAGRAMMER_OWNER=night MINE=a anagrammer submit --at +1s --wait --env SECRET=hush";
    assert_eq!(folder.sh(&format!("{submit} -- sh -c 'echo $MINE $SECRET >>ran'")), "s1\n");
    assert_eq!(folder.read("ran"), "a hush\n");
    assert_eq!(folder.ask("show 1")["owner"], "night");
    let shown = folder.run("schedules s1 --json").ok().out;
    assert!(shown.contains(r#""next": null"#) && shown.contains("night") && !shown.contains("hush"), "{shown}");
    folder.run("schedules s1 --pause").exits(2, "is done");
    folder.run("show s1").exits(2, "anagrammer schedules");
}

#[test]
fn what_could_never_run_is_refused_at_once() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("mixed.yml", "[{command: [date], cron: '@daily'}, {command: [date]}]");
    for (arguments, problem) in [
        ("submit --at 2020-01-01 -- true", "in the past"),
        ("submit --at teatime -- true", "is not a time"),
        ("submit --cron '0 0 31 4 *' -- true", "never fires"),
        ("submit --cron @daily --timezone Mars/Olympus -- true", "there is no zone"),
        ("submit --cron @daily --wait -- true", "never end"),
        ("submit --cron @daily --timeout soon -- true", "is not a duration"),
        ("submit --cron @daily --after 7 -- true", "there is no job"),
        ("submit --cron @daily -- no-such-program", "there is no program"),
        ("submit --timezone UTC -- true", "need at or cron"),
        ("submit --file mixed.yml", "only some"),
        ("run --file mixed.yml", "only `submit`"),
        ("schedules s9 --remove", "there is no schedule"),
    ] {
        folder.run(arguments).exits(2, problem);
    }
    assert!(list(&folder.ask("schedules")).is_empty() && list(&folder.ask("jobs")).is_empty());
}

#[test]
fn a_tick_is_skipped_while_the_last_one_runs_unless_overlap_is_allowed() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("queue default --pause").ok();
    folder.run(&format!("submit {EACH_SECOND} --name alone -- true")).ok();
    folder.run(&format!("submit {EACH_SECOND} --overlap allow -- true")).ok();
    await_tick(&folder, "alone", "outcome", "skipped");
    let fired = |schedule| ticks(&folder, schedule).iter().filter(|tick| tick["outcome"] == "fired").count();
    await_that("the other has fired twice", || fired("s2") >= 2);
    assert_eq!(fired("s1"), 1);

    folder.run("schedules s2 --pause").ok();
    let before = fired("s2");
    folder.run("queue default --resume").ok();
    await_that("the first has fired twice more", || fired("s1") >= 3);
    assert_eq!(fired("s2"), before);
    folder.run("schedules s2 --resume").ok();
    await_that("the other fires again", || fired("s2") > before);
    folder.run("schedules s1 s2 --remove").ok();
    assert!(list(&folder.ask("schedules")).is_empty());
}

#[test]
fn missed_ticks_fire_once_or_not_at_all_and_a_schedule_keeps_its_files_and_its_folder() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.write("data", "kept\n");
    let jobs = ["--fresh --in data -- cat data", "--missed skip -- touch skipped", "-- sh -c 'echo $MINE >here'"];
    for job in jobs {
        let id = folder.sh(&format!("MINE=mine anagrammer submit --at +1h {job}"));
        assert!(id.starts_with('s'));
    }
    folder.run("submit --cron '* * * * *' -- true").ok();
    folder.run("schedules s4 --pause").ok();
    drop(server);
    // Two hours pass, and with them the time for which an upload is kept by itself.
    let update = "UPDATE schedules SET next = next - 7200000000, paused = 0; UPDATE pins SET until = 0";
    folder.sh(&format!("rm data; sqlite3 $ANAGRAMMER_STATE/state.db '{update}'"));

    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    let late = await_tick(&folder, "s1", "state", "succeeded");
    assert_eq!(late["reason"], "it was missed, and fired late");
    assert_eq!(folder.run(&format!("logs {}", late["jobs"][0])).ok().out, "kept\n");
    await_tick(&folder, "s2", "outcome", "missed");
    await_tick(&folder, "s3", "state", "succeeded");
    assert_eq!(folder.read("here"), "mine\n");
    await_tick(&folder, "s4", "reason", "ticks from this one on");
    assert!(!folder.path("skipped").exists());
}

#[test]
fn a_workflow_is_planned_at_each_tick_and_a_refused_tick_does_not_end_it() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write(
        "flow.yml",
        "- {name: copy, each: 'in/*.txt', in: ['{}'], out: ['out/{/}'], shell: true, command: ['echo {} >>ran; cp {} out/']}\n\
         - {name: merge, in: ['out/*.txt'], out: [all], shell: true, command: ['cat out/*.txt >all']}\n",
    );
    folder.run(&format!("submit --file flow.yml --resume {EACH_SECOND}")).ok();
    assert_eq!(await_tick(&folder, "flow.yml", "reason", "each matches nothing")["outcome"], "refused");
    for (name, all) in [("a", "a\n"), ("b", "a\nb\n")] {
        folder.sh(&format!("mkdir -p in; echo {name} >new; mv new in/{name}.txt"));
        await_that("the new file is merged", || {
            std::fs::read_to_string(folder.path("all")).is_ok_and(|text| text == all)
        });
    }
    // The schedule has its own copy of the steps, and still knows what they have written.
    folder.sh("rm flow.yml in/a.txt");
    await_that("the merge is without it", || {
        std::fs::read_to_string(folder.path("all")).is_ok_and(|text| text == "b\n")
    });
    folder.run("schedules s1 --remove").ok();
    assert_eq!(folder.read("ran"), "in/a.txt\nin/b.txt\n");
}

#[test]
fn the_api_makes_a_schedule_for_each_timing_and_a_key_makes_it_once() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let body = r#"[{"command": ["true"], "cron": "0 9 1 1 *", "timezone": "Asia/Tokyo", "key": "a"},
                   {"command": ["true"], "at": "2999-01-01 00:00", "key": "b"}]"#;
    for _ in 0..2 {
        let (status, reply) = server.call("POST /api/v1/jobs", body);
        assert_eq!(status, 200, "{reply}");
        assert!(reply["schedules"][0]["next"].as_str().unwrap().ends_with("-01-01T09:00:00+09:00"), "{reply}");
        assert_eq!(reply["schedules"][1]["next"], "2999-01-01T00:00:00+00:00");
    }
    assert_eq!(server.call("POST /api/v1/jobs", &body.replace("true", "false")).0, 409);
    assert_eq!(server.call("PATCH /api/v1/schedules/s1", r#"{"paused": true}"#).1["paused"], true);
    assert_eq!(server.call("DELETE /api/v1/schedules/s2", "").0, 200);
    assert_eq!(list(&server.call("GET /api/v1/schedules", "").1).len(), 1);
    folder.sh("TZ=America/Lima anagrammer submit --cron @daily -- true");
    assert_eq!(folder.ask("schedules s3")[0]["timezone"], "America/Lima");
}
