//! Parameters, tables, batches and the other ways to describe a job's members.

use serde_json::json;

use crate::support::{Folder, Server, list};

#[test]
fn a_product_runs_every_combination_with_the_last_varying_fastest() {
    let folder = Folder::new();
    let ran = folder.run("run --array 08,1-3:2 --param lr=0.10,1e-3 --param 'x=a\\,b,' -- echo {} {lr} {x}. {X} ${lr}");
    let points = ["0.10 a,b", "0.10 ", "1e-3 a,b", "1e-3 "];
    let lines =
        ["08", "1", "3"].iter().flat_map(|index| points.map(|point| format!("{index} {point}. {{X}} ${{lr}}\n")));
    assert_eq!(
        ran.exits(0, "hint: {X} stays as it is, as the parameters are {lr}, {x}.").out,
        String::from_iter(lines)
    );

    folder.write("runs.tsv", "Sample ID\tnote\r\nA1\t\"it's $(touch OOPS)\"\r\n");
    folder.write("list", "f.txt\n");
    let text = r#"echo {note} "$ANAGRAMMER_PARAM_Sample_ID" "$ANAGRAMMER_ITEM" {n}"#;
    let ran = folder.run(&format!("run --each-line list --table runs.tsv --param n=1,2 --shell '{text}'")).ok();
    assert_eq!(ran.out, "it's $(touch OOPS) A1 f.txt 1 f.txt\nit's $(touch OOPS) A1 f.txt 2 f.txt\n");
    assert!(!folder.path("OOPS").exists());
}

#[test]
fn what_would_not_run_as_it_was_meant_is_refused() {
    let folder = Folder::new();
    folder.write("list", "a\nb\n");
    folder.write("latin.csv", b"name\nM\xfcller\n");
    folder.write("clash.csv", "a b,a_b\n1,2\n");
    let huge = String::from_iter((0..70).map(|name| format!("--param p{name}=0,1 ")));
    for (options, message) in [
        ("-- echo {} ::: a b", "anagrammer parallel"),
        ("--shell 'echo {} :::: list'", "anagrammer parallel"),
        ("--shell bash -- echo", "--shell=bash"),
        ("--param a -- true", "NAME=A,B,C"),
        ("--param a= -- true", "no values"),
        ("--param a=1 --param a=2 -- true", "two parameters named \"a\""),
        ("--param /=1 -- true", "is a placeholder already"),
        ("--table clash.csv -- true", "would both be $ANAGRAMMER_PARAM_a_b"),
        ("--table latin.csv -- true", "line 2 is not text in UTF-8"),
        ("--table - --each-line - -- true", "only one option can read stdin"),
        (&format!("{huge} -- true"), "more than 100000000 members"),
        ("--array 1-60000000 --param a=1,2 -- true", "more than 100000000 members"),
        ("--array 1,,3 -- true", "is not a range"),
        ("--batch 2 --param a=1 -- true", "needs lines or an array"),
        ("--param a=1,x -- sh -c 'echo $(( {a} ))'", "{a} cannot be quoted safely"),
        ("--each-line list --batch 2 --shell 'cat {} >{}.out'", "must be a command's argument"),
        ("--each-line list --batch 2 -- sh -c {}", "cannot be in a batch"),
        ("--param f=list,gone --in {f} -- true", "there is no file gone"),
        ("--shell --script list", "a script names its own"),
    ] {
        for command in ["run", "run --dry-run"] {
            assert_eq!(folder.run(&format!("{command} {options}")).exits(2, message).out, "", "{options}");
        }
    }
}

#[test]
fn a_placeholder_with_no_source_stays_and_draws_a_hint() {
    let folder = Folder::new();
    folder.write("a", "");
    assert_eq!(folder.run("run -- find a -exec echo {} +").exits(0, "hint: {} stays as it is").out, "a\n");
    assert_eq!(folder.run("run --param n=x --shell find a -exec echo {n} {} +").exits(0, "hint: {}").out, "x a\n");
    folder.run("run -- echo --lr={lr}").exits(0, "no --param or --table has that name");
    for options in ["--array 1 -I @ -- echo @ {}", "-- echo '{print}' ${HOME} 'a{2}'", "-- echo parallel echo {} ::: a"]
    {
        assert!(!folder.run(&format!("run {options}")).ok().err.contains("hint"), "{options}");
    }
}

