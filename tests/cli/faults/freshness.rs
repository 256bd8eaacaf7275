//! A job reads its files as they are once its turn has come, and a retry runs what the user has mended.

use crate::support::{Folder, Server, await_that, list};

#[test]
fn a_job_reads_what_the_job_before_it_has_made() {
    let makers = ["", "--fresh", "--fresh --out file:@HERE/mid.txt"];
    for (maker, reader) in makers.into_iter().flat_map(|maker| ["", "--here", "--fresh"].map(|reader| (maker, reader)))
    {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        // First with no such file, and then with an old one.
        for word in ["first", "second"] {
            folder.run("queue default --pause").ok();
            folder.run(&format!("submit {maker} -- sh -c 'echo {word} >mid.txt'")).ok();
            folder.run(&format!("submit {reader} --after last --in mid.txt -- cat mid.txt")).ok();
            folder.run("queue default --resume").ok();
            folder.run("wait last").ok();
            assert_eq!(folder.run("logs last").ok().out, format!("{word}\n"), "{maker}; {reader}");
            folder.write("mid.txt", "old\n");
        }
        folder.run("submit --wait --fresh --after last --in never.txt -- true").exits(1, "no file never.txt");
    }
}

#[test]
fn a_file_is_found_further_back_unless_a_job_in_between_has_made_a_newer_one() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("mid.txt", "old\n");
    folder.run("submit --fresh -- sh -c 'echo returned >mid.txt'").ok();
    for (between, expected) in [("true", "returned\n"), ("sleep 0.02; echo newer >mid.txt", "newer\n")] {
        folder.run(&format!("submit --after last -- sh -c '{between}'")).ok();
        folder.run("submit --wait --fresh --after last --in mid.txt -- cat mid.txt").ok();
        assert_eq!(folder.run("logs last").ok().out, expected);
    }
}

#[test]
fn a_returned_file_is_brought_into_the_submitters_folder_beside_the_old_one() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("mid.txt", "old\n");
    folder.run("submit --fresh -- sh -c 'echo returned >mid.txt'").ok();
    folder.run("submit --after 1 -- true").ok();
    folder
        .run("submit --wait --after 2 --array 1-4 --in mid.txt -- sh -c 'cp mid.txt copy{}; grep mended mid.txt'")
        .exits(1, "4 failed");
    assert_eq!(folder.sh("cat copy4 mid.txt.~*"), "returned\nold\n");
    folder.write("mid.txt", "mended\n");
    folder.run("retry --wait 3").ok();
}

#[test]
fn a_kind_waits_for_its_input_too() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let jobs = "- {name: make, script: 'printf \"b\\na\\n\" >lines'}\n\
                - {after: [make], fresh: true, kind: sort, spec: {input: lines}, out: [sorted/]}\n";
    folder.write("jobs.yml", jobs);
    folder.run("submit --wait --file jobs.yml").ok();
    assert_eq!(folder.read("sorted/sorted.txt"), "a\nb\n");
}

#[test]
fn a_retry_runs_the_mended_script_input_and_files() {
    for placement in ["", "--fresh"] {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        let write_all = |word: &str| {
            folder.write("job.sh", format!("echo {word}; cat 1.txt shared.txt -; [ {word} = new ]"));
            folder.write("1.txt", format!("{word}\n"));
            folder.write("shared.txt", format!("{word}\n"));
            folder.write("input.json", format!("\"{word}\""));
        };
        write_all("old");
        let job =
            format!("{placement} --array 1 --in {{}}.txt --include shared.txt --script job.sh --input @input.json");
        folder.run(&format!("submit --wait {job}")).exits(1, "1 failed");
        folder.run(&format!("submit --wait --after 1 {job}")).exits(1, "1 skipped");
        write_all("new");
        folder.run("retry --wait 1").exits(0, "script has changed");
        assert_eq!(["logs 1", "logs 2"].map(|logs| folder.run(logs).ok().out), ["new\nnew\nnew\n\"new\""; 2]);
    }
}

