//! The table of results, read back with Python's own modules.

use serde_json::{Value, json};

use crate::support::{Folder, Server, await_that, list};

/// Runs each member's item as a shell command whose output is the member's value.
const RETURNING: &str = r#"-- sh -c 'sh -c "$ANAGRAMMER_ITEM" >"$ANAGRAMMER_RESULT"'"#;

/// The file's lines, each as a list of cells.
fn read_csv(folder: &Folder, name: &str) -> Vec<Vec<String>> {
    let dialect = if name.ends_with(".tsv") { "excel-tab" } else { "excel" };
    let rows = format!("csv.reader(open('{name}', newline='', errors='backslashreplace'), '{dialect}', strict=True)");
    serde_json::from_str(&folder.sh(&format!("python3 -c \"import csv, json; print(json.dumps(list({rows})))\"")))
        .unwrap()
}

/// The file's objects, which must be strict JSON.
fn read_json(folder: &Folder, name: &str) -> Vec<Value> {
    folder
        .sh(&format!("python3 -c \"import json; [json.loads(line, parse_constant=exit) for line in open('{name}')]\""));
    folder.json_lines(name)
}

fn column<'a>(table: &'a [Vec<String>], name: &str) -> Vec<&'a str> {
    let at = table[0].iter().position(|heading| heading == name).unwrap_or_else(|| panic!("{name}: {:?}", table[0]));
    table[1..].iter().map(|row| row[at].as_str()).collect()
}

#[test]
fn values_of_every_shape_come_back_as_written() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let long = "x".repeat(5000);
    let values = [
        r#"{"loss": 0.10, "big": 123456789012345678901234567890, "state": "warm"}"#,
        "{\n \"deep\": {\"a\": [1,\n 2]},\n \"loss\": NaN, \"value.state\": true\n}",
        "[1, -Infinity]",
        &format!(r#"{{"long": "{long}", "text": "a,\"b\"\r\nc\té"}}"#),
        "",
    ];
    for (at, value) in values.iter().enumerate() {
        folder.write(&format!("{at}.json"), value);
    }
    folder.write("lines", "cat 0.json\ncat 1.json\ncat 2.json\ncat 3.json; exit 3\ncat 4.json\n");
    folder.run(&format!("submit --wait --each-line lines {RETURNING}")).exits(1, "4 succeeded, 1 failed");
    folder.sh("anagrammer results 1 >t.csv; anagrammer results 1 --tsv >t.tsv; anagrammer results 1 --json >t.json");

    let table = read_csv(&folder, "t.csv");
    assert_eq!(table, read_csv(&folder, "t.tsv"));
    let header = "item state exit_code seconds host cpu_seconds peak_mib loss big value.state deep value.value.state value long text";
    assert_eq!(table[0].join(" "), header);
    assert_eq!(column(&table, "state"), ["succeeded", "succeeded", "succeeded", "failed", "succeeded"]);
    assert_eq!(column(&table, "exit_code"), ["0", "0", "0", "3", "0"]);
    assert!(column(&table, "seconds").iter().all(|seconds| seconds.parse::<f64>().unwrap() > 0.0));
    assert!(!column(&table, "host").contains(&""));
    assert_eq!(column(&table, "loss"), ["0.10", "", "", "", ""]);
    assert_eq!(column(&table, "big")[0], "123456789012345678901234567890");
    assert_eq!(serde_json::from_str::<Value>(column(&table, "deep")[1]).unwrap(), json!({"a": [1, 2]}));
    assert_eq!(column(&table, "value")[2], "[1, null]");
    assert_eq!([column(&table, "long")[3], column(&table, "text")[3]], [&long, "a,\"b\"\r\nc\té"]);

    let rows = read_json(&folder, "t.json");
    assert!(
        folder.read("t.json").contains(r#""loss":0.10,"big":123456789012345678901234567890,"value.state":"warm"}"#)
    );
    assert_eq!([&rows[1]["deep"], &rows[2]["value"]], [&json!({"a": [1, 2]}), &json!([1, null])]);
    assert_eq!([&rows[3]["exit_code"], &rows[3]["long"]], [&json!(3), &json!(long)]);
    assert_eq!(rows[4].as_object().unwrap().len(), 7);
    assert_eq!(folder.ask("show 1")["members"][1]["attempts"][0]["value"]["loss"], Value::Null);
}

#[test]
fn a_formula_stays_text_and_a_number_a_number() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let job = json!({
        "script": r#"printf '{"=cmd": "@%s", "n": -1, "s": "-1"}' "$ANAGRAMMER_PARAM_state" >"$ANAGRAMMER_RESULT""#,
        "items": ["=1+1"],
        "params": {"state": ["-1", "+2e-3", "007", "-x"]},
    });
    assert_eq!(server.call("POST /api/v1/jobs", &job.to_string()).0, 200);
    folder.sh("anagrammer wait 1; anagrammer results 1 --csv >t.csv; anagrammer results 1 --json >t.json");
    let table = read_csv(&folder, "t.csv");
    assert_eq!(table[0].join(" "), "item param.state state exit_code seconds host cpu_seconds peak_mib '=cmd n s");
    assert_eq!(column(&table, "param.state"), ["-1", "+2e-3", "007", "'-x"]);
    assert_eq!(["item", "'=cmd", "n", "s"].map(|name| column(&table, name)[0]), ["'=1+1", "'@-1", "-1", "-1"]);
    let rows = read_json(&folder, "t.json");
    assert_eq!(Value::from_iter(rows.iter().map(|row| row["param.state"].clone())), json!([-1, "+2e-3", "007", "-x"]));
    assert_eq!([&rows[0]["item"], &rows[0]["=cmd"]], ["=1+1", "@-1"]);
    assert_eq!(server.call("GET /api/v1/jobs/1/table?format=xml", "").0, 400);
}