#[test]
fn a_batch_repeats_each_word_that_has_a_placeholder() {
    let folder = Folder::new();
    folder.write("list", "a b.x\nc.x\nd.x\n");
    let batches = |command: &str| folder.run(&format!("run --each-line list --batch 2 {command}")).ok().out;
    assert_eq!(batches("-- printf '<%s>' - pre-{.}"), "<-><pre-a b><pre-c><-><pre-d>");
    assert_eq!(batches(r#"--shell 'printf "<%s>" - "pre-{.}"'"#), "<-><pre-a b><pre-c><-><pre-d>");
    assert_eq!(batches("-I @ -- printf '<%s>' {} @"), "<{}><a b.x><c.x><{}><d.x>");
    assert_eq!(batches(r#"-- sh -c 'echo "$#:$ANAGRAMMER_ITEM"' sh"#), "2:a b.x\nc.x\n1:d.x\n");
    assert_eq!(batches("--tag --param n=1 -- echo"), "a b.x c.x n=1\ta b.x c.x\nd.x n=1\td.x\n");
    assert_eq!(folder.run("run --array 1,5-8 --batch 3 -- echo {}").ok().out, "1 5 6\n7 8\n");
    assert_eq!(folder.sh("seq 5 | anagrammer run --pipe --batch 2 -- wc -l"), "2\n2\n1\n");
}

#[test]
fn a_dry_run_prints_what_a_shell_can_run_and_stores_nothing() {
    let folder = Folder::new();
    folder.write("list", b"it's\n$(touch OOPS)\n-\xfc *\n");
    folder.write("job.sh", "echo \"$ANAGRAMMER_PARAM_n $1\"\n");
    let commands = ["-- printf '<%s>' {} n={n}", "--batch 2 --shell 'printf \"<%s>\" {n} {} | cat'", "--script job.sh"];
    let jobs = commands.map(|command| format!("--each-line list --param n=1,x {command}"));
    let printed = jobs.each_ref().map(|job| folder.run(&format!("run --dry-run {job}")).ok().bytes);
    assert_eq!(folder.sh("ls $XDG_STATE_HOME"), "");
    for (job, printed) in jobs.iter().zip(printed) {
        assert_eq!(folder.run(&format!("submit --dry-run {job}")).ok().bytes, printed);
        folder.write("printed", printed);
        assert_eq!(folder.start_shell("sh printed").finish().ok().bytes, folder.run(&format!("run {job}")).ok().bytes);
    }
    assert_eq!(folder.run("run --dry-run --array 1 -- absent {}").exits(0, "no program \"absent\"").out, "absent 1\n");
    assert_eq!(folder.sh("yes | anagrammer run --dry-run --each-line - --batch 2 -- echo | head -1"), "echo y y\n");
    assert_eq!(
        folder.sh("anagrammer run --dry-run --array 1-50000000 --param a=x,y -- echo {}{a} | head -2"),
        "echo 1x\necho 1y\n"
    );
}

#[test]
fn a_resumed_sweep_reuses_each_member_that_has_the_same_values() {
    let folder = Folder::new();
    let run = |options: &str| folder.run(&format!("run --resume {options} -- echo {{a}} {{b}}"));
    run("--param a=1,2 --param b=x,y").exits(0, "4 succeeded");
    let grown = run("--param b=y,x,z --param a=2,1").exits(0, "2 succeeded, 0 failed, 4 reused");
    assert_eq!(grown.out, "2 y\n1 y\n2 x\n1 x\n2 z\n1 z\n");
    folder.write("rows.csv", "b,a\nz,1\nz,1\nx,3\n");
    run("--table rows.csv").exits(0, "2 succeeded, 0 failed, 1 reused");
    run("--param a=1 --param b=z,z,z").exits(0, "1 succeeded, 0 failed, 2 reused");
    for other in ["--shell", "--param c=1", "--array 1"] {
        assert!(!run(&format!("--param a=1 --param b=z {other}")).ok().err.contains("reused"), "{other}");
    }

    // These members' items look alike once they are joined by spaces.
    let run = |lines: &str| {
        folder.write("list", lines);
        folder.run("run --resume --each-line list --batch 2 -- printf '<%s>'")
    };
    run("a b\nc\nd\ne\n").ok();
    assert_eq!(run("a\nb c\nd\ne\n").exits(0, "1 reused").out, "<a><b c><d><e>");
}

#[test]
fn job_files_and_the_api_keep_values_as_they_are_written() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.write("rows.csv", "z;a\n0.10;no\n");
    let jobs =
        ["params: {z: [0.10], a: [no]}", "table: [{z: 0.10, a: no}]", "table: [[z, a], [0.10, no]]", "table: rows.csv"];
    folder.write(
        "jobs.yml",
        String::from_iter(jobs.map(|job| format!("- command: ['echo {{z}} {{a}}']\n  shell: true\n  {job}\n"))),
    );
    folder.run("submit --wait --file jobs.yml").ok();
    for job in [r#""params": {"z": [0.10], "a": ["no"]}"#, r#""table": [{"z": 0.10, "a": "no"}]"#] {
        server.call("POST /api/v1/jobs", &format!(r#"{{"command": ["echo", "{{z}}", "{{a}}"], {job}}}"#));
        folder.run("wait last").ok();
    }
    for id in 1..=6 {
        assert_eq!(folder.run(&format!("logs {id}")).ok().out, "0.10 no\n");
        let (_, text) = server.text(&format!("GET /api/v1/jobs/{id}/members"), "");
        assert!(text.contains(r#""item":"z=0.10 a=no","items":[],"params":{"z":"0.10","a":"no"}"#), "{text}");
    }
    for (job, message) in [
        (r#""table": "rows.csv""#, "only a job file can name a file"),
        (r#""table": [{"a": 1}, {"b": 1}]"#, "row 2 must have the first row's names"),
        (r#""table": [["a"], [1, 2]]"#, "row 1 has 2 values for 1 column"),
        (r#""params": {"a": [1], "a": [2]}"#, "two parameters named"),
        (r#""params": {"a": []}"#, "has no values"),
        (r#""params": {"a": [null]}"#, "expected text or a number"),
        (r#""items": ["a\u0000b"], "batch": 2"#, "NUL"),
        (r#""items": ["a"], "columns": ["x", "y"]"#, "does not fit the parameters"),
    ] {
        let (status, text) = server.text("POST /api/v1/jobs", &format!(r#"{{"command": ["true"], {job}}}"#));
        assert!(status == 400 && text.contains(message), "{job}: {text}");
    }
}

#[test]
fn a_product_of_millions_is_stored_as_it_was_described() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    folder.write("list", String::from_iter((0..2000).map(|line| format!("line{line}\n"))));
    let params = String::from_iter(["a", "b", "c", "d"].map(|name| format!("--param {name}=0,1,2,3,4,5,6,7,8,9 ")));
    folder.sh("touch 0 1 2 3 4 5 6 7 8 9");
    folder.run(&format!("submit --each-line list {params} --in {{b}} -- true")).ok();
    folder.run("submit --array 1,5-9 --batch 4 --param a=x,y -- true").ok();
    drop(server);
    let server = Server::start(&folder, "--capacity 0");
    let (_, page) = server.call("GET /api/v1/jobs/1/members?from=15001234&limit=1", "");
    assert_eq!(page["job"]["counts"]["queued"], 20_000_000);
    assert_eq!(page["members"][0]["item"], "line1500");
    assert_eq!(page["members"][0]["params"], json!({"a": "1", "b": "2", "c": "3", "d": "4"}));
    let (_, page) =
        server.call("GET /api/v1/jobs/1/members?from=19000000&item=line1999%20a%3D0%20b%3D1%20c%3D2%20d%3D3", "");
    assert_eq!(page["members"][0]["index"], 19_990_123);
    for (item, indexes) in [("9", json!([2, 3])), ("a%3Dy", json!([1, 3])), ("8%209%20a%3Dx", json!([2]))] {
        let (_, page) = server.call(&format!("GET /api/v1/jobs/2/members?item={item}"), "");
        assert_eq!(json!(Vec::from_iter(list(&page["members"]).iter().map(|member| &member["index"]))), indexes);
    }
}

#[test]
fn a_file_that_a_parameter_names_is_read_again_after_an_earlier_job_and_at_a_retry() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --fresh --param n=a,b -- sh -c 'echo {n} >{n}.txt'").ok();
    folder
        .run("submit --wait --fresh --after 1 --param f=a,b --in {f}.txt -- grep -e a -e mended {f}.txt")
        .exits(1, "f=b");
    folder.write("b.txt", "mended\n");
    folder.run("retry --wait 2").ok();
    assert_eq!(folder.run("logs 2").ok().out, "a\nmended\n");
}