#[test]
fn a_retry_waits_for_the_jobs_that_it_brings_back() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit -- test -e mended").ok();
    folder.run("submit --after 1 -- true").ok();
    folder.run("submit --wait --after 2 -- sh -c 'echo >ran; exit 7'").exits(1, "1 skipped");
    folder.write("mended", "");
    folder.run("retry --wait 1").exits(1, "exit code 7");
    assert!(folder.path("ran").exists());
}

#[test]
fn a_skipped_job_stays_so_when_the_failure_before_it_has_been_pruned() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit -- false").ok();
    folder.run("submit --wait --after 1 -- touch ran").exits(1, "1 skipped");
    server.process.interrupt();
    server.process.finish();
    folder.sh("sqlite3 $ANAGRAMMER_STATE/state.db 'UPDATE jobs SET ended = 1 WHERE id = 1'");
    let _server = Server::start(&folder, "");
    await_that("the failed job is gone", || list(&folder.ask("jobs")).len() == 1);
    folder.run("retry --wait 2").exits(2, "did not succeed and has been removed");
    assert!(!folder.path("ran").exists());
}

#[test]
fn options_are_taken_as_written_or_refused() {
    let folder = Folder::new();
    assert_eq!(folder.run("run --array 008-010 -- echo {}").ok().out, "008\n009\n010\n");
    assert_eq!(folder.run("run --array 0-10:5 -- echo {}").ok().out, "0\n5\n10\n");
    folder.write("numbers", "1\n2\n");
    assert_eq!(folder.run("run --each-line numbers -- sh -c 'echo $(({} * 2))'").ok().out, "2\n4\n");
    folder.write("f", "true\n");
    for option in ["--array 1", "--each-line f", "--script f", "--input 1"] {
        folder.run(&format!("run {option} {option} -- true")).exits(2, "given 2 times");
    }
    let _server = Server::start(&folder, "");
    folder.run("submit --file f --file f").exits(2, "given 2 times");
    for name in ["last", "7"] {
        folder.run(&format!("submit --name {name} -- true")).exits(2, "choose another");
    }
    folder.run("submit -- true").ok();
    folder.write("job.yml", "{command: ['true'], cpus: '0.5', after: 1, retries: '2', priority: ' -1'}");
    folder.run("submit --file job.yml").ok();
    let job = folder.ask("show last");
    assert!(job["cpus"] == 0.5 && job["retries"] == 2 && job["priority"] == -1);
    folder.write("job.yml", "{command: ['true'], cpus: half}");
    folder.run("submit --file job.yml").exits(2, "cpus: \"half\" is not a number");
}

#[test]
fn fetch_says_when_a_jobs_files_are_not_all_there() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --fresh --wait -- sh -c 'echo half >res; false'").exits(1, "1 failed");
    folder.run("fetch 1").exits(0, "did not succeed");
    folder.run("submit --fresh --gpus 1 -- true").ok();
    folder.run("fetch 2").exits(1, "not over");
}

#[test]
fn the_copy_that_was_sent_never_stands_in_for_a_file_that_has_changed() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("data/file", "old\n");
    folder.run("submit --wait --fresh --include data -- test -e @HERE/mended").exits(1, "1 failed");
    folder.sh("touch mended; ln -s nowhere data/dangling");
    folder.run("retry --wait 1").exits(1, "dangling");

    folder.run("queue default --pause").ok();
    folder.run("submit -- rm data/file").ok();
    folder.run("submit --fresh --after last --in data/file -- true").ok();
    folder.run("queue default --resume").ok();
    folder.run("wait last").exits(1, "no file data/file");
}

#[test]
fn a_job_is_kept_while_a_later_one_may_need_its_files() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    folder.run("queue later --pause").ok();
    let jobs = "- {name: a, fresh: true, script: echo new >mid}\n- {name: b, after: a, command: ['true']}\n\
                - {name: c, after: b, queue: later, in: [mid], command: [cp, mid, copy]}\n";
    folder.write("jobs.yml", jobs);
    folder.run("submit --file jobs.yml").ok();
    folder.run("submit --wait --after b -- true").ok();
    await_that("the job that nobody needs is gone", || list(&folder.ask("jobs")).len() == 3);
    folder.run("queue later --resume").ok();
    folder.await_file("copy");
}