#[test]
fn members_that_never_ran_have_rows_and_an_open_job_is_no_success() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 1");
    folder.run("submit --array 1-20000 -- sh -c 'test {} = 1 || { echo >began; sleep 60; }'").ok();
    folder.await_file("began");
    let mut open = Vec::new();
    await_that("the first result is stored", || {
        folder.write("t.csv", folder.run("results 1").exits(1, "job 1 is not over").out);
        open = read_csv(&folder, "t.csv");
        column(&open, "state")[0] == "succeeded"
    });
    assert_eq!(column(&open, "state")[1..3], ["running", "queued"]);

    folder.sh("anagrammer cancel 1; ! anagrammer wait 1; anagrammer results 1 >t.csv");
    let table = read_csv(&folder, "t.csv");
    assert_eq!(column(&table, "item"), Vec::from_iter((1..=20000).map(|number| number.to_string())));
    assert_eq!(table[20000], ["20000", "cancelled", "", "", "", "", ""]);
}

#[test]
fn a_table_goes_on_after_a_restart_unless_it_has_changed() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--capacity 0");
    folder.sh("anagrammer submit --array 1-300000 -- true; anagrammer cancel 1");
    for has_changed in [false, true] {
        let mut reading = folder.start("results 1 --json");
        let first = reading.read_stdout_line();
        if has_changed {
            folder.run("retry 1").ok();
        } else {
            drop(server);
            server = Server::start(&folder, "--capacity 0");
        }
        let rest = reading.finish();
        if has_changed {
            rest.exits(1, "the table broke off");
        } else {
            assert!(first + &rest.ok().out == folder.run("results 1 --json").ok().out);
        }
    }
}

#[test]
fn too_many_fields_are_refused_for_columns() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("value", Value::from_iter((0..20_000).map(|number| (number.to_string(), number))).to_string());
    folder.run("submit --wait -- sh -c 'cat value >$ANAGRAMMER_RESULT'").ok();
    assert_eq!(folder.run("results 1").exits(2, "too many for columns").out, "");
    assert_eq!(folder.ask("results 1")["19999"], 19999);
}

#[test]
fn run_writes_its_table_after_failures_and_with_reused_members() {
    let folder = Folder::new();
    folder.write("lines", b"echo 1\ntest -e fixed && echo 2\n: caf\xe9\n");
    folder.run(&format!("run --results t.CSV --each-line lines {RETURNING}")).exits(1, "1 failed");
    let table = read_csv(&folder, "t.CSV");
    assert_eq!(column(&table, "state"), ["succeeded", "failed", "succeeded"]);
    assert_eq!(column(&table, "item")[2], r": caf\xe9");

    folder.sh("touch fixed kept; chmod 640 kept; ln -s kept t.jsonl");
    folder.run(&format!("run --resume --results t.jsonl --each-line lines {RETURNING}")).exits(0, "2 reused");
    let rows = read_json(&folder, "kept");
    assert_eq!([&rows[0]["value"], &rows[1]["value"]], [1, 2]);
    assert_eq!(folder.sh("stat -c %a kept; LC_ALL=C ls -A"), "640\nfixed\nkept\nlines\nt.CSV\nt.jsonl\n");

    folder.run("run --results t.CSV --each-line - -- echo").exits(0, "nothing to run");
    assert_eq!(folder.read("t.CSV"), "item,state,exit_code,seconds,host,cpu_seconds,peak_mib\n");
}

#[test]
fn run_refuses_a_file_that_it_could_not_write_before_anything_runs() {
    let folder = Folder::new();
    folder.sh("mkdir folder.csv; mkfifo pipe.csv");
    folder.run("run --results t.txt -- touch ran").exits(2, "must end in .csv");
    for path in ["missing/t.csv", "folder.csv", "pipe.csv", "new.csv/"] {
        folder.run(&format!("run --results {path} -- touch ran")).exits(2, &format!("cannot write {path}"));
    }
    assert!(!folder.path("ran").exists());
}

#[test]
fn run_writes_its_table_after_ctrl_c_and_from_a_server() {
    let folder = Folder::new();
    let waiting = "-- sh -c 'echo >began; until [ -e go ]; do sleep 0.02; done'";
    let mut run = folder.start(&format!("run --capacity 1 --results t.json --array 1-3 {waiting}"));
    folder.await_file("began");
    run.interrupt();
    run.await_line("Ctrl-C");
    folder.write("go", "");
    run.finish().exits(130, "");
    let rows = Value::from(read_json(&folder, "t.json"));
    assert_eq!(Vec::from_iter(list(&rows).iter().map(|row| &row["state"])), ["succeeded", "queued", "queued"]);

    let _server = Server::start(&folder, "");
    folder.run("run --submit --results t.tsv -- true").ok();
    assert_eq!(read_csv(&folder, "t.tsv")[1][..3], ["", "succeeded", "0"]);
}

#[test]
fn the_results_do_not_replace_the_table_that_they_come_from() {
    let folder = Folder::new();
    folder.write("t.csv", "a\n1\n");
    folder.run("run --table t.csv --results ./t.csv -- echo {a}").exits(2, "would replace t.csv");
    assert_eq!(folder.read("t.csv"), "a\n1\n");
}
