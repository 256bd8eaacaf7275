//! What hosts do for themselves: they move files to and from S3, run set-ups, and keep large includes.

use super::Source;
use crate::support::s3::{S3, SECRET_KEY};

on_sources!([local, workers, mesos] + long [slurm, ssh]:
    hosts_read_and_write_s3,
    a_set_up_runs_once_and_nothing_stays_spoiled,
);

fn hosts_read_and_write_s3(source: &mut Source) {
    let s3 = S3::start();
    let options = format!("{} {}", source.run_options(), s3.options());
    source.hide_folder();
    let folder = &source.folder;
    s3.disk.sh("mkdir data/raw data/sums; echo b a >data/raw/1; echo a >data/raw/2; echo old >data/sums/part-00007");
    let files = "--in s3://data/raw/{} --out s3://data/words/";
    folder.run(&format!("run {options} --array 1-2 {files} -- sh -c 'xargs -n1 <{{}} >{{}}.txt'")).ok();
    s3.disk.write("data/words/_SUCCESS", "hidden\n");
    folder
        .run(&format!("mapreduce {options} --map cat --reduce 'uniq -c' --output s3://data/sums s3://data/words/"))
        .ok();
    assert_eq!(s3.disk.sh("cat data/sums/* | xargs"), "2 a 1 b\n");

    let shown = match (&source.cluster, &source.server) {
        (Some(cluster), _) => cluster.get("/state").to_string(),
        (_, Some(server)) => server.text("GET /jobs/1", "").1 + &folder.run("show 1").ok().out,
        _ => String::new(),
    };
    assert!(!shown.contains(SECRET_KEY), "{shown}");
}

fn a_set_up_runs_once_and_nothing_stays_spoiled(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    // The folder's path makes it a set-up that no other test's host has.
    folder.sh("pwd >wanted; mkdir tree; cd tree; seq 70 | xargs touch; echo good >1");
    let setup = "echo ran >>@HERE/runs; mkdir env; echo good >env/lib; pwd >env/home; echo installed";
    folder.write(
        "member",
        "set -e; home=$(cat env/home); test ! -e env/new -a -e tree/2
        echo $(cat tree/1 env/lib $home/env/lib | uniq)
        case $ANAGRAMMER_ITEM in
          *[147]) echo evil | tee tree/1 env/lib env/new >/dev/null; rm tree/2;;
          *[25]) rm -r env tree;;
        esac",
    );
    let run = || {
        folder.run(&format!("run {options} --fresh --array 1-9 --include wanted --include tree --out none* --setup '{setup}' --script member")).ok()
    };
    let first = run();
    assert_eq!(first.out, "good\n".repeat(9));
    assert_eq!(first.err.matches("installed").count(), 1, "{}", first.err);
    assert_eq!(run().out, first.out);
    assert_eq!(folder.read("runs"), "ran\n");
}
