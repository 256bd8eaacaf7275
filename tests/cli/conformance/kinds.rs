//! The examples of each kind, and files by URI. On Mesos the agents cannot see the submitter's folder.

use std::sync::{Arc, Mutex};

use super::Source;
use crate::support::{Folder, web};

on_sources!([local, workers, mesos] + long [slurm, ssh]:
    word_count_example,
    a_lost_mapper_is_redone,
);
on_sources!([local, workers] + long [mesos, slurm, ssh]:
    video_example,
    a_race_has_one_winner,
    uris_come_and_go,
    the_api_takes_a_kind,
    clean_up_follows_a_cancel,
);
on_sources!([workers] + long [local, mesos, slurm, ssh]: dita_example);

fn apart(source: &mut Source) -> (String, &Folder) {
    source.hide_folder();
    (source.run_options(), &source.folder)
}

fn video_example(source: &mut Source) {
    let (options, folder) = apart(source);
    assert!(folder.example("video.sh", &options).ok().out.contains("3 shots"));
    let shots = folder.json_lines("shots/shots.jsonl");
    let spans =
        Vec::from_iter(shots.iter().map(|shot| format!("{} {} {}", shot["start"], shot["end"], shot["subtitles"])));
    assert_eq!(spans, [r#"0.0 2.0 "Colours & shapes""#, r#"2.0 3.0 """#, r#"3.0 6.0 "Down we go""#]);
    assert!(
        std::fs::read(folder.path("shots").join(shots[2]["thumbnail"].as_str().unwrap()))
            .unwrap()
            .starts_with(b"\xff\xd8")
    );
    assert!(folder.read("shots/index.html").contains("Colours &amp; shapes"));
}

fn dita_example(source: &mut Source) {
    let (options, folder) = apart(source);
    folder.sh("cp -r $EXAMPLES/guide 'mon livré'");
    let filter = "--param 'args.filter=mon livré/novice.ditaval'";
    folder
        .run(&format!(
            "dita 'mon livré/guide.ditamap' --transtype xhtml --output 'site é' --log log {filter} {options}"
        ))
        .ok();
    assert!(folder.read("site é/topics/idea.html").contains("is an anagram of"));
    assert!(
        folder.read("site é/topics/finding.html").contains("Sort")
            && !folder.read("site é/topics/finding.html").contains("Index")
    );
    assert!(folder.path("site é/images/letters.svg").exists() && folder.read("log").contains("BUILD SUCCESSFUL"));
}

fn word_count_example(source: &mut Source) {
    let (options, folder) = apart(source);
    folder.write("texts/a b.txt", String::from_iter((0..3000).map(|n| format!("w{} é{}\r\n", n % 7, n % 500))));
    folder.write("texts/last.txt", "\u{feff}w1 end");
    folder.write("counts/part-00007", "stale");
    folder.example("word_count.sh", &format!("--split 10K texts {options}")).ok();
    assert_eq!(folder.sh("ls -A counts"), "part-00000\npart-00001\n");
    folder.sh("for part in counts/*; do LC_ALL=C sort -c $part; done");
    let counts = folder.read("counts/part-00000") + &folder.read("counts/part-00001");
    assert!(
        counts.lines().count() == 508
            && ["w1\t430", "é499\t6", "end\t1"].iter().all(|line| counts.lines().any(|l| l == *line)),
        "{counts}"
    );
}

fn a_race_has_one_winner(source: &mut Source) {
    let (options, folder) = apart(source);
    let script = "case {} in 1) sleep 600;; 2) echo no; exit 1;; 3) ;; 4) echo won;; *) sleep 600;; esac";
    assert_eq!(
        folder.run(&format!("run {options} --race --array 1-1000000 -- sh -c '{script}'")).exits(0, "won by [4]").out,
        "won\n"
    );
    assert_eq!(
        folder
            .run(&format!("run {options} --race --array 1-50 -- echo {{}}"))
            .exits(0, "1 succeeded")
            .out
            .lines()
            .count(),
        1
    );
    folder.run(&format!("run {options} --race --array 1-3 -- true")).exits(1, "no winner");
}

fn uris_come_and_go(source: &mut Source) {
    let (options, folder) = apart(source);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let url = web::serve(move |request| {
        log.lock().unwrap().push(format!("{} {}", request.line, String::from_utf8_lossy(&request.body)));
        web::reply(200, "", "web\n")
    });
    folder.write("d é/f é.txt", "file\n");
    folder.write("zipped/z é.txt", "zip\n");
    folder.sh("zip -qr 'a é.zip' zipped");
    let inputs =
        format!("--in '{url}/w é.txt' --in file:@HERE/d%20%C3%A9 --in 'jar:file:@HERE/a é.zip!/zipped/z é.txt'");
    let outputs = format!(
        "--out {url}/{{}}.txt --out 'file://@HERE/new é/{{}}.txt' --out 'jar:file:@HERE/{{}}.zip!/' --out 'jar:file:@HERE/all.zip!/{{}}.txt'"
    );
    folder.run(&format!("run {options} --array 1-6 {inputs} {outputs} -- sh -c 'cat w* d*/* zipped/* >{{}}.txt'")).ok();
    assert_eq!([folder.read("new é/6.txt"), folder.sh("unzip -p 3.zip")], ["web\nfile\nzip\n"; 2]);
    assert_eq!(folder.sh("unzip -Z1 all.zip").lines().count(), 6);
    let heard = heard.lock().unwrap();
    assert!(heard.contains(&"PUT /5.txt web\nfile\nzip\n".into()));
    assert_eq!(heard.iter().filter(|line| *line == "GET /w%20%C3%A9.txt ").count(), 1);
    folder.run(&format!("run {options} --out file:@HERE/3.zip/x -- touch x")).exits(1, "3.zip/x");
}

fn the_api_takes_a_kind(source: &mut Source) {
    source.hide_folder();
    source.serve().write("workspace/lines.txt", "b\na\nb\n");
    let job = r#"{"kind": "sort", "spec": {"input": "lines.txt", "unique": true}, "out": ["done"]}"#;
    assert_eq!(source.server.as_ref().unwrap().call("POST /api/v1/jobs", job).0, 200);
    source.folder.run("wait last").ok();
    assert_eq!(source.folder.read("workspace/done/sorted.txt"), "a\nb\n");
    source.folder.write("job.yml", "kind: sort\nspec: {input: workspace/lines.txt}\n");
    source.folder.run("submit --wait --file job.yml").ok();
    source.folder.run("fetch last").ok();
    assert_eq!(
        (source.folder.read("sorted.txt"), &source.folder.ask("show last")["value"]["bytes"]),
        ("a\nb\nb\n".into(), &6.into())
    );
}

fn a_lost_mapper_is_redone(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    folder.write("lines", String::from_iter((0..4000).map(|n| format!("{}\t{n}\n", n * 7 % 100))));
    folder.run(&format!("mapreduce {options} --map cat --reduce cat --split 8K --reducers 3 -o calm lines")).ok();
    // The mapper's parent is the kind's process, and that one's is the executor.
    let kill = "if mkdir @HERE/killed; then kill -9 $(cut -d\" \" -f4 /proc/$PPID/stat); sleep 600; fi; cat";
    // A running server keeps the mappers' output in its state folder.
    let runs = match options.as_str() {
        "--submit" => format!("{}/jobs/*/workload/*", folder.state().display()),
        _ => "@HERE/.anagrammer-scratch-*".into(),
    };
    let spoil = format!("if mkdir @HERE/spoilt; then for run in {runs}/map-1/*; do echo >$run; done; fi; cat");
    let lose = format!("set -- {runs}/map-*; if [ -e $1 ] && mkdir @HERE/lost; then rm -r $1; fi");
    folder
        .run(&format!(
            "mapreduce {options} --map '{lose}; {kill}' --reduce '{spoil}' --split 8K --reducers 3 -o rough lines"
        ))
        .exits(0, "runs again");
    folder.sh("diff -r calm rough && test -d killed && test -z \"$(ls -A | grep scratch)\"");
    source.has_lost_tasks = true;
}

fn clean_up_follows_a_cancel(source: &mut Source) {
    let folder = source.serve();
    let url = web::serve(|_| {
        loop {
            std::thread::park();
        }
    });
    let spill = folder.path("spill");
    folder.write("job.yml", format!("kind: sort\nspec: {{input: '{url}/never', spill: {}}}\n", spill.display()));
    folder.run("submit --file job.yml").ok();
    let spills = || spill.read_dir().map_or(0, Iterator::count);
    crate::support::await_that("the job has begun", || spills() == 1);
    folder.run("cancel last").ok();
    folder.run("wait last").exits(1, "1 cancelled");
    assert_eq!(spills(), 0);
}
