//! One command's life: its output, its ending, its environment, and a scheduler's death in the middle of it.

use serde_json::json;

use super::Source;
use crate::support::{Running, await_that, list};

on_sources!([local, workers, mesos, slurm, ssh]:
    the_environment_is_fixed_and_has_no_secrets,
    a_killed_scheduler_loses_nothing,
);
on_sources!([local, workers, mesos] + long [slurm, ssh]:
    an_attempt_keeps_its_output_and_its_ending,
    output_can_be_followed_and_is_cut_in_the_middle,
    cancel_and_timeout_end_the_whole_group,
    a_restarted_scheduler_knows_the_size_of_busy_hosts,
);
on_sources!([local, workers] + long [mesos, slurm, ssh]:
    a_job_ends_with_its_process,
    a_json_input_gives_a_json_value,
);
on_sources!([workers, mesos] + long [slurm, ssh]: a_frozen_executor_is_given_up_and_its_job_killed);

fn an_attempt_keeps_its_output_and_its_ending(source: &mut Source) {
    let folder = source.serve();
    let ran = folder
        .run(r#"submit --wait -- sh -c 'printf "a\377\0"; echo oops >/dev/stderr; exit 3'"#)
        .exits(1, "exit code 3\n    oops");
    assert_eq!(ran.out, "1\n");
    let logs = folder.run("logs last").ok();
    assert_eq!((logs.bytes.as_slice(), logs.err.as_str()), (&b"a\xff\0"[..], "oops\n"));
    let attempt = &folder.ask("show 1")["members"][0]["attempts"][0];
    assert!(
        attempt["exit_code"] == 3 && attempt["host"] != "" && attempt["started"].as_str() <= attempt["ended"].as_str()
    );

    folder.run("submit --wait -- sh -c 'kill -USR1 $$'").exits(1, "killed by SIGUSR1");
    folder.run("submit --wait --array 1-3 -- seq {}0000").ok();
    let numbers = |last: u32| (1..=last).map(|number| format!("{number}\n")).collect::<String>();
    assert!(folder.run("logs last").ok().out == numbers(10_000) + &numbers(20_000) + &numbers(30_000));
}

fn output_can_be_followed_and_is_cut_in_the_middle(source: &mut Source) {
    let folder = source.serve_with("--output-limit 100K");
    folder.run("submit -- sh -c 'echo first; until [ -e @HERE/go ]; do sleep 0.02; done; seq 1000000'").ok();
    let mut follower = folder.start("logs -f 1");
    assert_eq!(follower.read_stdout_line(), "first\n");
    assert_eq!(folder.run("logs 1").ok().out, "first\n");
    folder.write("go", "");

    let all: String = (1..=1_000_000).map(|number| format!("{number}\n")).collect();
    let head = &all[..51_200 - 6];
    let tail = &all[all.len() - 51_200..];
    let dropped = all.len() + 6 - 102_400;
    assert!(follower.finish().out.ends_with(tail));
    let gap = format!("\n[anagrammer: {dropped} bytes left out here, as the output is over its limit]\n");
    assert!(folder.run("logs 1").exits(1, "left out").out == format!("first\n{head}{gap}{tail}"));
}

fn a_job_ends_with_its_process(source: &mut Source) {
    let folder = source.serve();
    folder.run("submit --wait -- sh -c 'sleep 1000 & setsid sleep 20 & echo done'").ok();
    assert_eq!(folder.run("logs 1").ok().out, "done\n");
    assert!(folder.ask("show 1")["members"][0]["attempts"][0]["seconds"].as_f64().unwrap() < 19.0);
}

fn cancel_and_timeout_end_the_whole_group(source: &mut Source) {
    let folder = source.serve();
    folder.run(r#"submit --timeout 0.5 -- sh -c 'trap "" TERM; sleep 1000'"#).ok();
    folder
        .run(r#"submit --array 1-3 -- sh -c '(trap "echo tidy; exit" TERM; echo >@HERE/up; sleep 1000 & wait) & wait'"#)
        .ok();
    folder.await_file("up");
    folder.run("cancel 2").ok();
    folder.run("wait 2").exits(1, "3 cancelled");
    assert_eq!(folder.run("logs 2").ok().out, "tidy\n");
    folder.run("wait 1").exits(1, "timed out");
    let attempt = &folder.ask("show 1")["members"][0]["attempts"][0];
    assert!(attempt["signal"] == 9 && attempt["seconds"].as_f64().unwrap() >= 5.5);
}

fn the_environment_is_fixed_and_has_no_secrets(source: &mut Source) {
    source.serve();
    let folder = &source.folder;
    let token = &source.server.as_ref().unwrap().token;
    let mut submit = folder.command("submit --wait --env SECRET=hunter2 -- sh -c 'env; pwd' argument-of-mine");
    Running::start(submit.env("MINE", "1").env("ANAGRAMMER_TOKEN", token)).finish().ok();
    let seen = folder.run("logs 1").ok().out;
    assert!(seen.contains("SECRET=hunter2") && !seen.contains(token) && !seen.contains("MESOS_"), "{seen}");
    assert_eq!(seen.contains("MINE=1"), source.is_here());
    assert_eq!(folder.path("") == std::path::Path::new(seen.lines().last().unwrap()), source.is_here());
    assert!(!folder.ask("jobs").to_string().contains("hunter2"));
    if let Some(cluster) = &source.cluster {
        let state = cluster.get("/state").to_string();
        assert!(
            state.contains("generic sh")
                && ["hunter2", "argument-of-mine", token].iter().all(|secret| !state.contains(secret))
        );
    }
}

fn a_json_input_gives_a_json_value(source: &mut Source) {
    let folder = source.serve();
    for input in [json!({"a": [1, "é"]}), json!(vec!["long"; 5000])] {
        folder.write("input.json", input.to_string());
        folder.run(r#"submit --wait --input @input.json -- sh -c 'cat >"$ANAGRAMMER_RESULT"'"#).ok();
        assert_eq!(folder.ask("show last")["value"], input);
    }
    folder.write("input.json", "{\"z\": 18446744073709551617,\n\"a\": 0.10}");
    folder.run(r#"submit --wait --input @input.json -- sh -c 'cat >"$ANAGRAMMER_RESULT"'"#).ok();
    assert!(folder.run("show last --json").out.contains(r#"{"z": 18446744073709551617, "a": 0.10}"#));
    folder.run(r#"submit --wait -- sh -c 'echo nonsense >"$ANAGRAMMER_RESULT"'"#).exits(1, "not JSON");
}

fn a_killed_scheduler_loses_nothing(source: &mut Source) {
    let folder = source.serve();
    let script =
        "echo $$ >>@HERE/ran{}; seq 5000; until [ -e @HERE/go ]; do sleep 0.02; done; echo end; echo >@HERE/done{}";
    folder.run(&format!("submit --array 1-4 -- sh -c '{script}'")).ok();
    folder.await_file("ran1");
    folder.await_file("ran2");
    let mut server = source.server.take().unwrap();
    server.process.kill();
    source.folder.write("go", "");
    source.folder.await_file("done1");
    source.server = Some(server);
    let folder = source.serve();
    folder.run("wait 1").exits(0, "4 succeeded");
    assert_eq!([1, 2, 3, 4].map(|n| folder.read(&format!("ran{n}")).lines().count()), [1; 4]);
    assert_eq!(folder.run("logs 1").ok().out.lines().count(), 4 * 5001);
    let attempts =
        Vec::from_iter(list(&folder.ask("show 1")["members"]).iter().map(|member| list(&member["attempts"]).len()));
    assert_eq!(attempts, [1; 4]);
}

fn a_restarted_scheduler_knows_the_size_of_busy_hosts(source: &mut Source) {
    let folder = source.serve();
    folder.run("submit --array 1-3 -- sh -c 'echo >@HERE/up{}; until [ -e @HERE/go ]; do sleep 0.02; done'").ok();
    folder.await_file("up1");
    folder.await_file("up2");
    let folder = source.serve();
    let total =
        |field: &str| list(&folder.ask("agents")).iter().map(|agent| agent[field].as_f64().unwrap()).sum::<f64>();
    await_that("both cpus are known to be in use", || total("cpus") >= 2.0 && total("cpus_in_use") == 2.0);
    assert!(folder.ask("show 1")["waiting"].as_str().unwrap().contains("its turn"));
    folder.write("go", "");
    folder.run("wait 1").ok();
}

fn a_frozen_executor_is_given_up_and_its_job_killed(source: &mut Source) {
    let folder = source.serve();
    // The lock is free again only once the first attempt is dead.
    let script = "exec 9>@HERE/lock; flock 9; [ -e @HERE/froze ] || { touch @HERE/froze; sleep 1; kill -STOP $PPID; sleep 1000; }";
    folder.run(&format!("submit --wait -- sh -c '{script}'")).ok();
    assert_eq!(folder.ask("show 1")["members"][0]["attempts"][0]["error"], "lost: its executor fell silent");
}
